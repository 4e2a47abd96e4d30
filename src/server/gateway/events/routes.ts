import { randomBytes } from 'node:crypto';
import { z } from '@hono/zod-openapi';
import { errorCode, SluiceError } from '../../../base/errors.js';
import { type Api, count } from '../api.js';
import { EVENT_STREAM, eventStream, lastEventId } from '../event-stream.js';
import { keyWasReused } from '../idempotency.js';
import { pause } from '../pause.js';
import { Shares } from '../tenants/shares.js';
import { TENANT_EVENT } from './event-schema.js';
import { EVENT_TYPES } from './event-store.js';
import type { Webhook } from './webhooks.js';

const WEBHOOKS = '/v1/webhooks';
const MAX_STREAMS = 256;
const POLL_MS = 250;
const PAGE_EVENTS = 200;

const TYPES = z.enum(EVENT_TYPES).array().min(1).max(EVENT_TYPES.length);
const WEBHOOK = z
  .object({
    id: z.string(),
    url: z.string(),
    types: TYPES.nullable().describe('Null is all of them'),
    createdAt: z.iso.datetime(),
    disabled: z.boolean().describe('It answered 410. Its events are kept, for a retry'),
    lastError: z.string().nullable().describe('Why the latest attempt failed, if it did'),
  })
  .openapi('Webhook');

const describe = ({ id, url, types, createdAt, disabledAt, lastError }: Webhook): object => ({
  id,
  url,
  types,
  createdAt: new Date(createdAt).toISOString(),
  disabled: disabledAt !== null,
  lastError,
});

function receiverUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  throw new SluiceError(
    'EINVAL',
    'A webhook needs an HTTP URL.',
    'Write it like https://app.example.com/hooks/sluice.',
  );
}

export function addTenantEventRoutes(api: Api): void {
  const streams = new Shares(MAX_STREAMS, "streams of a tenant's events", 'End one, and try again.');
  api.route(
    {
      id: 'watchTenant',
      method: 'get',
      path: '/v1/events',
      summary: "What happens in all of the tenant's workspaces, as server-sent events",
      access: 'owner',
      query: z.object({
        after: count.optional().describe('Starts after this event, and with 0 at the oldest that is kept'),
        type: TYPES.optional(),
      }),
      headers: ['Last-Event-ID'],
      answer: EVENT_STREAM,
    },
    async (call) => {
      const { tenant } = call.principal;
      const { events: store } = call.gateway.registry;
      streams.check(tenant);
      streams.add(tenant, 1);
      call.onEnd(() => streams.add(tenant, -1));
      const after = lastEventId(call) ?? call.query.after ?? (await store.last(tenant));
      async function* events(signal: AbortSignal): AsyncGenerator<{ seq: number; data: string }> {
        for (let cursor = after; !signal.aborted; ) {
          const page = await store.page(tenant, cursor, PAGE_EVENTS);
          // A deleted tenant's name may be another's by now.
          if (page.length > 0) await api.admission.identify(call.header('authorization'));
          for (const { seq, type, body } of page)
            if (call.query.type?.includes(type) ?? true) yield { seq, data: body };
          cursor = page.at(-1)?.seq ?? cursor;
          if (page.length < PAGE_EVENTS) await pause(POLL_MS, signal);
        }
      }
      return eventStream(api, call, { after, events });
    },
  );
}

export function addWebhookRoutes(api: Api): void {
  const access = 'owner';
  api.app.openAPIRegistry.register('TenantEvent', TENANT_EVENT);
  api.route(
    {
      id: 'createWebhook',
      method: 'post',
      path: WEBHOOKS,
      summary: "Have the tenant's events from now on sent to a URL",
      access,
      headers: ['Idempotency-Key'],
      body: z.strictObject({ url: z.string().max(2048), types: TYPES.optional() }),
      status: 201,
      answer: WEBHOOK.extend({ secret: z.string().describe('Signs each delivery. It is not shown again') }),
      delivers: 'TenantEvent',
    },
    async ({ gateway, principal, body, requestKey }) => {
      const url = receiverUrl(body.url);
      // A name that doesn't resolve yet may later, and each delivery checks again.
      await gateway.dispatcher.receivers.resolve(principal.tenant, url).catch((error) => {
        if (errorCode(error) === 'EACCES') throw error;
      });
      const id = `wh_${requestKey?.slice(0, 24) ?? randomBytes(12).toString('hex')}`;
      const types = body.types ?? null;
      const made = await gateway.registry.webhooks.create(principal, { id, url: url.href, types });
      if (made.url !== url.href || String(made.types) !== String(types)) throw keyWasReused();
      return { ...describe(made), secret: made.secret };
    },
  );

  api.route(
    {
      id: 'listWebhooks',
      method: 'get',
      path: WEBHOOKS,
      summary: 'List the webhooks, and how many events each has yet to take',
      access,
      answer: z.object({ webhooks: WEBHOOK.extend({ pending: z.int() }).array() }),
    },
    async ({ gateway, principal }) => {
      const all = await gateway.registry.webhooks.list(principal.tenant);
      return { webhooks: all.map((webhook) => ({ ...describe(webhook), pending: webhook.pending })) };
    },
  );

  api.route(
    { id: 'deleteWebhook', method: 'delete', path: `${WEBHOOKS}/{webhook}`, summary: 'Remove a webhook', access },
    ({ gateway, principal, params }) => gateway.registry.webhooks.delete(principal.tenant, params.webhook as string),
  );

  api.route(
    {
      id: 'retryWebhook',
      method: 'post',
      path: `${WEBHOOKS}/{webhook}/retry`,
      summary: 'Enable a webhook, and send it now what it has yet to take',
      access,
    },
    ({ gateway, principal, params }) => gateway.registry.webhooks.retry(principal.tenant, params.webhook as string),
  );
}
