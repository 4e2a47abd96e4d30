import type { AuditEvent } from '../fs/store/audit-log.js';
import { streamed } from './download.js';
import type { Transport } from './transport.js';
import { badAnswer, encodeSegment } from './wire.js';

/** Null is no limit. */
export interface TenantLimits {
  /** What its workspaces may reserve or store. */
  readonly maxBytes: number | null;
  readonly maxWorkspaces: number | null;
  /** Requests a second, on each gateway. */
  readonly rate: number | null;
}

export interface Tenant extends TenantLimits {
  readonly name: string;
  /** Its tokens and links are refused, and its data stays. */
  readonly suspended: boolean;
  /** What counts towards `maxBytes`. */
  readonly reservedBytes: number;
  readonly workspaces: number;
}

export interface Usage extends Omit<Tenant, 'name' | 'suspended'> {
  readonly storedBytes: number;
  readonly requests: number;
  readonly receivedBytes: number;
  readonly sentBytes: number;
}

/** The first and the last day whose requests and bytes moved count, as `YYYY-MM-DD` in UTC. */
export interface Period {
  readonly since?: string | undefined;
  readonly until?: string | undefined;
}

export interface TenantToken {
  readonly id: string;
  readonly expiresAt: string | null;
  readonly revokedAt: string | null;
}

const routeOf = (name: string): string => `/tenants/${encodeSegment(name)}`;

/** A gateway's tenants. Every call needs an admin's token. */
export class Tenants {
  /** @internal */
  constructor(private readonly transport: Transport) {}

  create(wanted: { name: string } & Partial<TenantLimits>): Promise<Tenant> {
    return this.transport.json('POST', '/tenants', { json: wanted });
  }

  /** Sorted by name. */
  list(): AsyncGenerator<Tenant> {
    return this.transport.paged('/tenants', 'tenants');
  }

  async get(name: string): Promise<Tenant> {
    return this.transport.json('GET', routeOf(name));
  }

  async update(name: string, change: Partial<TenantLimits & { suspended: boolean }>): Promise<Tenant> {
    return this.transport.json('PATCH', routeOf(name), { json: change });
  }

  /** Ends its tokens, and removes all its data. */
  async delete(name: string): Promise<void> {
    await this.transport.json('DELETE', routeOf(name));
  }

  async createToken(
    name: string,
    request: { ttl?: string | number | undefined } = {},
  ): Promise<Pick<TenantToken, 'id' | 'expiresAt'> & { readonly token: string }> {
    return this.transport.json('POST', `${routeOf(name)}/tokens`, { json: request });
  }

  async tokens(name: string): Promise<TenantToken[]> {
    return (await this.transport.json<{ tokens: TenantToken[] }>('GET', `${routeOf(name)}/tokens`)).tokens;
  }

  async revokeToken(name: string, id: string): Promise<void> {
    await this.transport.json('DELETE', `${routeOf(name)}/tokens/${encodeSegment(id)}`);
  }

  async usage(name: string, { since, until }: Period = {}): Promise<Usage> {
    return this.transport.json('GET', `${routeOf(name)}/usage`, { query: { since, until } });
  }

  /** The whole log of each of its workspaces in turn. It rejects if it breaks off, so an end means that all has come. */
  async *audit(
    name: string,
    { signal }: { signal?: AbortSignal | undefined } = {},
  ): AsyncGenerator<AuditEvent & { readonly workspace: string }> {
    const decoder = new TextDecoder();
    let rest = '';
    for await (const piece of streamed(this.transport, `${routeOf(name)}/audit`, { signal })) {
      const lines = (rest + decoder.decode(piece, { stream: true })).split('\n');
      rest = lines.pop() as string;
      for (const line of lines) yield JSON.parse(line);
    }
    if (rest !== '') throw badAnswer('ends in the middle of an event');
  }
}
