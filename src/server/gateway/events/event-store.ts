import { EventEmitter } from 'node:events';
import type { Sealer } from '../tenants/sealer.js';
import type { Sql } from '../tenants/sql.js';
import type { WorkspaceRecord } from '../tenants/workspace-record.js';

export const EVENT_TYPES = [
  'approval.requested',
  'approval.answered',
  'anomaly.detected',
  'quota.warning',
  'output.finished',
  'run.ended',
  'task.ended',
] as const;
export type EventType = (typeof EVENT_TYPES)[number];

export interface NewEvent {
  /** The same whichever node relays the event, so that it is stored once. */
  readonly id: string;
  readonly type: EventType;
  readonly timestamp: string;
  readonly data: object;
}

export interface StoredEvent {
  readonly seq: number;
  readonly id: string;
  readonly type: EventType;
  /** The JSON that subscribers and webhooks get. */
  readonly body: string;
}

const DAY_MS = 24 * 3_600_000;
const KEPT_MS = 7 * DAY_MS;
const UNDELIVERED_KEPT_MS = 30 * DAY_MS;
const PRUNED_AT_ONCE = 1000;

/** Each tenant's events, numbered without gaps in the order of their commits. */
export class EventStore {
  /** Tells of each event that this process has stored. */
  readonly appended = new EventEmitter<{ event: [EventType] }>();

  constructor(
    private readonly sql: Sql,
    private readonly sealer: Sealer,
  ) {}

  /** Stores the events that are new, queues them for the tenant's webhooks, and moves `relayed` on, all at once. */
  async append({ tenant, key }: WorkspaceRecord, events: readonly NewEvent[], relayed: number): Promise<void> {
    const added = await this.sql.transaction(async (query) => {
      const [locked] = await query<{ last: number }>(
        "UPDATE gateway_tenant SET bytes = bytes WHERE name = $1 AND state <> 'deleted' RETURNING last_event AS last",
        tenant,
      );
      // The name of a workspace's tenant is another's only after that workspace has gone.
      if (!locked || (await query('SELECT 1 FROM gateway_workspace WHERE key = $1', key)).length === 0) return [];
      const types: EventType[] = [];
      for (const { id, ...event } of events) {
        const seq = locked.last + types.length + 1;
        const stored = await query(
          'INSERT INTO gateway_event VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO NOTHING RETURNING seq',
          ...[tenant, seq, id, event.type, this.sealer.seal(JSON.stringify({ id, seq, ...event })), Date.now()],
        );
        if (stored.length > 0) types.push(event.type);
      }
      await query('UPDATE gateway_tenant SET last_event = $1 WHERE name = $2', locked.last + types.length, tenant);
      await query(
        `INSERT INTO gateway_delivery SELECT e.tenant, e.seq, w.id, 0, e.created_at
          FROM gateway_event e JOIN gateway_webhook w ON w.tenant = e.tenant
          WHERE e.tenant = $1 AND e.seq > $2 AND (w.types = 'null' OR w.types LIKE '%"' || e.type || '"%')`,
        ...[tenant, locked.last],
      );
      await query('UPDATE gateway_workspace SET relayed = $1 WHERE key = $2 AND relayed < $1', relayed, key);
      return types;
    });
    for (const type of added) this.appended.emit('event', type);
  }

  /** For a workspace that is older than events. Resolves to where relaying begins, which the first to ask decides. */
  async beginRelaying(key: string, after: number): Promise<number> {
    const text = 'UPDATE gateway_workspace SET relayed = coalesce(relayed, $1) WHERE key = $2 RETURNING relayed';
    return (await this.sql.query<{ relayed: number }>(text, after, key))[0]?.relayed ?? after;
  }

  async last(tenant: string): Promise<number> {
    const text = 'SELECT last_event AS last FROM gateway_tenant WHERE name = $1';
    return (await this.sql.query<{ last: number }>(text, tenant))[0]?.last ?? 0;
  }

  async page(tenant: string, after: number, limit: number): Promise<StoredEvent[]> {
    const text = 'SELECT seq, id, type, body FROM gateway_event WHERE tenant = $1 AND seq > $2 ORDER BY seq LIMIT $3';
    const rows = await this.sql.query<StoredEvent>(text, tenant, after, limit);
    return rows.map((row) => ({ ...row, body: this.sealer.unseal(row.body) }));
  }

  /** Drops old events. One that a webhook has yet to take is kept for longer. */
  async prune(now: number): Promise<void> {
    for (let count = PRUNED_AT_ONCE; count === PRUNED_AT_ONCE; ) {
      const old = await this.sql.query<{ tenant: string; seq: number }>(
        `SELECT tenant, seq FROM gateway_event e WHERE created_at < $1 AND (created_at < $2
          OR NOT EXISTS (SELECT 1 FROM gateway_delivery d WHERE d.tenant = e.tenant AND d.seq = e.seq))
          ORDER BY created_at, tenant, seq LIMIT $3`,
        ...[now - KEPT_MS, now - UNDELIVERED_KEPT_MS, PRUNED_AT_ONCE],
      );
      count = old.length;
      if (count === 0) return;
      await this.sql.transaction(async (query) => {
        for (const { tenant, seq } of old)
          for (const table of ['gateway_delivery', 'gateway_event'])
            await query(`DELETE FROM ${table} WHERE tenant = $1 AND seq = $2`, tenant, seq);
      });
    }
  }
}
