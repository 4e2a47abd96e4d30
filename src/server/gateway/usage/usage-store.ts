import type { Sql } from '../tenants/sql.js';

/** A blob's URL has only its tenant's name. */
export interface Payer {
  readonly tenant: string;
  readonly tenantKey?: string | undefined;
}

export interface Traffic {
  requests: number;
  receivedBytes: number;
  sentBytes: number;
}

/** PostgreSQL would make a sum a `numeric`, which arrives as text. */
const total = (column: string, name: string): string => `CAST(coalesce(sum(${column}), 0) AS bigint) AS "${name}"`;

/** What tenants store and move. A day is in UTC, as YYYY-MM-DD. */
export class UsageStore {
  constructor(private readonly sql: Sql) {}

  /** `bytes` leave out shared blobs, which count once for the tenant. */
  async setStored(key: string, bytes: number): Promise<void> {
    const text = 'UPDATE gateway_workspace SET stored_bytes = $1 WHERE key = $2 AND stored_bytes <> $1';
    await this.sql.query(text, bytes, key);
  }

  /** Without a tenant, of all. */
  async storedBytes(tenant?: string): Promise<number> {
    const [where, values] = tenant === undefined ? ['', []] : ['WHERE tenant = $1', [tenant]];
    const [row] = await this.sql.query<{ bytes: number }>(
      `SELECT ${total('bytes', 'bytes')} FROM (SELECT stored_bytes AS bytes FROM gateway_workspace ${where}
        UNION ALL SELECT max(bytes) FROM gateway_shared_blob ${where} GROUP BY blob) AS parts`,
      ...values,
    );
    return row?.bytes ?? 0;
  }

  async reservedBytes(): Promise<number> {
    return (
      (await this.sql.query<{ bytes: number }>(`SELECT ${total('bytes', 'bytes')} FROM gateway_tenant`))[0]?.bytes ?? 0
    );
  }

  /** What a deleted tenant moved is dropped. */
  addTraffic(day: string, all: readonly (Payer & Traffic)[]): Promise<void> {
    return this.sql.transaction(async (query) => {
      // In one order on every node, so that none waits for another's rows while it holds what that one wants.
      for (const each of all.toSorted((a, b) => (a.tenant < b.tenant ? -1 : 1)))
        await query(
          `INSERT INTO gateway_traffic AS sums SELECT name, $2, CAST($3 AS bigint), CAST($4 AS bigint), CAST($5 AS bigint)
            FROM gateway_tenant WHERE name = $1 AND key = coalesce($6, key) AND state <> 'deleted'
            ON CONFLICT (tenant, day) DO UPDATE SET requests = sums.requests + excluded.requests,
            received = sums.received + excluded.received, sent = sums.sent + excluded.sent`,
          ...[each.tenant, day, each.requests, each.receivedBytes, each.sentBytes, each.tenantKey ?? null],
        );
    });
  }

  /** Both days count. */
  async traffic(tenant: string, since = '0000', until = '9999'): Promise<Traffic> {
    const [row] = await this.sql.query<Traffic>(
      `SELECT ${total('requests', 'requests')}, ${total('received', 'receivedBytes')}, ${total('sent', 'sentBytes')}
        FROM gateway_traffic WHERE tenant = $1 AND day >= $2 AND day <= $3`,
      ...[tenant, since, until],
    );
    return row as Traffic;
  }
}
