import { createHash, randomBytes } from 'node:crypto';
import { SluiceError } from '../../../base/errors.js';
import type { Sql } from './sql.js';

/** Whom a token stands for: a tenant, or with `workspace` and `agent` one agent in one workspace. */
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
      await query('INSERT INTO gateway_tenant (name) VALUES ($1) ON CONFLICT DO NOTHING', tenant);
      // Locks the workspace's row, so that two requests can't give one agent two homes.
      await query('UPDATE gateway_workspace SET bytes = bytes WHERE key = $1', workspace);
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
  async authenticate(token: string): Promise<Principal | undefined> {
    const text = `SELECT ${COLUMNS}, rate, max_bytes AS "maxBytes", bytes AS "tenantBytes"
      FROM gateway_token JOIN gateway_tenant ON name = tenant WHERE ${IS_LIVE} AND hash = $2`;
    return (await this.sql.query<Principal>(text, Date.now(), sha256(token)))[0];
  }

  /** The tenants' own tokens, or with a workspace's key those of its agents. */
  list(workspace?: string): Promise<Token[]> {
    const select = (where: string): string => `SELECT ${COLUMNS} FROM gateway_token WHERE ${where} ORDER BY created_at`;
    return workspace
      ? this.sql.query(select('workspace = $1'), workspace)
      : this.sql.query(select('workspace IS NULL'));
  }

  /** With a workspace's key, only a token of that workspace. */
  async revoke(id: string, workspace?: string): Promise<void> {
    const found = await this.sql.query(
      `UPDATE gateway_token SET revoked_at = coalesce(revoked_at, $1)
        WHERE id = $2 AND ($3 = '' OR workspace = $3) RETURNING id`,
      ...[Date.now(), id, workspace ?? ''],
    );
    if (found.length === 0) throw new SluiceError('ENOENT', 'There is no token with that id.', 'List them to find it.');
  }
}
