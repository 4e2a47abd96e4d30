// `fs`, `kv` and `tools` as they are exported, each with the `fromDatabase` that AgentFS's SDK has.

import type { Actor } from '../fs/paths/actor.js';
import * as files from '../fs/paths/filesystem.js';
import * as keys from '../fs/paths/kv-store.js';
import * as calls from '../fs/paths/tool-calls.js';
import type { Connection } from '../storage/sqlite/connection.js';

const ownerOf = async (database: Connection): Promise<Actor> =>
  (await (await import('../workspace/connected.js')).coreOn(database)).actor();

export class Filesystem extends files.Filesystem {
  static async fromDatabase(database: Connection, _buffer?: unknown): Promise<Filesystem> {
    return new Filesystem(await ownerOf(database));
  }
}

/** The calls that every filesystem of AgentFS has. */
export type FileSystem = Pick<
  Filesystem,
  | 'stat'
  | 'lstat'
  | 'readFile'
  | 'writeFile'
  | 'readdir'
  | 'readdirPlus'
  | 'mkdir'
  | 'rmdir'
  | 'unlink'
  | 'rm'
  | 'rename'
  | 'copyFile'
  | 'symlink'
  | 'readlink'
  | 'access'
  | 'statfs'
  | 'open'
>;

export class KvStore extends keys.KvStore {
  static async fromDatabase(database: Connection): Promise<KvStore> {
    return new KvStore(await ownerOf(database));
  }
}

export class ToolCalls extends calls.ToolCalls {
  static async fromDatabase(database: Connection): Promise<ToolCalls> {
    return new ToolCalls(await ownerOf(database));
  }
}

export interface WorkspaceApi {
  readonly fs: Filesystem;
  readonly kv: KvStore;
  readonly tools: ToolCalls;
}

export const apiOf = (actor: Actor): WorkspaceApi => ({
  fs: new Filesystem(actor),
  kv: new KvStore(actor),
  tools: new ToolCalls(actor),
});
