import type { BlobLink } from '../../../fs/store/tables.js';
import { noSuchWorkspace } from '../problems.js';
import type { Sql } from '../tenants/sql.js';
import { lockTenant } from '../tenants/tenants.js';
import type { WorkspaceRecord } from '../tenants/workspace-record.js';

/** Which workspaces hold a blob that a fork has made common to several. The last to let go deletes it. */
export class SharedBlobs {
  constructor(private readonly sql: Sql) {}

  /** The caller keeps `source` from changing, or a sweep might delete one of them before this. */
  share(source: WorkspaceRecord, fork: WorkspaceRecord, links: readonly BlobLink[]): Promise<void> {
    const { tenant } = source;
    return this.sql.transaction(async (query) => {
      await lockTenant(query, tenant);
      const found = await query('SELECT 1 FROM gateway_workspace WHERE key = $1 AND id IS NOT NULL', source.key);
      if (found.length === 0) throw noSuchWorkspace();
      const text = 'INSERT INTO gateway_shared_blob VALUES ($1, $2, $4, $5), ($1, $3, $4, $5) ON CONFLICT DO NOTHING';
      for (const { key, length } of links) await query(text, key, source.key, fork.key, tenant, length);
    });
  }

  /** Their sizes, by key. */
  async heldBy({ tenant, key }: WorkspaceRecord): Promise<Map<string, number>> {
    const text = 'SELECT blob, bytes FROM gateway_shared_blob WHERE tenant = $1 AND workspace = $2';
    const rows = await this.sql.query<{ blob: string; bytes: number }>(text, tenant, key);
    return new Map(rows.map(({ blob, bytes }) => [blob, bytes]));
  }

  /** The workspace will never need the blob again. Calls `remove` unless another does, also for one never shared. */
  async release({ tenant, key }: WorkspaceRecord, blob: string, remove: () => Promise<void>): Promise<void> {
    const holders = 'SELECT workspace FROM gateway_shared_blob WHERE blob = $1 LIMIT 2';
    if ((await this.sql.query(holders, blob)).length === 0) return remove();
    const letGo = 'DELETE FROM gateway_shared_blob WHERE blob = $1 AND workspace = $2';
    const isLast = await this.sql.transaction(async (query) => {
      await lockTenant(query, tenant);
      if ((await query<{ workspace: string }>(holders, blob)).every(({ workspace }) => workspace === key)) return true;
      await query(letGo, blob, key);
      return false;
    });
    if (!isLast) return;
    // The last row outlasts its blob, so that a removal which is cut short is not forgotten.
    await remove();
    await this.sql.query(letGo, blob, key);
  }
}
