import type { Actor } from '../../fs/paths/actor.js';
import { Filesystem } from '../../fs/paths/filesystem.js';
import { type CloudflareStorage, storedChunkSize } from '../../storage/durable-object/storage.js';
import { AGENTFS_CHUNK_SIZE, type Hosted } from '../../workspace/hosted.js';
import { type Agent, checkAgentName } from '../portable.js';
import { apiOf, type FileSystem, type KvStore, type ToolCalls, type WorkspaceApi } from '../workspace-api.js';
import { type OpenOptions, openOn, prepare } from './opening.js';

/**
 * Opens at the first call, and again if that fails. Begun any sooner, it could be shut out by a
 * `blockConcurrencyWhile` that then waits for it.
 */
function onFirstUse(open: () => Promise<Hosted>): () => Promise<Hosted> {
  let opening: Promise<Hosted> | undefined;
  return () => {
    opening ??= open().catch((error) => {
      opening = undefined;
      throw error;
    });
    return opening;
  };
}

function lateActor(hosted: () => Promise<Hosted>, agent?: string): Actor {
  let actor: Actor;
  const opened = async (): Promise<Actor> => {
    const { core, behaviourOf } = await hosted();
    actor ??= core.actor(agent === undefined ? {} : { agent, behaviour: behaviourOf(agent) });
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
  readonly #hosted: () => Promise<Hosted>;
  readonly #agents = new Map<string, Agent>();

  private constructor(storage: CloudflareStorage, hosted: () => Promise<Hosted>) {
    const owner = lateActor(hosted);
    super(owner);
    ({ kv: this.kv, tools: this.tools } = apiOf(owner));
    this.#storage = storage;
    this.#hosted = hosted;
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
    const agent = this.#agents.get(name) ?? { name, ...apiOf(lateActor(this.#hosted, name)) };
    // The one call that can't wait for the store to open.
    agent.fs.getChunkSize = () => this.getChunkSize();
    this.#agents.set(name, agent);
    return agent;
  }

  /** As `Workspace.transaction`. */
  async transaction<T>(work: (api: WorkspaceApi) => T | Promise<T>): Promise<T> {
    return (await this.#hosted()).core.transaction((actor) => work(apiOf(actor)));
  }

  override getChunkSize(): number {
    return storedChunkSize(this.#storage) ?? AGENTFS_CHUNK_SIZE;
  }
}
