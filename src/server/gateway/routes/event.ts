import { Readable } from 'node:stream';
import { z } from '@hono/zod-openapi';
import { errorCode, SluiceError } from '../../../base/errors.js';
import { watch } from '../../../fs/paths/watch.js';
import { type Api, count, WORKSPACE } from '../api.js';
import type { Call, Place } from '../call.js';
import type { Gateway } from '../gateway.js';
import { bodyOf } from '../replies.js';
import { Shares } from '../tenants/shares.js';

const EVENT_STREAM = 'text/event-stream';
const HEARTBEAT_MS = 15_000;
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
      const { data: resumed, error } = count.optional().safeParse(call.header('last-event-id'));
      if (error)
        throw new SluiceError('EINVAL', 'Last-Event-ID is not the id of an event.', 'Leave it out to start now.');
      const place = await call.place(call.query.prefix);
      const { actor, opened } = place;
      countSubscriber(call, opened.record.key);
      const after = await actor.transact('read', async () => {
        actor.admit();
        return resumed ?? (await actor.store.audit.last()).seq;
      });
      const stream = Readable.from(messages(call, place, after), { objectMode: false });
      return new Response(bodyOf(stream, call.outgoing, call.gateway.observer), {
        headers: { 'Content-Type': EVENT_STREAM, 'Cache-Control': 'no-store', 'X-Accel-Buffering': 'no' },
      });
    },
  );

  /** The stream ends without saying why. The client reconnects with the last id, and that request reports any error. */
  function messages(call: Call, { actor, opened, path, mount }: Place, after: number): AsyncGenerator<string> {
    const ending = new AbortController();
    const end = (): void => ending.abort();
    const reasons = [call.gateway.stopping.signal, opened.retired.signal];
    for (const signal of reasons) signal.addEventListener('abort', end);
    if (reasons.some(({ aborted }) => aborted)) end();
    const heartbeat = setInterval(() => {
      api.admission
        .identify(call.header('authorization'))
        .then(() => ending.signal.aborted || call.outgoing.write(':\n\n'), end);
    }, HEARTBEAT_MS);
    call.onEnd(() => {
      end();
      clearInterval(heartbeat);
      for (const signal of reasons) signal.removeEventListener('abort', end);
    });
    return (async function* () {
      // Gives a client that is cut off before the first change a place to resume from.
      yield `event: ready\nid: ${after}\ndata: {"seq":${after}}\n\n`;
      try {
        for await (const event of watch(actor, path, { after, signal: ending.signal })) {
          const shown = { ...event, path: mount + event.path, to: event.to && mount + event.to };
          yield `id: ${event.seq}\ndata: ${JSON.stringify(shown)}\n\n`;
        }
      } catch (error) {
        if (errorCode(error) !== 'EACCES' && !ending.signal.aborted)
          call.gateway.observer.failure(error, 'sending events');
      } finally {
        end();
      }
    })();
  }
}
