import type { Connection } from '../drivers/connection.js';
import { SluiceError } from '../vfs/errors.js';
import { localPath } from '../workspace/catalog.js';
import { AGENTFS_CHUNK_SIZE, coreOn, rememberCore } from '../workspace/connected.js';
import type { Core } from '../workspace/core.js';
import type { OpenOptions } from '../workspace/local.js';
import { asConnection } from '../workspace/sql.js';
import { type Faces, type Filesystem, facesOf, type KvStore, type ToolCalls } from './faces.js';
import { openGathered } from './opening.js';

export type AgentFSOptions = Pick<OpenOptions, 'id' | 'path' | 'base' | 'key' | 'keyFile' | 'cipher'>;

/** The owner's files, keys and tool calls, under the names that `agentfs-sdk` gives them. */
export class AgentFS {
  readonly fs: Filesystem;
  readonly kv: KvStore;
  readonly tools: ToolCalls;
  readonly #core: Core;
  readonly #database: Connection;
  readonly #close: () => Promise<void>;

  private constructor(core: Core, database: Connection, close: () => Promise<void>) {
    ({ fs: this.fs, kv: this.kv, tools: this.tools } = facesOf(core.actor()));
    this.#core = core;
    this.#database = database;
    this.#close = close;
  }

  static async open(options: AgentFSOptions): Promise<AgentFS> {
    const { id, path } = options ?? {};
    if (!id && !path) throw new SluiceError('usage', "AgentFS.open() requires at least 'id' or 'path'.");
    if (id) localPath(id);
    const geometry = { chunkSize: AGENTFS_CHUNK_SIZE, pageSize: 4096 };
    const local = await openGathered({
      ...options,
      id: id || undefined,
      path: path || undefined,
      isHereOnly: true,
      geometry,
    });
    const database = asConnection(local.store, local.file, () => local.close());
    rememberCore(database, local.core);
    return new AgentFS(local.core, database, database.close);
  }

  /** `close()` closes the connection too. */
  static async openWith(database: Connection): Promise<AgentFS> {
    const core = await coreOn(database);
    return new AgentFS(core, database, () => core.store.close());
  }

  /** What is written through it passes no gate, and is not in the audit log. */
  getDatabase(): Connection {
    return this.#database;
  }

  /** As `Workspace.transaction`. */
  transaction<T>(work: (faces: Faces) => T | Promise<T>): Promise<T> {
    return this.#core.transaction((actor) => work(facesOf(actor)));
  }

  close(): Promise<void> {
    return this.#close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
