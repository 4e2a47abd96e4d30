import { z } from '@hono/zod-openapi';
import { SluiceError } from '../../../base/errors.js';
import { watch } from '../../../fs/paths/watch.js';
import { type Api, WORKSPACE } from '../api.js';
import type { Call } from '../call.js';
import { EVENT_STREAM, eventStream, lastEventId } from '../event-stream.js';
import type { Gateway } from '../gateway.js';
import { Shares } from '../tenants/shares.js';

const MAX_PER_WORKSPACE = 256;

export function addEventRoutes(api: Api, { settings }: Gateway): void {
  const subscribers = new Map<string, number>();
  // A subscriber keeps its workspace open, so subscribers get only half of the room.
  const watched = new Shares(Math.ceil(settings.maxOpen / 2), 'workspaces with subscribers');
  function countSubscriber(call: Call, key: string): void {
    const [others, { tenant }] = [subscribers.get(key) ?? 0, call.principal];
    if (others >= MAX_PER_WORKSPACE)
      throw new SluiceError('EAGAIN', `The workspace has ${others} subscribers, its limit.`, 'End one, and try again.');
    if (others === 0) {
      watched.check(tenant);
      watched.add(tenant, 1);
    }
    subscribers.set(key, others + 1);
    call.onEnd(() => {
      const left = (subscribers.get(key) as number) - 1;
      if (left > 0) return subscribers.set(key, left);
      subscribers.delete(key);
      return watched.add(tenant, -1);
    });
  }

  api.route(
    {
      id: 'watchWorkspace',
      method: 'get',
      path: `${WORKSPACE}/events`,
      summary: 'Changes at or below a prefix, as server-sent events',
      access: 'agent',
      query: z.object({ prefix: z.string().default('/') }),
      headers: ['Last-Event-ID'],
      answer: EVENT_STREAM,
    },
    async (call) => {
      const resumed = lastEventId(call);
      const { actor, opened, path, mount } = await call.place(call.query.prefix);
      countSubscriber(call, opened.record.key);
      const after = await actor.transact('read', async () => {
        actor.admit();
        return resumed ?? (await actor.store.audit.last()).seq;
      });
      async function* events(signal: AbortSignal): AsyncGenerator<{ seq: number; data: string }> {
        for await (const event of watch(actor, path, { after, signal })) {
          const shown = { ...event, path: mount + event.path, to: event.to && mount + event.to };
          yield { seq: event.seq, data: JSON.stringify(shown) };
        }
      }
      return eventStream(api, call, { after, endsWith: opened.retired.signal, events });
    },
  );
}
