import { z } from '@hono/zod-openapi';
import { isoTime } from '../../../base/clock.js';
import { errorCode, SluiceError } from '../../../base/errors.js';
import { unextracted } from '../../../channel/output.js';
import type { WorkspaceCore } from '../../../workspace/core.js';
import { channelVariables } from '../../../workspace/policy/channel-variables.js';
import type { PolicyInput } from '../../../workspace/policy/input.js';
import { type Api, duration, flag, isSet, pageSize, WORKSPACE } from '../api.js';
import { keyWasReused } from '../idempotency.js';
import { noSuchWorkspace } from '../problems.js';
import { WORKSPACE_ID } from '../tenants/admission.js';
import type { WorkspaceRecord } from '../tenants/registry.js';

const id = z.string().regex(WORKSPACE_ID, 'expected 1 to 128 letters, digits, - or _');
const SUMMARY = z.object({ id: z.string(), createdAt: z.string(), expiresAt: z.string().nullable() });
const limit = z.int().optional();
const DESCRIPTION = SUMMARY.extend({
  status: z.enum(['active', 'expired', 'ended']),
  scope: z.enum(['session', 'task']),
  quotas: z
    .object({ prefix: z.string(), bytes: limit, inodes: limit, usedBytes: z.int(), usedInodes: z.int() })
    .array(),
  largeFileBytes: z.int(),
  hasExchange: z.boolean(),
  agent: z.string().nullable(),
  home: z.string().nullable(),
  environment: z.record(z.string(), z.string()).describe("The WORKSPACE_ variables for an agent's sandbox"),
});

const summarize = ({ id, createdAt, expiresAt }: WorkspaceRecord): z.infer<typeof SUMMARY> => ({
  id,
  createdAt: new Date(createdAt).toISOString(),
  expiresAt: isoTime(expiresAt),
});

/** Checks for unsaved work and ends the task in one transaction, so that no write slips in before the removal. */
function shutAgentsOut(core: WorkspaceCore, force: boolean): Promise<void> {
  const { store, gate } = core;
  return core.write(async () => {
    const [waiting] = force ? [] : await unextracted(store);
    if (waiting !== undefined)
      throw new SluiceError(
        'ENOTEMPTY',
        `The workspace has output that was never extracted, such as ${waiting}.`,
        'Extract it, or add ?force to lose it.',
      );
    if (!force && (await store.leases.isBeingWritten()))
      throw new SluiceError(
        'ENOTEMPTY',
        'A run or mount is live, or a file is being written or uploaded to the workspace.',
        'Wait for it, or add ?force to lose it.',
      );
    await gate.accessConfig.change({ hasEnded: true });
  });
}

export function addWorkspaceRoutes(api: Api): void {
  api.route(
    {
      id: 'createWorkspace',
      method: 'post',
      path: '/v1/workspaces',
      summary: 'Make a channel workspace',
      access: 'owner',
      headers: ['Idempotency-Key'],
      body: z.strictObject({
        id,
        ttl: duration.optional(),
        scope: z.enum(['session', 'task']).optional(),
        policy: z.record(z.string(), z.unknown()).optional().describe('As in a policy file'),
        exchange: id.optional().describe('Another workspace, to show at /shared'),
      }),
      status: 201,
      answer: SUMMARY,
    },
    async ({ gateway, principal: { tenant }, body, requestKey, fingerprint }) => {
      const { registry } = gateway;
      const request = requestKey === undefined ? null : `${requestKey} ${fingerprint}`;
      const madeEarlier = async (): Promise<WorkspaceRecord | undefined> => {
        if (requestKey === undefined) return undefined;
        const record = await registry.find(tenant, body.id);
        if (!record?.request?.startsWith(requestKey)) return undefined;
        if (record.request === request) return record;
        throw keyWasReused();
      };
      const make = async (): Promise<WorkspaceRecord> => {
        const exchange = body.exchange === undefined ? null : (await registry.find(tenant, body.exchange))?.key;
        if (exchange === undefined) throw noSuchWorkspace();
        const accessConfig = { ttl: body.ttl, scope: body.scope, policy: body.policy as PolicyInput | undefined };
        return gateway.createWorkspace({ tenant, id: body.id, exchange, request }, accessConfig);
      };
      try {
        return summarize((await madeEarlier()) ?? (await make()));
      } catch (error) {
        const record = errorCode(error) === 'EEXIST' && (await madeEarlier());
        if (record) return summarize(record);
        throw error;
      }
    },
  );

  api.route(
    {
      id: 'listWorkspaces',
      method: 'get',
      path: '/v1/workspaces',
      summary: "List the tenant's workspaces",
      access: 'owner',
      query: z.object({ after: id.or(z.literal('')).default(''), limit: pageSize }),
      answer: z.object({ workspaces: SUMMARY.array(), next: z.string().nullable() }),
    },
    async ({ gateway, principal, query: { after, limit } }) => {
      const found = await gateway.registry.list(principal.tenant, after, limit + 1);
      return { workspaces: found.slice(0, limit).map(summarize), next: found[limit] ? found[limit - 1]?.id : null };
    },
  );

  api.route(
    {
      id: 'getWorkspace',
      method: 'get',
      path: WORKSPACE,
      summary: 'Describe a workspace',
      access: 'agent',
      answer: DESCRIPTION,
    },
    async (call): Promise<z.infer<typeof DESCRIPTION>> => {
      const { record, principal, gateway } = call;
      const { scope, expired, ended, quotas } = await (await call.place()).opened.workspace.status();
      return {
        ...summarize(record),
        status: ended ? 'ended' : expired ? 'expired' : 'active',
        scope,
        quotas,
        largeFileBytes: gateway.settings.largeFileBytes,
        hasExchange: record.exchange !== null,
        agent: principal.agent,
        home: principal.home,
        environment: channelVariables(record.id, quotas, record.expiresAt),
      };
    },
  );

  api.route(
    {
      id: 'deleteWorkspace',
      method: 'delete',
      path: WORKSPACE,
      summary: 'Remove a workspace, with its tokens and blobs',
      access: 'owner',
      query: z.object({ force: flag.describe('Even if it has output that was never extracted') }),
    },
    async (call) => {
      const force = isSet(call.query.force);
      const shut = async (): Promise<void> => shutAgentsOut((await call.place()).opened.core, force);
      // With force, even a workspace that can no longer be opened goes.
      await (force ? shut().catch(() => {}) : shut());
      await call.gateway.removeWorkspace(call.record);
    },
  );
}
