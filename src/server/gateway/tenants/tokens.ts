import { createHash, randomBytes } from 'node:crypto';
import { SluiceError } from '../../../base/errors.js';
import { noSuchWorkspace } from '../problems.js';
import type { Sql } from './sql.js';
import { ensureTenant, type TenantState } from './tenants.js';

/** The tenant of an admin's token, which is none. */
export const ADMIN = '';

/** Whom a token stands for: the admin, a tenant, or with `workspace` and `agent` one agent in one workspace. */
interface Grant {
  readonly tenant: string;
  /** The workspace's key. */
  readonly workspace: string | null;
  readonly agent: string | null;
  /** The only directory that the agent may change. */
  readonly home: string | null;
  readonly expiresAt: number | null;
}

export interface Token extends Grant {
  readonly id: string;
  readonly createdAt: number;
  readonly revokedAt: number | null;
}

/** With its tenant's requests a second, its limit in bytes, and what its workspaces count for. */
export type Principal = Token & {
  readonly rate: number | null;
  readonly maxBytes: number | null;
  readonly tenantBytes: number;
  readonly tenantKey: string;
  readonly state: TenantState;
};

const COLUMNS = `id, tenant, workspace, agent, home, created_at AS "createdAt", expires_at AS "expiresAt",
  revoked_at AS "revokedAt"`;
const IS_LIVE = 'revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $1)';

export const sha256 = (data: string | Uint8Array): string => createHash('sha256').update(data).digest('hex');

/** A token is 256 random bits, so a plain hash is all that storing it takes. */
export class Tokens {
  constructor(private readonly sql: Sql) {}

  /** The same `seed` gives the same token, and stores it once. */
  async create(grant: Grant, seed: Buffer = randomBytes(32)): Promise<Token & { token: string }> {
    const { tenant, workspace, agent, home, expiresAt } = grant;
    const token = `sluice_${seed.toString('base64url')}`;
    const [hash, now] = [sha256(token), Date.now()];
    return this.sql.transaction(async (query) => {
      if (tenant !== ADMIN && workspace === null) await ensureTenant(query, tenant);
      // Locks the workspace's row, so that two requests can't give one agent two homes.
      const locked = await query('UPDATE gateway_workspace SET bytes = bytes WHERE key = $1 RETURNING key', workspace);
      if (workspace !== null && locked.length === 0) throw noSuchWorkspace();
      const [other] = await query<Token>(
        `SELECT home FROM gateway_token WHERE ${IS_LIVE} AND workspace = $2 AND agent = $3 LIMIT 1`,
        ...[now, workspace, agent],
      );
      if (other && other.home !== home)
        throw new SluiceError(
          'EEXIST',
          `${agent} already has a token with ${other.home ? `the home ${other.home}` : 'no home'}.`,
          'Give the same home, use another name, or revoke that token.',
        );
      await query(
        'INSERT INTO gateway_token VALUES ($1, $2, $3, $4, $5, $6, $7, $8, NULL) ON CONFLICT DO NOTHING',
        ...[hash.slice(0, 16), hash, tenant, workspace, agent, home, now, expiresAt],
      );
      const [stored] = await query<Token>(`SELECT ${COLUMNS} FROM gateway_token WHERE hash = $1`, hash);
      return { ...(stored as Token), token };
    });
  }

  /** Asked at every request, so a revocation holds at once on every node. */
  authenticate(token: string): Promise<Principal | undefined> {
    return this.principal('hash', sha256(token));
  }

  /** The maker of a signed link. */
  findLive(id: string): Promise<Principal | undefined> {
    return this.principal('id', id);
  }

  /** Without a holder, the admin's and all tenants' own. */
  list(holder?: Holder): Promise<Token[]> {
    const [where, values] = heldBy(holder, 1);
    return this.sql.query(`SELECT ${COLUMNS} FROM gateway_token WHERE ${where} ORDER BY created_at`, ...values);
  }

  /** Without a holder, any token. */
  async revoke(id: string, holder?: Holder): Promise<void> {
    const [where, values] = holder ? heldBy(holder, 3) : ['TRUE', []];
    const found = await this.sql.query(
      `UPDATE gateway_token SET revoked_at = coalesce(revoked_at, $1) WHERE id = $2 AND ${where} RETURNING id`,
      ...[Date.now(), id, ...values],
    );
    if (found.length === 0) throw new SluiceError('ENOENT', 'There is no token with that id.', 'List them to find it.');
  }

  private async principal(column: 'hash' | 'id', value: string): Promise<Principal | undefined> {
    const text = `SELECT ${COLUMNS}, rate, max_bytes AS "maxBytes", coalesce(bytes, 0) AS "tenantBytes",
      coalesce(key, '') AS "tenantKey", coalesce(state, 'active') AS state FROM gateway_token LEFT JOIN gateway_tenant ON name = tenant
      WHERE ${IS_LIVE} AND ${column} = $2 AND (state <> 'deleted' OR tenant = '${ADMIN}')`;
    return (await this.sql.query<Principal>(text, Date.now(), value))[0];
  }
}

/** A tenant, for its own tokens, or a workspace's key, for those of its agents. */
type Holder = { readonly tenant: string } | { readonly workspace: string };

function heldBy(holder: Holder | undefined, parameter: number): [where: string, values: string[]] {
  if (!holder) return ['workspace IS NULL', []];
  if ('workspace' in holder) return [`workspace = $${parameter}`, [holder.workspace]];
  return [`workspace IS NULL AND tenant = $${parameter}`, [holder.tenant]];
}
