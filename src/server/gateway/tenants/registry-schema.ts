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
  [
    "ALTER TABLE gateway_tenant ADD COLUMN state text NOT NULL DEFAULT 'active'",
    // Tells a tenant from an earlier one of the same name, whose requests may still be under way.
    "ALTER TABLE gateway_tenant ADD COLUMN key text NOT NULL DEFAULT ''",
    'ALTER TABLE gateway_tenant ADD COLUMN request text',
    'ALTER TABLE gateway_tenant ADD COLUMN last_event bigint NOT NULL DEFAULT 0',
    "ALTER TABLE gateway_workspace ADD COLUMN labels text NOT NULL DEFAULT '{}'",
    'ALTER TABLE gateway_workspace ADD COLUMN stored_bytes bigint NOT NULL DEFAULT 0',
    'ALTER TABLE gateway_workspace ADD COLUMN relayed bigint',
    // The default has the sweep measure the workspaces that are already there.
    'ALTER TABLE gateway_workspace ADD COLUMN active_until bigint DEFAULT 0',
    'CREATE INDEX gateway_workspace_active ON gateway_workspace (active_until)',
    'CREATE INDEX gateway_workspace_exchange ON gateway_workspace (exchange)',
    // The same labels again, to search by.
    `CREATE TABLE gateway_label (workspace text NOT NULL, name text NOT NULL, value text NOT NULL,
      PRIMARY KEY (workspace, name))`,
    'CREATE INDEX gateway_label_value ON gateway_label (name, value)',
    `CREATE TABLE gateway_shared_blob (blob text NOT NULL, workspace text NOT NULL, tenant text NOT NULL,
      bytes bigint NOT NULL, PRIMARY KEY (blob, workspace))`,
    'CREATE INDEX gateway_shared_blob_workspace ON gateway_shared_blob (tenant, workspace)',
    `CREATE TABLE gateway_traffic (tenant text NOT NULL, day text NOT NULL, requests bigint NOT NULL,
      received bigint NOT NULL, sent bigint NOT NULL, PRIMARY KEY (tenant, day))`,
    `CREATE TABLE gateway_event (tenant text NOT NULL, seq bigint NOT NULL, id text NOT NULL UNIQUE, type text NOT NULL,
      body text NOT NULL, created_at bigint NOT NULL, PRIMARY KEY (tenant, seq))`,
    'CREATE INDEX gateway_event_age ON gateway_event (created_at)',
    `CREATE TABLE gateway_webhook (id text PRIMARY KEY, tenant text NOT NULL, url text NOT NULL, secret text NOT NULL,
      types text NOT NULL, created_at bigint NOT NULL, disabled_at bigint, last_error text)`,
    'CREATE INDEX gateway_webhook_tenant ON gateway_webhook (tenant)',
    `CREATE TABLE gateway_delivery (tenant text NOT NULL, seq bigint NOT NULL, webhook text NOT NULL,
      attempts bigint NOT NULL, due_at bigint NOT NULL, PRIMARY KEY (tenant, seq, webhook))`,
    'CREATE INDEX gateway_delivery_due ON gateway_delivery (webhook, due_at, seq)',
    'CREATE TABLE gateway_secret (name text PRIMARY KEY, value text NOT NULL)',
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
