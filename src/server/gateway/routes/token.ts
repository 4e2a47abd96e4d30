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

const time = z.string().nullable();
const TOKEN = z.object({
  id: z.string(),
  agent: z.string(),
  home: z.string().nullable(),
  expiresAt: time,
  revokedAt: time,
});

const describe = ({ id, agent, home, expiresAt, revokedAt }: Token): object => ({
  id,
  agent,
  home,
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
      const { agent, ttl } = call.body;
      const { tenant, key: workspace } = call.record;
      const expiresAt = ttl === undefined ? null : Date.now() + parseDuration(ttl, 'ttl');
      const home = call.body.home === undefined ? null : await makeHome(call, call.body.home);
      // A retry must get the same token, which is not stored. So it is derived from the caller's, which isn't either.
      const secret = bearerOf(call.header('authorization')) as string;
      const seed = call.requestKey ? createHmac('sha256', secret).update(call.requestKey).digest() : undefined;
      const made = await call.gateway.registry.tokens.create({ tenant, workspace, agent, home, expiresAt }, seed);
      const expiresAlike =
        (made.expiresAt === null) === (expiresAt === null) && (made.expiresAt ?? 0) <= (expiresAt ?? 0);
      if (made.workspace !== workspace || made.agent !== agent || made.home !== home || !expiresAlike)
        throw keyWasReused();
      return { ...describe(made), token: made.token };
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
    async ({ gateway, record }) => ({ tokens: (await gateway.registry.tokens.list(record.key)).map(describe) }),
  );

  api.route(
    {
      id: 'revokeAgentToken',
      method: 'delete',
      path: `${WORKSPACE}/tokens/{tokenId}`,
      summary: "Revoke an agent's token",
      access: 'owner',
    },
    ({ gateway, record, params }) => gateway.registry.tokens.revoke(params.tokenId as string, record.key),
  );
}
