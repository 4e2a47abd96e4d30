import { SluiceError } from '../../base/errors.js';
import type { Connection } from '../../storage/sqlite/connection.js';
import { localPath } from '../../workspace/catalog/catalog.js';
import { coreOn, rememberCore } from '../../workspace/connected.js';
import type { LocalWorkspace, OpenOptions } from '../../workspace/local.js';
import { AGENTFS_CHUNK_SIZE } from '../../workspace/open-portable.js';
import { asConnection } from '../../workspace/sql.js';
import { openRecovered } from '../node/opening.js';
import * as connected from './connected.js';

export type AgentFSOptions = Pick<OpenOptions, 'id' | 'path' | 'base' | 'key' | 'keyFile' | 'cipher'>;

/** @internal */
export async function openAgentFile(options: AgentFSOptions): Promise<LocalWorkspace> {
  const { id, path } = options ?? {};
  if (!id && !path) throw new SluiceError('usage', "AgentFS.open() requires at least 'id' or 'path'.");
  if (id) localPath(id);
  const geometry = { chunkSize: AGENTFS_CHUNK_SIZE, pageSize: 4096 };
  return openRecovered({
    ...options,
    id: id || undefined,
    path: path || undefined,
    isHereOnly: true,
    geometry,
  });
}

/** On Node, `AgentFS` can also open a workspace's file. */
export class AgentFS extends connected.AgentFS {
  static async open(options: AgentFSOptions): Promise<AgentFS> {
    const local = await openAgentFile(options);
    const database = asConnection(local);
    rememberCore(database, local);
    return new AgentFS(local, database, database.close);
  }

  static override async openWith(database: Connection): Promise<AgentFS> {
    return new AgentFS(await coreOn(database), database);
  }
}
