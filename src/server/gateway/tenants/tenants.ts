import { randomUUID } from 'node:crypto';
import { SluiceError } from '../../../base/errors.js';
import type { Query, Sql } from './sql.js';

export const TENANT_NAME = /^[A-Za-z0-9_-]{1,64}$/;

/** A `deleted` tenant's name stays taken until all of its data has been removed. */
export type TenantState = 'active' | 'suspended' | 'deleted';

/** Null is no limit. */
interface Terms {
  readonly maxBytes: number | null;
  readonly maxWorkspaces: number | null;
  /** Requests a second, on each node. */
  readonly rate: number | null;
  readonly state: TenantState;
}

export type TermsChange = { readonly [Name in keyof Terms]?: Terms[Name] | undefined };

export interface Tenant extends Terms {
  readonly name: string;
  /** The sum of its workspaces' quotas and excesses. */
  readonly bytes: number;
  readonly workspaces: number;
}

const TENANT = 'name, max_bytes AS "maxBytes", max_workspaces AS "maxWorkspaces", rate, state, bytes, workspaces';
const COLUMNS = { maxBytes: 'max_bytes', maxWorkspaces: 'max_workspaces', rate: 'rate', state: 'state' } as const;
/** Those that have a `tenant` column, and that its workspaces' removal doesn't empty. */
const TENANTS_TABLES = ['token', 'traffic', 'event', 'webhook', 'delivery', 'shared_blob'];

export const noSuchTenant = (): SluiceError =>
  new SluiceError('unknown-tenant', 'There is no such tenant.', 'List them to find it.');

const beingDeleted = (name: string): SluiceError =>
  new SluiceError('EBUSY', `The tenant ${name} is being deleted.`, 'Its name is free once that is done.');

/** Until the transaction ends, others that change the tenant or its workspaces wait. Nothing if it has gone. */
export async function lockTenant(query: Query, name: string): Promise<Tenant | undefined> {
  return (await query<Tenant>(`UPDATE gateway_tenant SET bytes = bytes WHERE name = $1 RETURNING ${TENANT}`, name))[0];
}

/** A tenant as a token knows it. Its name may since have passed to another. */
export interface Account {
  readonly tenant: string;
  readonly tenantKey: string;
}

/** Like `lockTenant`, for a request that adds to the tenant. It may have waited long for its body. */
export async function lockAccount(query: Query, { tenant, tenantKey }: Account): Promise<void> {
  const text =
    "UPDATE gateway_tenant SET bytes = bytes WHERE name = $1 AND key = $2 AND state <> 'deleted' RETURNING name";
  if ((await query(text, tenant, tenantKey)).length === 0)
    throw new SluiceError('EACCES', 'The tenant has been deleted.');
}

/** Resolves to whether the name was free. */
async function insert(query: Query, name: string, request: string | null): Promise<boolean> {
  const text =
    'INSERT INTO gateway_tenant (name, key, request) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING name';
  return (await query(text, name, randomUUID(), request)).length > 0;
}

export async function ensureTenant(query: Query, name: string): Promise<void> {
  await insert(query, name, null);
  if ((await lockTenant(query, name))?.state === 'deleted') throw beingDeleted(name);
}

/** Adds to what the tenant's workspaces count for. Only growth can be refused. */
export async function charge(query: Query, name: string, more: Pick<Tenant, 'bytes' | 'workspaces'>): Promise<void> {
  const [tenant] = await query<Tenant>(
    `UPDATE gateway_tenant SET bytes = bytes + $1, workspaces = workspaces + $2 WHERE name = $3 RETURNING ${TENANT}`,
    ...[more.bytes, more.workspaces, name],
  );
  if (more.bytes <= 0 && more.workspaces <= 0) return;
  if (!tenant || tenant.state === 'deleted') throw beingDeleted(name);
  const { bytes, maxBytes, workspaces, maxWorkspaces } = tenant;
  if (more.workspaces > 0 && maxWorkspaces !== null && workspaces > maxWorkspaces)
    throw new SluiceError('EDQUOT', `The tenant may have ${maxWorkspaces} workspaces.`, 'Delete one.');
  if (maxBytes === null || bytes <= maxBytes) return;
  const wanted = more.workspaces > 0 ? `come to ${more.bytes} bytes` : `would grow by ${more.bytes} bytes`;
  throw new SluiceError(
    'EDQUOT',
    `This workspace's quotas ${wanted}, and the tenant has ${Math.max(0, maxBytes - bytes + more.bytes)} left.`,
    "Give smaller quotas for /workspace and /workspace/scratch in the workspace's policy, or delete a workspace.",
  );
}

export class Tenants {
  constructor(private readonly sql: Sql) {}

  list(after = '', limit = Number.MAX_SAFE_INTEGER): Promise<Tenant[]> {
    return this.select("state <> 'deleted' AND name > $1 ORDER BY name LIMIT $2", after, limit);
  }

  /** Those whose data has yet to be removed. */
  deleted(): Promise<Tenant[]> {
    return this.select("state = 'deleted'");
  }

  async get(name: string): Promise<Tenant> {
    const [tenant] = TENANT_NAME.test(name) ? await this.select("state <> 'deleted' AND name = $1", name) : [];
    if (tenant) return tenant;
    throw noSuchTenant();
  }

  /** A repeat of the same `request` succeeds, and changes nothing. */
  create(name: string, terms: TermsChange, request: string | null): Promise<void> {
    return this.sql.transaction(async (query) => {
      if (await insert(query, name, request)) return change(query, name, terms);
      await ensureTenant(query, name);
      if ((await query('SELECT 1 FROM gateway_tenant WHERE name = $1 AND request = $2', name, request)).length === 0)
        throw new SluiceError('EEXIST', `There is already a tenant ${name}.`, 'Choose another name.');
    });
  }

  /** Leaves alone the terms that are not given. A new name makes a tenant. */
  set(name: string, terms: TermsChange): Promise<void> {
    return this.sql.transaction(async (query) => {
      await ensureTenant(query, name);
      await change(query, name, terms);
    });
  }

  /** Its tokens end at once. The caller then removes its data, and calls `forget`. */
  async withdraw(name: string): Promise<void> {
    const text = "UPDATE gateway_tenant SET state = 'deleted' WHERE name = $1 RETURNING name";
    if (!TENANT_NAME.test(name) || (await this.sql.query(text, name)).length === 0) throw noSuchTenant();
  }

  forget(name: string): Promise<void> {
    return this.sql.transaction(async (query) => {
      if ((await lockTenant(query, name))?.state !== 'deleted') return;
      for (const table of TENANTS_TABLES) await query(`DELETE FROM gateway_${table} WHERE tenant = $1`, name);
      await query('DELETE FROM gateway_tenant WHERE name = $1', name);
    });
  }

  private select(where: string, ...values: (string | number)[]): Promise<Tenant[]> {
    return this.sql.query(`SELECT ${TENANT} FROM gateway_tenant WHERE ${where}`, ...values);
  }
}

async function change(query: Query, name: string, terms: TermsChange): Promise<void> {
  for (const [field, column] of Object.entries(COLUMNS)) {
    const value = terms[field as keyof Terms];
    if (value !== undefined) await query(`UPDATE gateway_tenant SET ${column} = $1 WHERE name = $2`, value, name);
  }
}
