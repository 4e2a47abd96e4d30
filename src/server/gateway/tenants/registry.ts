import { earliest } from '../../../base/clock.js';
import { SluiceError } from '../../../base/errors.js';
import { migrateRegistry } from './registry-schema.js';
import type { Query, Sql } from './sql.js';
import { StorageKey } from './storage-key.js';
import { Tokens } from './tokens.js';

/** Null is no limit. */
interface Limits {
  readonly maxBytes: number | null;
  readonly maxWorkspaces: number | null;
  /** Requests a second, on each node. */
  readonly rate: number | null;
}

interface Tenant extends Limits {
  readonly name: string;
  /** The sum of its workspaces' quotas and excesses. */
  readonly bytes: number;
  readonly workspaces: number;
}

export interface WorkspaceRecord {
  /** Random, and never used again: it names the workspace's file and its blobs. */
  readonly key: string;
  readonly tenant: string;
  /** Empty while the workspace is being made or removed. */
  readonly id: string;
  /** Its number in PostgreSQL. */
  readonly number: number | null;
  /** The sum of its quotas. */
  readonly bytes: number;
  /** How much more than that it stores, with its snapshots, tool calls and log. */
  readonly excess: number;
  /** The key of the workspace that it shows at /shared. */
  readonly exchange: string | null;
  /** Identifies the request that made it, if that had an Idempotency-Key. */
  readonly request: string | null;
  readonly createdAt: number;
  readonly expiresAt: number | null;
  /** When it is removed, whatever it holds. */
  readonly deadlineAt: number | null;
}

const TENANT = 'name, max_bytes AS "maxBytes", max_workspaces AS "maxWorkspaces", rate, bytes, workspaces';
const LIMIT_COLUMNS = { maxBytes: 'max_bytes', maxWorkspaces: 'max_workspaces', rate: 'rate' } as const;
const WORKSPACE = `key, tenant, coalesce(id, '') AS id, number, bytes, exchange, request, created_at AS "createdAt",
  expires_at AS "expiresAt", deadline_at AS "deadlineAt", excess`;
/** How long making or removing a workspace may take before the sweep takes it for abandoned. */
const UNFINISHED_MS = 600_000;

/** Which tenants, tokens and workspaces there are. What is in a workspace is the store's. */
export class Registry {
  readonly tokens: Tokens;
  readonly storageKey: StorageKey;

  private constructor(private readonly sql: Sql) {
    this.tokens = new Tokens(sql);
    this.storageKey = new StorageKey(sql);
  }

  static async open(sql: Sql): Promise<Registry> {
    try {
      await migrateRegistry(sql);
      return new Registry(sql);
    } catch (error) {
      await sql.close();
      throw error;
    }
  }

  tenants(): Promise<Tenant[]> {
    return this.sql.query(`SELECT ${TENANT} FROM gateway_tenant ORDER BY name`);
  }

  /** Leaves alone the limits that are not given. */
  setLimits(tenant: string, limits: Partial<Limits>): Promise<void> {
    return this.sql.transaction(async (query) => {
      await query('INSERT INTO gateway_tenant (name) VALUES ($1) ON CONFLICT DO NOTHING', tenant);
      for (const [field, column] of Object.entries(LIMIT_COLUMNS)) {
        const value = limits[field as keyof Limits];
        if (value !== undefined) await query(`UPDATE gateway_tenant SET ${column} = $1 WHERE name = $2`, value, tenant);
      }
    });
  }

  async find(tenant: string, id: string): Promise<WorkspaceRecord | undefined> {
    return (await this.select('tenant = $1 AND id = $2', tenant, id))[0];
  }

  async findByKey(key: string): Promise<WorkspaceRecord | undefined> {
    return (await this.select('key = $1 AND id IS NOT NULL', key))[0];
  }

  list(tenant: string, after: string, limit: number): Promise<WorkspaceRecord[]> {
    return this.select('tenant = $1 AND id > $2 ORDER BY id LIMIT $3', tenant, after, limit);
  }

  /** Takes the workspace's share of its tenant's quota. Nobody can find it until it is published. */
  reserve({ key, tenant, number, bytes, exchange, request, createdAt }: WorkspaceRecord): Promise<void> {
    return this.sql.transaction(async (query) => {
      const [sums] = await query<Tenant>(
        `UPDATE gateway_tenant SET bytes = bytes + $1, workspaces = workspaces + 1 WHERE name = $2 RETURNING ${TENANT}`,
        ...[bytes, tenant],
      );
      checkWithinLimits(sums as Tenant, bytes);
      await query(
        `INSERT INTO gateway_workspace (key, tenant, number, bytes, exchange, request, created_at, sweep_at)
          VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
        ...[key, tenant, number, bytes, exchange, request, createdAt, Date.now() + UNFINISHED_MS],
      );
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

  /** Hides a workspace from lookups. The caller then removes its contents, and calls `forget`. */
  async withdraw(key: string): Promise<void> {
    const text = 'UPDATE gateway_workspace SET id = NULL, sweep_at = $1 WHERE key = $2';
    await this.sql.query(text, Date.now() + UNFINISHED_MS, key);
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
      const text = 'UPDATE gateway_tenant SET bytes = bytes - $1, workspaces = workspaces - 1 WHERE name = $2';
      await query(text, gone.bytes, tenant);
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

const lockTenant = (query: Query, tenant: string): Promise<unknown> =>
  query('UPDATE gateway_tenant SET bytes = bytes WHERE name = $1', tenant);

function checkWithinLimits({ bytes, maxBytes, workspaces, maxWorkspaces }: Tenant, wanted: number): void {
  if (maxWorkspaces !== null && workspaces > maxWorkspaces)
    throw new SluiceError('EDQUOT', `The tenant may have ${maxWorkspaces} workspaces.`, 'Delete one.');
  if (maxBytes === null || bytes <= maxBytes) return;
  throw new SluiceError(
    'EDQUOT',
    `This workspace's quotas come to ${wanted} bytes, and the tenant has ${Math.max(0, maxBytes - bytes + wanted)} left.`,
    "Give smaller quotas for /workspace and /workspace/scratch in the workspace's policy, or delete a workspace.",
  );
}
