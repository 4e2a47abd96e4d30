import { z } from '@hono/zod-openapi';
import type { AuditEvent } from '../../../fs/store/audit-log.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { toSnapshot } from '../../../workspace/snapshot.js';
import { type Api, count, flag, isSet, pageSize, WORKSPACE } from '../api.js';
import type { Call } from '../call.js';

const access = 'owner';
const headers = ['Idempotency-Key'];
const text = z.string().optional();
const MAX_NAMED = 1000;
export const SNAPSHOT_REFERENCE = z
  .union([z.int(), z.string()])
  .describe("A snapshot's number or name")
  .openapi('SnapshotReference');
const SNAPSHOT = z
  .object({
    id: z.int(),
    name: text,
    kind: z.string(),
    label: text,
    takenAt: z.string(),
    isUsable: z.boolean(),
  })
  .openapi('Snapshot');
const EVENT = z
  .looseObject({
    seq: z.int(),
    time: z.string(),
    op: z.string(),
    path: z.string().nullable(),
    outcome: z.string(),
  })
  .openapi('AuditEvent');
const REQUEST = z
  .looseObject({
    id: z.string(),
    op: z.string(),
    path: z.string(),
    agent: z.string(),
    expiresAt: z.string(),
  })
  .openapi('Approval');

const workspaceOf = async (call: Call): Promise<Workspace> => (await call.place()).opened.workspace;

export function addSnapshotRoutes(api: Api): void {
  const path = `${WORKSPACE}/snapshots`;
  api.route(
    {
      id: 'listSnapshots',
      method: 'get',
      path,
      summary: 'List snapshots, oldest first',
      access,
      answer: z.object({ snapshots: SNAPSHOT.array() }),
    },
    async (call) => ({ snapshots: await (await workspaceOf(call)).snapshots() }),
  );

  api.route(
    {
      id: 'createSnapshot',
      method: 'post',
      path,
      summary: 'Take a snapshot',
      access,
      headers,
      body: z.strictObject({ name: text }),
      status: 201,
      answer: SNAPSHOT,
    },
    async (call) => {
      const place = await call.place();
      const { snapshots } = place.opened.store;
      return call.change(place, 'snapshot', async ({ caller }) =>
        toSnapshot(await snapshots.take(caller, 'manual', call.body)),
      );
    },
  );

  api.route(
    {
      id: 'restoreSnapshot',
      method: 'post',
      path: `${path}/{snapshot}/restore`,
      summary: 'Go back to a snapshot. Answers with the one that is taken first',
      access,
      headers,
      answer: SNAPSHOT,
    },
    async (call) => {
      const place = await call.place();
      const { snapshots } = place.opened.store;
      return call.change(place, 'restore', async ({ caller }) =>
        toSnapshot(await snapshots.restore(caller, await snapshots.findWhole(call.params.snapshot as string))),
      );
    },
  );

  api.route(
    {
      id: 'deleteSnapshot',
      method: 'delete',
      path: `${path}/{snapshot}`,
      summary: 'Remove a snapshot',
      access,
      headers,
    },
    async (call) => {
      const place = await call.place();
      const { snapshots } = place.opened.store;
      await call.change(place, 'snapshot', async () => {
        const unwanted = await snapshots.find(call.params.snapshot as string);
        await snapshots.remove(({ id }) => id === unwanted.id);
      });
    },
  );

  api.route(
    {
      id: 'deleteSnapshots',
      method: 'post',
      path: `${path}/remove`,
      summary: 'Remove several snapshots, or none if one is unknown',
      access,
      headers,
      body: z.strictObject({
        snapshots: SNAPSHOT_REFERENCE.array().max(MAX_NAMED).default([]),
        automatic: z.boolean().default(false).describe('Also all that nobody asked for'),
      }),
      answer: z.object({ snapshots: SNAPSHOT.array() }),
    },
    async (call) => {
      call.makesRoom = true;
      const place = await call.place();
      const { snapshots } = place.opened.store;
      return call.change(place, 'snapshot', async () => {
        const [all, named] = [await snapshots.list(), new Set<number>()];
        for (const reference of call.body.snapshots) named.add((await snapshots.find(reference, all)).id);
        const removed = await snapshots.remove(
          ({ id, kind }) => named.has(id) || (call.body.automatic && kind !== 'manual'),
        );
        return { snapshots: removed.map(toSnapshot) };
      });
    },
  );
}

export function addAuditRoutes(api: Api): void {
  api.route(
    {
      id: 'listAuditEvents',
      method: 'get',
      path: `${WORKSPACE}/audit`,
      summary: 'The audit log, oldest first',
      access,
      query: z.object({
        after: count.default(0),
        limit: pageSize,
        path: text,
        op: text,
        agent: text,
        run: text,
        denied: flag,
        priority: z.enum(['high', 'normal']).optional(),
        since: z.iso.datetime({ offset: true }).optional(),
      }),
      answer: z.object({ events: EVENT.array(), next: z.int().nullable() }),
    },
    async (call) => {
      const { limit, denied, since, ...filter } = call.query;
      const wanted = { ...filter, denied: isSet(denied), since: since === undefined ? undefined : new Date(since) };
      const events: AuditEvent[] = [];
      for await (const event of (await workspaceOf(call)).events(wanted)) {
        if (events.length === limit) return { events, next: events.at(-1)?.seq };
        events.push(event);
      }
      return { events, next: null };
    },
  );

  api.route(
    {
      id: 'verifyAudit',
      method: 'get',
      path: `${WORKSPACE}/audit/verify`,
      summary: "Check the log's hash chain",
      access,
      answer: z.object({
        ok: z.boolean(),
        events: z.int().optional(),
        head: text,
        seq: z.int().optional(),
        reason: text,
      }),
    },
    async (call) => (await workspaceOf(call)).verifyLog(),
  );
}

export function addApprovalRoutes(api: Api): void {
  const path = `${WORKSPACE}/approvals`;
  api.route(
    {
      id: 'listApprovals',
      method: 'get',
      path,
      summary: 'The calls that wait for an answer',
      access,
      answer: z.object({ approvals: REQUEST.array() }),
    },
    async (call) => ({ approvals: await (await workspaceOf(call)).approvals() }),
  );

  api.route(
    {
      id: 'answerApproval',
      method: 'post',
      path: `${path}/{request}`,
      summary: 'Answer a waiting call',
      access,
      body: z.strictObject({
        answer: z.enum(['approve', 'deny']),
        below: text.describe(
          'A directory that holds the path. The answer then covers the same op of that agent on all below it',
        ),
      }),
    },
    async (call) =>
      (await workspaceOf(call))[call.body.answer](call.params.request as string, { below: call.body.below }),
  );
}
