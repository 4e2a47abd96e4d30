import type { Connection } from '../../storage/sqlite/connection.js';
import { coreOn } from '../../workspace/connected.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import { apiOf, type Filesystem, type KvStore, type ToolCalls, type WorkspaceApi } from '../workspace-api.js';

/** The owner's files, keys and tool calls, under the names that `agentfs-sdk` gives them. */
export class AgentFS {
  readonly fs: Filesystem;
  readonly kv: KvStore;
  readonly tools: ToolCalls;
  readonly #core: WorkspaceCore;
  readonly #database: Connection;
  readonly #close: () => Promise<void>;

  protected constructor(core: WorkspaceCore, database: Connection, close = (): Promise<void> => core.store.close()) {
    ({ fs: this.fs, kv: this.kv, tools: this.tools } = apiOf(core.actor()));
    this.#core = core;
    this.#database = database;
    this.#close = close;
  }

  /** `close()` closes the connection too. */
  static async openWith(database: Connection): Promise<AgentFS> {
    return new AgentFS(await coreOn(database), database);
  }

  /** What is written through it passes no gate, and is not in the audit log. */
  getDatabase(): Connection {
    return this.#database;
  }

  /** As `Workspace.transaction`. */
  transaction<T>(work: (api: WorkspaceApi) => T | Promise<T>): Promise<T> {
    return this.#core.transaction((actor) => work(apiOf(actor)));
  }

  close(): Promise<void> {
    return this.#close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
