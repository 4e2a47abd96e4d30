// What the OpenAPI document says of the events that relay.ts makes.
import { z } from '@hono/zod-openapi';
import { EVENT_TYPES } from './event-store.js';

const EVENT_TYPE = z.enum(EVENT_TYPES).openapi('EventType');

const text = (description: string) => z.string().optional().describe(description);
const integer = (description: string) => z.int().optional().describe(description);

/** One object for all types, since typed languages make a union clumsy. */
const DATA = z
  .object({
    workspace: z.string(),
    path: text('The file that it concerns').nullable(),
    agent: text('Who caused it. Null is the owner').nullable(),
    request: text('approval.*: the id to answer'),
    op: text('approval.*: what the agent asked to do'),
    expiresAt: text('approval.requested: when it counts as denied'),
    answer: text('approval.answered: approve or deny'),
    reason: text('approval.requested, anomaly.detected'),
    kind: text('anomaly.detected'),
    prefix: text("quota.warning: the quota's directory"),
    resource: text('quota.warning: what is running out'),
    limit: integer('quota.warning'),
    size: integer('output.finished'),
    etag: text('output.finished'),
    run: text('run.ended'),
    exitCode: integer('run.ended'),
  })
  .openapi('TenantEventData');

export const TENANT_EVENT = z
  .object({ id: z.string(), seq: z.int(), type: EVENT_TYPE, timestamp: z.iso.datetime(), data: DATA })
  .describe('The body of a webhook, and the data of each event of /v1/events after `ready`');
