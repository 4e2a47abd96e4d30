import { z } from '@hono/zod-openapi';
import { isoTime } from '../../../base/clock.js';
import { SluiceError } from '../../../base/errors.js';
import { unextracted } from '../../../channel/output.js';
import type { WorkspaceCore } from '../../../workspace/core.js';
import { channelVariables } from '../../../workspace/policy/channel-variables.js';
import { type Api, flag, isSet, pageSize, WORKSPACE } from '../api.js';
import type { WorkspaceRecord } from '../tenants/workspace-record.js';
import {
  createWorkspace,
  ID,
  LABEL_FILTER,
  NEW_WORKSPACE,
  toLabelFilter,
  updateWorkspace,
  WORKSPACE_CHANGE,
} from './workspace-terms.js';

const SUMMARY = z
  .object({
    id: z.string(),
    createdAt: z.string(),
    expiresAt: z.string().nullable(),
    labels: z.record(z.string(), z.string()).describe('Empty for an agent'),
  })
  .openapi('Workspace');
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
}).openapi('WorkspaceDetails');

const summarize = ({ id, createdAt, expiresAt, labels }: WorkspaceRecord): z.infer<typeof SUMMARY> => ({
  id,
  createdAt: new Date(createdAt).toISOString(),
  expiresAt: isoTime(expiresAt),
  labels: JSON.parse(labels),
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
      summary: 'Make a channel workspace, empty or as a fork',
      access: 'owner',
      headers: ['Idempotency-Key'],
      body: NEW_WORKSPACE,
      status: 201,
      answer: SUMMARY,
    },
    async (call) => summarize(await createWorkspace(call)),
  );

  api.route(
    {
      id: 'updateWorkspace',
      method: 'patch',
      path: WORKSPACE,
      summary: "Change a workspace's expiry, policy or labels",
      access: 'owner',
      body: WORKSPACE_CHANGE,
      answer: SUMMARY,
    },
    async (call) => summarize(await updateWorkspace(call)),
  );

  api.route(
    {
      id: 'listWorkspaces',
      method: 'get',
      path: '/v1/workspaces',
      summary: "List the tenant's workspaces",
      access: 'owner',
      query: z.object({
        after: ID.or(z.literal('')).default('').openapi({ type: 'string' }),
        limit: pageSize,
        label: LABEL_FILTER.array().max(8).optional().describe('NAME=VALUE, or NAME for any value. All must hold'),
      }),
      answer: z.object({ workspaces: SUMMARY.array(), next: z.string().nullable() }),
    },
    async ({ gateway, principal, query: { after, limit, label = [] } }) => {
      const found = await gateway.registry.list(principal.tenant, after, limit + 1, label.map(toLabelFilter));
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
        // A platform's labels may name its users or their plans.
        ...summarize(principal.agent === null ? record : { ...record, labels: '{}' }),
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
      query: z.object({ force: flag.describe('Even if it is in use, or has output that was never extracted') }),
    },
    async (call) => {
      const force = isSet(call.query.force);
      const user = !force && (await call.gateway.registry.userOfExchange(call.record.key));
      if (user)
        throw new SluiceError(
          'EBUSY',
          `The workspace is the exchange area of others, such as ${user.id}.`,
          'Delete those first, or add ?force to take it from them.',
        );
      const shut = async (): Promise<void> => shutAgentsOut((await call.place()).opened.core, force);
      // With force, even a workspace that can no longer be opened goes.
      await (force ? shut().catch(() => {}) : shut());
      await call.gateway.removeWorkspace(call.record);
    },
  );
}
