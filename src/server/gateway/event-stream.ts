import { Readable } from 'node:stream';
import { errorCode, SluiceError } from '../../base/errors.js';
import { type Api, count } from './api.js';
import type { Call } from './call.js';
import { bodyOf } from './replies.js';

export const EVENT_STREAM = 'text/event-stream';
const HEARTBEAT_MS = 15_000;

interface Subscription {
  readonly after: number;
  /** Besides the node's shutdown. */
  readonly endsWith?: AbortSignal;
  /** `data` is JSON. */
  events(signal: AbortSignal): AsyncIterable<{ seq: number; data: string }>;
}

export function lastEventId(call: Call): number | undefined {
  const { data, error } = count.optional().safeParse(call.header('last-event-id'));
  if (error) throw new SluiceError('EINVAL', 'Last-Event-ID is not the id of an event.', 'Leave it out to start now.');
  return data;
}

/**
 * Server-sent events, for as long as the token is good. The stream ends without saying why: the client reconnects
 * with the last id, and that request reports any error.
 */
export function eventStream(api: Api, call: Call, { after, endsWith, events }: Subscription): Response {
  const { gateway, outgoing } = call;
  const ending = new AbortController();
  const end = (): void => ending.abort();
  const reasons = endsWith ? [gateway.stopping.signal, endsWith] : [gateway.stopping.signal];
  for (const signal of reasons) signal.addEventListener('abort', end);
  if (reasons.some(({ aborted }) => aborted)) end();
  const heartbeat = setInterval(() => {
    api.admission
      .identify(call.header('authorization'))
      .then(() => ending.signal.aborted || outgoing.write(':\n\n'), end);
  }, HEARTBEAT_MS);
  call.onEnd(() => {
    end();
    clearInterval(heartbeat);
    for (const signal of reasons) signal.removeEventListener('abort', end);
  });
  async function* messages(): AsyncGenerator<string> {
    // Gives a client that is cut off before the first event a place to resume from.
    yield `event: ready\nid: ${after}\ndata: {"seq":${after}}\n\n`;
    try {
      for await (const { seq, data } of events(ending.signal)) yield `id: ${seq}\ndata: ${data}\n\n`;
    } catch (error) {
      if (errorCode(error) !== 'EACCES' && !ending.signal.aborted) gateway.observer.failure(error, 'sending events');
    } finally {
      end();
    }
  }
  return new Response(bodyOf(Readable.from(messages(), { objectMode: false }), outgoing, gateway.observer), {
    headers: { 'Content-Type': EVENT_STREAM, 'Cache-Control': 'no-store', 'X-Accel-Buffering': 'no' },
  });
}
