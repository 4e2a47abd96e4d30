import { SluiceError } from '../../../base/errors.js';
import type { Sql } from './sql.js';

/** Each entry takes the schema one version further. Never change one that has been released. Times are Unix ms. */
const MIGRATIONS = [
  [
    `CREATE TABLE gateway_tenant (name text PRIMARY KEY, max_bytes bigint, max_workspaces bigint, rate bigint,
      bytes bigint NOT NULL DEFAULT 0, workspaces bigint NOT NULL DEFAULT 0)`,
    `CREATE TABLE gateway_token (id text PRIMARY KEY, hash text NOT NULL UNIQUE, tenant text NOT NULL, workspace text,
      agent text, home text, created_at bigint NOT NULL, expires_at bigint, revoked_at bigint)`,
    'CREATE INDEX gateway_token_workspace ON gateway_token (workspace, agent)',
    // A row without an id is being made or removed. If that is cut short, the sweep finishes it at `sweep_at`.
    `CREATE TABLE gateway_workspace (key text PRIMARY KEY, tenant text NOT NULL, id text, number bigint,
      bytes bigint NOT NULL, exchange text, request text, created_at bigint NOT NULL, expires_at bigint,
      sweep_at bigint, UNIQUE (tenant, id))`,
    'CREATE INDEX gateway_workspace_sweep ON gateway_workspace (sweep_at)',
  ],
  [
    // It has one row if the data is encrypted.
    'CREATE TABLE gateway_key (salt text NOT NULL, verifier text NOT NULL)',
    'ALTER TABLE gateway_workspace ADD COLUMN deadline_at bigint',
    'ALTER TABLE gateway_workspace ADD COLUMN excess bigint NOT NULL DEFAULT 0',
  ],
];

export function migrateRegistry(sql: Sql): Promise<void> {
  return sql.transaction(async (query) => {
    await query('CREATE TABLE IF NOT EXISTS gateway_schema (version bigint NOT NULL)');
    const [row] = await query<{ version: number | null }>('SELECT max(version) AS version FROM gateway_schema');
    const version = row?.version ?? 0;
    if (version > MIGRATIONS.length)
      throw new SluiceError(
        'newer-format',
        `The gateway's registry was set up by a newer Sluice (version ${version}).`,
        'Upgrade: npm install -g sluicefs@latest',
      );
    for (const statement of MIGRATIONS.slice(version).flat()) await query(statement);
    if (version < MIGRATIONS.length) await query('INSERT INTO gateway_schema VALUES ($1)', MIGRATIONS.length);
  }, 'alone');
}
