import type { Actor } from '../../fs/paths/actor.js';
import { Filesystem } from '../../fs/paths/filesystem.js';
import { type CloudflareStorage, storedChunkSize } from '../../storage/durable-object/storage.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import { AGENTFS_CHUNK_SIZE } from '../../workspace/open-portable.js';
import { type Agent, checkAgentName } from '../portable.js';
import { apiOf, type FileSystem, type KvStore, type ToolCalls, type WorkspaceApi } from '../workspace-api.js';
import { type OpenOptions, openOn, prepare } from './opening.js';

/**
 * Opens at the first call, and again if that fails. An opening that began in the constructor could be blocked by a
 * `blockConcurrencyWhile` that itself waits for the opening.
 */
function onFirstUse(open: () => Promise<WorkspaceCore>): () => Promise<WorkspaceCore> {
  let opening: Promise<WorkspaceCore> | undefined;
  return () => {
    opening ??= open().catch((error) => {
      opening = undefined;
      throw error;
    });
    return opening;
  };
}

function lateActor(openCore: () => Promise<WorkspaceCore>, agent?: string): Actor {
  let actor: Actor;
  const opened = async (): Promise<Actor> => {
    const core = await openCore();
    actor ??= core.actor(agent === undefined ? {} : { agent, behaviour: core.behaviourOf(agent) });
    return actor;
  };
  return {
    agent,
    get store() {
      return actor.store;
    },
    admit: () => actor.admit(),
    mayKnow: (path) => actor.mayKnow(path),
    mayBrowse: (path, names) => actor.mayBrowse(path, names),
    transact: async (mode, work) => (actor ?? (await opened())).transact(mode, work),
    during: async (call, work, signal) => (actor ?? (await opened())).during(call, work, signal),
  };
}

/** The owner's files in a Durable Object, as `agentfs-sdk/cloudflare` has them, with keys, tool calls and agents. */
export class AgentFS extends Filesystem implements FileSystem {
  readonly kv: KvStore;
  readonly tools: ToolCalls;
  readonly #storage: CloudflareStorage;
  readonly #openCore: () => Promise<WorkspaceCore>;
  readonly #agents = new Map<string, Agent>();

  private constructor(storage: CloudflareStorage, openCore: () => Promise<WorkspaceCore>) {
    const owner = lateActor(openCore);
    super(owner);
    ({ kv: this.kv, tools: this.tools } = apiOf(owner));
    this.#storage = storage;
    this.#openCore = openCore;
  }

  /** It can be called in a constructor. A fault in the options shows at the first call. */
  static create(storage: CloudflareStorage, options: OpenOptions = {}): AgentFS {
    prepare(storage);
    return new AgentFS(
      storage,
      onFirstUse(() => openOn(storage, options)),
    );
  }

  /** Files, keys and tool calls behind the policy. */
  agent(name: string): Agent {
    checkAgentName(name);
    const agent = this.#agents.get(name) ?? { name, ...apiOf(lateActor(this.#openCore, name)) };
    // The one call that can't wait for the store to open.
    agent.fs.getChunkSize = () => this.getChunkSize();
    this.#agents.set(name, agent);
    return agent;
  }

  /** As `Workspace.transaction`. */
  async transaction<T>(work: (api: WorkspaceApi) => T | Promise<T>): Promise<T> {
    return (await this.#openCore()).transaction((actor) => work(apiOf(actor)));
  }

  override getChunkSize(): number {
    return storedChunkSize(this.#storage) ?? AGENTFS_CHUNK_SIZE;
  }
}
