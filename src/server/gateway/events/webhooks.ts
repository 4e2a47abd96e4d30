import { randomBytes } from 'node:crypto';
import { SluiceError } from '../../../base/errors.js';
import type { Sealer } from '../tenants/sealer.js';
import type { Sql } from '../tenants/sql.js';
import { type Account, lockAccount, lockTenant } from '../tenants/tenants.js';
import type { EventType } from './event-store.js';

const MAX_WEBHOOKS = 16;
export const SECRET_PREFIX = 'whsec_';

export interface Webhook {
  readonly id: string;
  readonly tenant: string;
  readonly url: string;
  readonly secret: string;
  /** Null is all of them. */
  readonly types: readonly EventType[] | null;
  readonly createdAt: number;
  readonly disabledAt: number | null;
  /** Why the latest attempt failed, if it did. */
  readonly lastError: string | null;
}

export interface Delivery {
  readonly seq: number;
  /** With the one that has just been claimed. */
  readonly attempts: number;
}

type Row = Omit<Webhook, 'types'> & { readonly types: string };

const COLUMNS =
  'id, tenant, url, secret, types, created_at AS "createdAt", disabled_at AS "disabledAt", last_error AS "lastError"';

const noSuchWebhook = (): SluiceError =>
  new SluiceError('unknown-webhook', 'There is no such webhook.', 'List them to find it.');

/** Tenants' webhooks, and the events that each has yet to take. */
export class Webhooks {
  constructor(
    private readonly sql: Sql,
    private readonly sealer: Sealer,
  ) {}

  /** If there is one with that id, it resolves to that one. */
  create(account: Account, { id, url, types }: Pick<Webhook, 'id' | 'url' | 'types'>): Promise<Webhook> {
    const { tenant } = account;
    const secret = SECRET_PREFIX + randomBytes(32).toString('base64');
    return this.sql.transaction(async (query) => {
      await lockAccount(query, account);
      const others = await query<Row>(`SELECT ${COLUMNS} FROM gateway_webhook WHERE tenant = $1`, tenant);
      const same = others.find((other) => other.id === id);
      if (same) return this.read(same);
      if (others.length >= MAX_WEBHOOKS)
        throw new SluiceError('EDQUOT', `A tenant may have ${MAX_WEBHOOKS} webhooks.`, 'Delete one.');
      const [row] = await query<Row>(
        `INSERT INTO gateway_webhook VALUES ($1, $2, $3, $4, $5, $6, NULL, NULL) RETURNING ${COLUMNS}`,
        ...[id, tenant, this.sealer.seal(url), this.sealer.seal(secret), JSON.stringify(types), Date.now()],
      );
      return this.read(row as Row);
    });
  }

  async list(tenant: string): Promise<(Webhook & { pending: number })[]> {
    const rows = await this.sql.query<Row & { pending: number }>(
      `SELECT ${COLUMNS}, (SELECT count(*) FROM gateway_delivery WHERE webhook = w.id) AS pending
        FROM gateway_webhook w WHERE tenant = $1 ORDER BY created_at, id`,
      tenant,
    );
    return rows.map((row) => ({ ...this.read(row), pending: row.pending }));
  }

  delete(tenant: string, id: string): Promise<void> {
    return this.sql.transaction(async (query) => {
      await lockTenant(query, tenant);
      const gone = await query('DELETE FROM gateway_webhook WHERE tenant = $1 AND id = $2 RETURNING id', tenant, id);
      if (gone.length === 0) throw noSuchWebhook();
      await query('DELETE FROM gateway_delivery WHERE webhook = $1', id);
    });
  }

  /** Enables the webhook, and starts the schedule of all that it has yet to take anew. */
  retry(tenant: string, id: string): Promise<void> {
    return this.sql.transaction(async (query) => {
      const text = 'UPDATE gateway_webhook SET disabled_at = NULL WHERE tenant = $1 AND id = $2 RETURNING id';
      if ((await query(text, tenant, id)).length === 0) throw noSuchWebhook();
      await query('UPDATE gateway_delivery SET due_at = 0, attempts = 0 WHERE webhook = $1', id);
    });
  }

  /** Those that have something to be sent now. */
  async due(now: number): Promise<Webhook[]> {
    const rows = await this.sql.query<Row>(
      `SELECT ${COLUMNS} FROM gateway_webhook w WHERE disabled_at IS NULL
        AND EXISTS (SELECT 1 FROM gateway_delivery WHERE webhook = w.id AND due_at <= $1)`,
      now,
    );
    return rows.map((row) => this.read(row));
  }

  /** One delivery that is due. No node takes it again before `until`, so one that dies loses nothing. */
  async claim({ id, tenant }: Webhook, until: number): Promise<Delivery | undefined> {
    const [delivery] = await this.sql.query<Delivery>(
      `UPDATE gateway_delivery SET due_at = $1, attempts = attempts + 1
        WHERE tenant = $2 AND webhook = $3 AND due_at <= $4
        AND seq = (SELECT seq FROM gateway_delivery WHERE webhook = $3 AND due_at <= $4 ORDER BY due_at, seq LIMIT 1)
        AND EXISTS (SELECT 1 FROM gateway_webhook WHERE id = $3 AND disabled_at IS NULL) RETURNING seq, attempts`,
      ...[until, tenant, id, Date.now()],
    );
    return delivery;
  }

  delivered({ id, tenant }: Webhook, { seq }: Delivery): Promise<void> {
    return this.sql.transaction(async (query) => {
      await query('UPDATE gateway_webhook SET last_error = NULL WHERE id = $1 AND last_error IS NOT NULL', id);
      await query('DELETE FROM gateway_delivery WHERE tenant = $1 AND seq = $2 AND webhook = $3', tenant, seq, id);
    });
  }

  failed(
    { id, tenant }: Webhook,
    { seq }: Delivery,
    { reason, retryAt, disables }: { reason: string; retryAt: number; disables: boolean },
  ): Promise<void> {
    return this.sql.transaction(async (query) => {
      const note = 'UPDATE gateway_webhook SET last_error = $1, disabled_at = coalesce(disabled_at, $2) WHERE id = $3';
      await query(note, reason, disables ? Date.now() : null, id);
      const text = 'UPDATE gateway_delivery SET due_at = $1 WHERE tenant = $2 AND seq = $3 AND webhook = $4';
      await query(text, retryAt, tenant, seq, id);
    });
  }

  private read(row: Row): Webhook {
    const [url, secret] = [this.sealer.unseal(row.url), this.sealer.unseal(row.secret)];
    return { ...row, url, secret, types: JSON.parse(row.types) };
  }
}
