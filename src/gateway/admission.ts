import { SluiceError } from '../vfs/errors.js';
import { HttpProblem, noSuchWorkspace } from './problems.js';
import type { Registry, WorkspaceRecord } from './registry.js';
import type { Principal } from './tokens.js';

/** `owner` takes a tenant's token. `agent` takes that or an agent's. */
export type Access = 'owner' | 'agent';

export const WORKSPACE_ID = /^[A-Za-z0-9_-]{1,128}$/;

export const bearerOf = (authorization = ''): string | undefined => /^Bearer +(\S+)$/i.exec(authorization)?.[1];

/** Decides who is calling, and whether they may use a route. */
export class Admission {
  /** A token bucket for each tenant with a rate. It holds one second's worth. */
  private readonly buckets = new Map<string, { left: number; at: number }>();

  constructor(private readonly registry: Registry) {}

  async identify(authorization: string | undefined): Promise<Principal> {
    const token = bearerOf(authorization);
    const principal = token && (await this.registry.tokens.authenticate(token));
    if (principal) return principal;
    throw new HttpProblem(
      401,
      'EACCES',
      token ? 'The token is unknown, has expired or was revoked.' : 'This needs a token.',
      'Send Authorization: Bearer TOKEN. Make one: sluice token create --tenant NAME',
    ).with({ 'WWW-Authenticate': 'Bearer' });
  }

  /** Resolves to the workspace with that id, if the route names one. */
  async admit(principal: Principal, access: Access, id: string | undefined): Promise<WorkspaceRecord | undefined> {
    this.countRequest(principal);
    const record = id && WORKSPACE_ID.test(id) ? await this.registry.find(principal.tenant, id) : undefined;
    if (id !== undefined && (!record || (principal.workspace ?? record.key) !== record.key)) throw noSuchWorkspace();
    if (access === 'owner' && principal.agent !== null)
      throw new SluiceError('EACCES', "Only the workspace's owner may do this.", "Use the tenant's token.");
    return record;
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
