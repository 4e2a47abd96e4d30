import { createParser } from 'eventsource-parser';
import type { FileEvent, WatchOptions } from '../fs/paths/watch.js';
import { readBody } from './download.js';
import { TransientError, type Transport } from './transport.js';

/** Connects at once, so that changes before the first read of the result aren't missed. */
export function watch(transport: Transport, prefix: string, { signal, after }: WatchOptions): AsyncIterable<FileEvent> {
  let lastId = after?.toString();
  const connect = (): Promise<Response> =>
    transport.request('GET', '/events', { query: { prefix }, headers: { 'last-event-id': lastId }, signal });
  const first = connect();
  first.catch(() => {});
  return (async function* () {
    for (let failures = 0, connecting: Promise<Response> | undefined = first; ; failures++, connecting = undefined) {
      try {
        const arrived: FileEvent[] = [];
        const decoder = new TextDecoder();
        const parser = createParser({
          onEvent({ id, data }): void {
            lastId = id ?? lastId;
            const event = JSON.parse(data || '{}') as FileEvent;
            if (event.path !== undefined) arrived.push(event);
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
