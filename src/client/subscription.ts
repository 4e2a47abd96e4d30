import { createParser } from 'eventsource-parser';
import { readBody } from './download.js';
import { type Query, TransientError, type Transport } from './transport.js';

export interface SubscriptionOptions {
  /** Starts after the event with this `seq`, and otherwise now. */
  readonly after?: number | undefined;
  /** Ends the subscription, without an error. */
  readonly signal?: AbortSignal | undefined;
}

/**
 * The server-sent events at `/events`. After a break it goes on from the last one. It connects at once, so that what
 * happens before the first read of the result isn't missed.
 */
export function subscribe<Event>(
  transport: Transport,
  query: Query,
  { signal, after }: SubscriptionOptions,
): AsyncIterable<Event> {
  let lastId = after?.toString();
  const connect = (): Promise<Response> =>
    transport.request('GET', '/events', { query, headers: { 'last-event-id': lastId }, signal });
  const first = connect();
  first.catch(() => {});
  return (async function* () {
    for (let failures = 0, connecting: Promise<Response> | undefined = first; ; failures++, connecting = undefined) {
      try {
        const arrived: Event[] = [];
        const decoder = new TextDecoder();
        const parser = createParser({
          onEvent({ id, event, data }): void {
            lastId = id ?? lastId;
            if (event !== 'ready' && data !== '') arrived.push(JSON.parse(data));
          },
        });
        for await (const piece of readBody(await (connecting ?? connect()), transport.base)) {
          failures = 0;
          parser.feed(decoder.decode(piece, { stream: true }));
          yield* arrived.splice(0);
        }
        throw new TransientError('The gateway ended the stream of events.');
      } catch (error) {
        await transport.backOff(error, failures, signal).catch((last: unknown) => {
          if (!signal?.aborted) throw last;
        });
        if (signal?.aborted) return;
      }
    }
  })();
}
