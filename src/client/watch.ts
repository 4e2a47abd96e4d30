import { createParser } from 'eventsource-parser';
import type { FileEvent, WatchOptions } from '../fs/paths/watch.js';
import { unbroken } from './download.js';
import { Interruption, type Transport } from './transport.js';

/** It connects at once, so that what is done before the first read isn't missed. */
export function watch(transport: Transport, prefix: string, { signal, after }: WatchOptions): AsyncIterable<FileEvent> {
  let lastId = after?.toString();
  const connect = (): Promise<Response> =>
    transport.once('GET', '/events', { query: { prefix }, headers: { 'last-event-id': lastId }, signal });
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
        for await (const piece of unbroken(await (connecting ?? connect()), transport.base)) {
          failures = 0;
          parser.feed(decoder.decode(piece, { stream: true }));
          yield* arrived.splice(0);
        }
        throw new Interruption('The gateway ended the stream of events.');
      } catch (error) {
        await transport.recover(error, failures, signal).catch((last: unknown) => {
          if (!signal?.aborted) throw last;
        });
        if (signal?.aborted) return;
      }
    }
  })();
}
