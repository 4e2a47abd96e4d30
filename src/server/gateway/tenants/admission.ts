import { setImmediate } from 'node:timers/promises';
import { SluiceError } from '../../../base/errors.js';
import type { Link } from '../links/link.js';
import { HttpProblem, noSuchWorkspace } from '../problems.js';
import type { Registry } from './registry.js';
import { ADMIN, type Principal } from './tokens.js';
import type { WorkspaceRecord } from './workspace-record.js';

/** `owner` takes a tenant's token, and `agent` that or an agent's. `link` takes a signed link in place of one. */
export type Access = 'admin' | 'owner' | 'agent' | 'link';

export const WORKSPACE_ID = /^[A-Za-z0-9_-]{1,128}$/;

export const bearerOf = (authorization = ''): string | undefined => /^Bearer +(\S+)$/i.exec(authorization)?.[1];

export interface Identity {
  readonly principal: Principal;
  readonly record: WorkspaceRecord | undefined;
  readonly link?: Link;
}

export function unlessSuspended(principal: Principal): Principal {
  if (principal.state !== 'suspended') return principal;
  throw new SluiceError('EACCES', 'The tenant is suspended.', "Ask the gateway's admin.");
}

/** Decides who is calling, and whether they may use a route. */
export class Admission {
  /** A token bucket for each tenant with a rate. It holds one second's worth. */
  private readonly buckets = new Map<string, { left: number; at: number }>();
  private readonly pendingLookups = new Map<string, Promise<Identity>>();

  constructor(private readonly registry: Registry) {}

  async identify(authorization: string | undefined): Promise<Principal> {
    const token = bearerOf(authorization);
    const principal = token && (await this.registry.tokens.authenticate(token));
    if (principal) return unlessSuspended(principal);
    throw new HttpProblem(
      401,
      'EACCES',
      token ? 'The token is unknown, has expired or was revoked.' : 'This needs a token.',
      'Send Authorization: Bearer TOKEN. Make one: sluice token create --tenant NAME',
    ).with({ 'WWW-Authenticate': 'Bearer' });
  }

  /**
   * Requests that arrive together with the same token share one look at the registry. It begins after the last of
   * them has arrived, so no answer is ever stale.
   */
  lookUp(authorization: string | undefined, id: string | undefined): Promise<Identity> {
    const key = JSON.stringify([authorization, id]);
    let lookup = this.pendingLookups.get(key);
    if (!lookup) {
      lookup = setImmediate().then(async () => {
        this.pendingLookups.delete(key);
        const principal = await this.identify(authorization);
        const record = id && WORKSPACE_ID.test(id) ? await this.registry.find(principal.tenant, id) : undefined;
        return { principal, record };
      });
      this.pendingLookups.set(key, lookup);
    }
    return lookup;
  }

  /** `id` is the workspace that the route names, if it names one. */
  admit({ principal, record }: Identity, access: Access, id: string | undefined): void {
    this.countRequest(principal);
    if (access === 'admin' && principal.tenant !== ADMIN)
      throw new SluiceError('EACCES', "This needs an admin's token.", 'Make one: sluice token create --admin');
    if (access !== 'admin' && principal.tenant === ADMIN)
      throw new SluiceError('EACCES', "An admin's token only manages tenants.", "Use a tenant's token.");
    if (id !== undefined && (!record || (principal.workspace ?? record.key) !== record.key)) throw noSuchWorkspace();
    if (access === 'owner' && principal.agent !== null)
      throw new SluiceError('EACCES', "Only the workspace's owner may do this.", "Use the tenant's token.");
  }

  private countRequest({ tenant, rate }: Principal): void {
    if (rate === null) return;
    const at = performance.now();
    const before = this.buckets.get(tenant) ?? { left: rate, at };
    const left = Math.min(rate, before.left + ((at - before.at) / 1000) * rate);
    this.buckets.set(tenant, { left: left < 1 ? left : left - 1, at });
    if (left >= 1) return;
    const cause = `The tenant may make ${rate} requests a second.`;
    throw new HttpProblem(429, 'EAGAIN', cause, 'Try again in a second.').with({ 'Retry-After': '1' });
  }
}
