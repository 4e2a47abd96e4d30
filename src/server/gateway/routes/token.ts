import { createHmac } from 'node:crypto';
import { z } from '@hono/zod-openapi';
import { isoTime } from '../../../base/clock.js';
import { SluiceError } from '../../../base/errors.js';
import { fromWorkspace } from '../../../fs/policy/policy.js';
import { parseDuration } from '../../../workspace/policy/quantities.js';
import { type Api, duration, WORKSPACE } from '../api.js';
import type { Call } from '../call.js';
import { keyWasReused } from '../idempotency.js';
import { bearerOf } from '../tenants/admission.js';
import type { Token } from '../tenants/tokens.js';
import { TENANT } from './tenant.js';

const time = z.string().nullable();
const TOKEN = z
  .object({
    id: z.string(),
    agent: z.string(),
    home: z.string().nullable(),
    expiresAt: time,
    revokedAt: time,
  })
  .openapi('AgentToken');

const describe = ({ id, agent, home, expiresAt, revokedAt }: Token): object => ({
  id,
  ...(agent !== null && { agent, home }),
  expiresAt: isoTime(expiresAt),
  revokedAt: isoTime(revokedAt),
});

/** Resolves to the home's real path, since the gate checks paths with their links resolved. */
async function makeHome(call: Call, given: string): Promise<string> {
  const { opened, path, mount } = await call.place(fromWorkspace(given));
  if (mount) throw new SluiceError('EINVAL', "A home can't be in the exchange area.", 'Use one like /artifacts/NAME.');
  await opened.workspace.fs.mkdir(path, { recursive: true });
  return opened.workspace.fs.realpath(path);
}

async function issue(
  call: Call<unknown, { ttl?: string | number | undefined }>,
  holder: Pick<Token, 'tenant' | 'workspace' | 'agent' | 'home'>,
): Promise<object> {
  const { ttl } = call.body;
  const expiresAt = ttl === undefined ? null : Date.now() + parseDuration(ttl, 'ttl');
  // A retry must get the same token, which is not stored. So it is derived from the caller's, which isn't either.
  const secret = bearerOf(call.header('authorization')) as string;
  const seed = call.requestKey ? createHmac('sha256', secret).update(call.requestKey).digest() : undefined;
  const made = await call.gateway.registry.tokens.create({ ...holder, expiresAt }, seed);
  const expiresAlike = (made.expiresAt === null) === (expiresAt === null) && (made.expiresAt ?? 0) <= (expiresAt ?? 0);
  const isSameHolder = (['tenant', 'workspace', 'agent', 'home'] as const).every((key) => made[key] === holder[key]);
  if (!isSameHolder || !expiresAlike) throw keyWasReused();
  return { ...describe(made), token: made.token };
}

export function addTokenRoutes(api: Api): void {
  api.route(
    {
      id: 'createAgentToken',
      method: 'post',
      path: `${WORKSPACE}/tokens`,
      summary: "Make an agent's token",
      access: 'owner',
      headers: ['Idempotency-Key'],
      body: z.strictObject({
        agent: z.string().regex(/^[\w.@:-]{1,128}$/, 'expected 1 to 128 letters, digits or _.@:- characters'),
        home: z.string().min(1).optional().describe('The only directory that the agent may change'),
        ttl: duration.optional(),
      }),
      status: 201,
      answer: TOKEN.extend({ token: z.string() }),
    },
    async (call) => {
      const { tenant, key: workspace } = call.record;
      const home = call.body.home === undefined ? null : await makeHome(call, call.body.home);
      return issue(call, { tenant, workspace, agent: call.body.agent, home });
    },
  );

  api.route(
    {
      id: 'listAgentTokens',
      method: 'get',
      path: `${WORKSPACE}/tokens`,
      summary: "List the agents' tokens",
      access: 'owner',
      answer: z.object({ tokens: TOKEN.array() }),
    },
    async ({ gateway, record }) => ({
      tokens: (await gateway.registry.tokens.list({ workspace: record.key })).map(describe),
    }),
  );

  api.route(
    {
      id: 'revokeAgentToken',
      method: 'delete',
      path: `${WORKSPACE}/tokens/{tokenId}`,
      summary: "Revoke an agent's token",
      access: 'owner',
    },
    ({ gateway, record, params }) =>
      gateway.registry.tokens.revoke(params.tokenId as string, { workspace: record.key }),
  );
}

export function addTenantTokenRoutes(api: Api): void {
  const route = { path: `${TENANT}/tokens`, access: 'admin' } as const;
  const answer = TOKEN.omit({ agent: true, home: true });
  const holderOf = async ({ gateway, params }: Call): Promise<{ tenant: string }> => ({
    tenant: (await gateway.registry.tenants.get(params.name as string)).name,
  });
  api.route(
    {
      ...route,
      id: 'createTenantToken',
      method: 'post',
      summary: "Make a tenant's token",
      headers: ['Idempotency-Key'],
      body: z.strictObject({ ttl: duration.optional() }),
      status: 201,
      answer: answer.extend({ token: z.string() }),
    },
    async (call) => issue(call, { ...(await holderOf(call)), workspace: null, agent: null, home: null }),
  );

  api.route(
    {
      ...route,
      id: 'listTenantTokens',
      method: 'get',
      summary: "List a tenant's own tokens",
      answer: z.object({ tokens: answer.array() }),
    },
    async (call) => ({ tokens: (await call.gateway.registry.tokens.list(await holderOf(call))).map(describe) }),
  );

  api.route(
    {
      ...route,
      id: 'revokeTenantToken',
      method: 'delete',
      path: `${route.path}/{tokenId}`,
      summary: "Revoke a tenant's token",
    },
    async (call) => call.gateway.registry.tokens.revoke(call.params.tokenId as string, await holderOf(call)),
  );
}
