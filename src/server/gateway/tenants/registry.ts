import { randomBytes } from 'node:crypto';
import { earliest } from '../../../base/clock.js';
import { EventStore } from '../events/event-store.js';
import { Webhooks } from '../events/webhooks.js';
import { noSuchWorkspace } from '../problems.js';
import { SharedBlobs } from '../uploads/shared-blobs.js';
import { UsageStore } from '../usage/usage-store.js';
import { type LabelChange, type LabelFilter, relabel, withLabels } from './labels.js';
import { migrateRegistry } from './registry-schema.js';
import { Sealer } from './sealer.js';
import type { Sql } from './sql.js';
import { StorageKey } from './storage-key.js';
import { type Account, charge, lockAccount, lockTenant, Tenants } from './tenants.js';
import { Tokens } from './tokens.js';
import type { Expiry, WorkspaceRecord } from './workspace-record.js';

const WORKSPACE = `key, tenant, coalesce(id, '') AS id, number, bytes, exchange, request, created_at AS "createdAt",
  expires_at AS "expiresAt", deadline_at AS "deadlineAt", excess, labels, relayed, active_until AS "activeUntil"`;
/** How long making or removing a workspace may take before the sweep takes it for abandoned. */
const UNFINISHED_MS = 600_000;

/** Which tenants, tokens and workspaces there are. What is in a workspace is the store's. */
export class Registry {
  readonly tenants: Tenants;
  readonly tokens: Tokens;
  readonly storageKey: StorageKey;
  readonly sharedBlobs: SharedBlobs;
  readonly usage: UsageStore;
  readonly events: EventStore;
  readonly webhooks: Webhooks;

  private constructor(
    private readonly sql: Sql,
    sealer: Sealer,
  ) {
    this.tenants = new Tenants(sql);
    this.tokens = new Tokens(sql);
    this.storageKey = new StorageKey(sql);
    this.sharedBlobs = new SharedBlobs(sql);
    this.usage = new UsageStore(sql);
    this.events = new EventStore(sql, sealer);
    this.webhooks = new Webhooks(sql, sealer);
  }

  /** Only events and webhooks need the gateway's `key`, if it has one. */
  static async open(sql: Sql, key?: string): Promise<Registry> {
    try {
      await migrateRegistry(sql);
      return new Registry(sql, new Sealer(key));
    } catch (error) {
      await sql.close();
      throw error;
    }
  }

  async find(tenant: string, id: string): Promise<WorkspaceRecord | undefined> {
    return (await this.select('tenant = $1 AND id = $2', tenant, id))[0];
  }

  async findByKey(key: string): Promise<WorkspaceRecord | undefined> {
    return (await this.select('key = $1 AND id IS NOT NULL', key))[0];
  }

  list(tenant: string, after: string, limit: number, labels: readonly LabelFilter[] = []): Promise<WorkspaceRecord[]> {
    const [labelled, values] = withLabels(labels, 4);
    return this.select(`tenant = $1 AND id > $2 ${labelled} ORDER BY id LIMIT $3`, tenant, after, limit, ...values);
  }

  /** Some of the tenant's workspaces, with those that are half made or half removed. */
  remaining(tenant: string): Promise<WorkspaceRecord[]> {
    return this.select('tenant = $1 LIMIT 100', tenant);
  }

  /** The latest first. */
  active(tenant: string, limit: number): Promise<WorkspaceRecord[]> {
    const where = 'tenant = $1 AND id IS NOT NULL AND active_until IS NOT NULL ORDER BY active_until DESC LIMIT $2';
    return this.select(where, tenant, limit);
  }

  /** One of the workspaces that show this one at /shared. */
  async userOfExchange(key: string): Promise<WorkspaceRecord | undefined> {
    return (await this.select('exchange = $1 AND id IS NOT NULL LIMIT 1', key))[0];
  }

  /** Takes the workspace's share of its tenant's quota. Nobody can find it until it is published. */
  reserve(account: Account, record: WorkspaceRecord): Promise<void> {
    const { key, tenant, number, bytes, exchange, request, createdAt, activeUntil } = record;
    return this.sql.transaction(async (query) => {
      await lockAccount(query, account);
      await charge(query, tenant, { bytes, workspaces: 1 });
      await query(
        `INSERT INTO gateway_workspace (key, tenant, number, bytes, exchange, request, created_at, sweep_at, relayed,
          active_until) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0, $9)`,
        ...[key, tenant, number, bytes, exchange, request, createdAt, Date.now() + UNFINISHED_MS, activeUntil],
      );
      await relabel(query, key, '{}', JSON.parse(record.labels));
    });
  }

  /** All or nothing. More `bytes` are refused past the tenant's limit. */
  update(
    { key, tenant }: WorkspaceRecord,
    change: { bytes?: number; labels?: LabelChange | undefined; expiry?: Expiry },
  ): Promise<WorkspaceRecord> {
    return this.sql.transaction(async (query) => {
      await lockTenant(query, tenant);
      const select = `SELECT ${WORKSPACE} FROM gateway_workspace WHERE key = $1 AND id IS NOT NULL`;
      const [old] = await query<WorkspaceRecord>(select, key);
      if (!old) throw noSuchWorkspace();
      const { bytes = old.bytes, expiry: { expiresAt, deadlineAt } = old } = change;
      await charge(query, tenant, { bytes: bytes - old.bytes, workspaces: 0 });
      const labels = change.labels ? await relabel(query, key, old.labels, change.labels) : old.labels;
      const text = 'UPDATE gateway_workspace SET bytes = $1, expires_at = $2, deadline_at = $3 WHERE key = $4';
      await query(text, bytes, expiresAt, deadlineAt, key);
      return { ...old, bytes, expiresAt, deadlineAt, labels };
    });
  }

  /** Resolves to false if the id is taken. */
  publish({ key, tenant, id, expiresAt, deadlineAt }: WorkspaceRecord): Promise<boolean> {
    return this.sql.transaction(async (query) => {
      // Requests for the same id run one after another.
      await lockTenant(query, tenant);
      const named = await query(
        `UPDATE gateway_workspace SET id = $1, expires_at = $2, deadline_at = $5, sweep_at = $6 WHERE key = $3
          AND NOT EXISTS (SELECT 1 FROM gateway_workspace WHERE tenant = $4 AND id = $1) RETURNING key`,
        ...[id, expiresAt, key, tenant, deadlineAt, earliest(expiresAt, deadlineAt)],
      );
      return named.length > 0;
    });
  }

  /**
   * Hides a workspace from lookups. The caller then removes its contents, and calls `forget`. With `expiry`, it
   * resolves to false and does nothing if the workspace has since been given another.
   */
  withdraw({ key, tenant }: WorkspaceRecord, expiry?: Expiry): Promise<boolean> {
    return this.sql.transaction(async (query) => {
      await lockTenant(query, tenant);
      const [now] = await query<WorkspaceRecord>(`SELECT ${WORKSPACE} FROM gateway_workspace WHERE key = $1`, key);
      if (expiry && now?.id && (now.expiresAt !== expiry.expiresAt || now.deadlineAt !== expiry.deadlineAt))
        return false;
      const text = 'UPDATE gateway_workspace SET id = NULL, sweep_at = $1, active_until = NULL WHERE key = $2';
      await query(text, Date.now() + UNFINISHED_MS, key);
      return true;
    });
  }

  forget({ key, tenant }: WorkspaceRecord): Promise<void> {
    return this.sql.transaction(async (query) => {
      await lockTenant(query, tenant);
      const [gone] = await query<{ bytes: number }>(
        'DELETE FROM gateway_workspace WHERE key = $1 RETURNING bytes + excess AS bytes',
        key,
      );
      if (!gone) return;
      await query('DELETE FROM gateway_token WHERE workspace = $1', key);
      await query('DELETE FROM gateway_label WHERE workspace = $1', key);
      await charge(query, tenant, { bytes: -gone.bytes, workspaces: -1 });
    });
  }

  /** Resolves to what the tenant's workspaces then count for. */
  setExcess({ key, tenant }: WorkspaceRecord, excess: number): Promise<number> {
    return this.sql.transaction(async (query) => {
      await lockTenant(query, tenant);
      const [old] = await query<{ excess: number }>('SELECT excess FROM gateway_workspace WHERE key = $1', key);
      await query('UPDATE gateway_workspace SET excess = $1 WHERE key = $2', excess, key);
      const text = 'UPDATE gateway_tenant SET bytes = bytes + $1 WHERE name = $2 RETURNING bytes';
      const [sums] = await query<{ bytes: number }>(text, old ? excess - old.excess : 0, tenant);
      return sums?.bytes ?? 0;
    });
  }

  /** Has the sweep visit a workspace at that time, unless it will sooner. */
  async visitBy(key: string, time: number): Promise<void> {
    const text = 'UPDATE gateway_workspace SET sweep_at = $1 WHERE key = $2 AND (sweep_at IS NULL OR sweep_at > $1)';
    await this.sql.query(text, time, key);
  }

  /** One workspace that is due for the sweep. No other node takes it until `visited` ends the claim. */
  async claimDue(now: number): Promise<{ record: WorkspaceRecord; claim: number } | undefined> {
    const claim = now + UNFINISHED_MS;
    const [record] = await this.sql.query<WorkspaceRecord>(
      `UPDATE gateway_workspace SET sweep_at = $1 WHERE sweep_at <= $2
        AND key = (SELECT key FROM gateway_workspace WHERE sweep_at <= $2 ORDER BY sweep_at LIMIT 1)
        RETURNING ${WORKSPACE}`,
      ...[claim, now],
    );
    return record && { record, claim };
  }

  /** Schedules the next sweep, unless `visitBy` asked for one during this visit. */
  async visited(key: string, claim: number, next: number | null): Promise<void> {
    const text = 'UPDATE gateway_workspace SET sweep_at = $1 WHERE key = $2 AND sweep_at = $3 AND id IS NOT NULL';
    await this.sql.query(text, next, key, claim);
  }

  async markActive(key: string, until: number): Promise<void> {
    await this.sql.query('UPDATE gateway_workspace SET active_until = $1 WHERE key = $2', until, key);
  }

  /** One workspace that has fallen quiet. It counts as active until `claim`, so that no other node takes it. */
  async claimQuiet(now: number, claim: number): Promise<WorkspaceRecord | undefined> {
    const [record] = await this.sql.query<WorkspaceRecord>(
      `UPDATE gateway_workspace SET active_until = $1 WHERE active_until <= $2 AND key =
        (SELECT key FROM gateway_workspace WHERE active_until <= $2 AND id IS NOT NULL ORDER BY active_until LIMIT 1)
        RETURNING ${WORKSPACE}`,
      ...[claim, now],
    );
    return record;
  }

  /** Unless it has been used since it was claimed. */
  async markSettled({ key, activeUntil }: WorkspaceRecord): Promise<void> {
    const text = 'UPDATE gateway_workspace SET active_until = NULL WHERE key = $1 AND active_until = $2';
    await this.sql.query(text, key, activeUntil);
  }

  /** Random bytes that all nodes share, and that never change. */
  async secret(name: string): Promise<Buffer> {
    const [row] = await this.sql.query<{ value: string }>('SELECT value FROM gateway_secret WHERE name = $1', name);
    if (row) return Buffer.from(row.value, 'hex');
    const fresh = randomBytes(32).toString('hex');
    await this.sql.query('INSERT INTO gateway_secret VALUES ($1, $2) ON CONFLICT DO NOTHING', name, fresh);
    return this.secret(name);
  }

  async ping(): Promise<void> {
    await this.sql.query('SELECT version FROM gateway_schema');
  }

  close(): Promise<void> {
    return this.sql.close();
  }

  private select(where: string, ...values: (string | number)[]): Promise<WorkspaceRecord[]> {
    return this.sql.query(`SELECT ${WORKSPACE} FROM gateway_workspace WHERE ${where}`, ...values);
  }
}
