// Storing many small files keeps one core busy. Another meanwhile makes the system calls for the files that come next.
import { Worker } from 'node:worker_threads';

/** A file to read whole. */
export interface Wanted {
  /** Spelled as `names.ts` describes. A link in the last place is not followed. */
  readonly path: string;
  readonly size: number;
  /** If given, the file must still be this very version, and no process may have it open for writing. */
  readonly version?: { readonly ino: bigint; readonly ctimeNs: bigint };
  /** The file must have no user xattrs, which spares the caller a look for them. Only on Linux. */
  readonly withoutXattrs?: boolean;
}

export interface Answer {
  /** The files' bytes, one after another. */
  readonly bytes: ArrayBuffer;
  readonly isRead: readonly boolean[];
}

/**
 * Yields each batch with the contents of its files, and reads the next batch while the caller works on this one.
 *
 * Only plain cases are read. The caller reads the rest itself, and so meets their errors: a file that is not as wanted
 * or changes meanwhile, the first batch, which would wait for the thread to start, and all if the thread fails.
 */
export async function* readingAhead<Item>(
  batches: Iterable<readonly Item[]>,
  wantedOf: (item: Item) => Wanted | undefined,
): AsyncGenerator<[batch: readonly Item[], contents: ReadonlyMap<Item, Buffer>]> {
  const thread = new ReadingThread();
  let current: { batch: readonly Item[]; reading?: Promise<Map<Item, Buffer>> } | undefined;
  try {
    for (const batch of batches) {
      const previous = current;
      current = previous ? { batch, reading: readBatch(thread, batch, wantedOf) } : { batch };
      if (previous) yield [previous.batch, (await previous.reading) ?? new Map()];
    }
    if (current) yield [current.batch, (await current.reading) ?? new Map()];
  } finally {
    thread.close();
  }
}

/** Cuts items into batches of at most so many items and bytes. An item that is larger than that comes alone. */
export function* inBatches<Item extends { readonly size: number }>(
  items: Iterable<Item>,
  limit: { readonly items: number; readonly bytes: number },
): Generator<Item[]> {
  let batch: Item[] = [];
  let bytes = 0;
  for (const item of items) {
    if (batch.length === limit.items || (batch.length > 0 && bytes + item.size > limit.bytes)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += item.size;
  }
  if (batch.length > 0) yield batch;
}

async function readBatch<Item>(
  thread: ReadingThread,
  batch: readonly Item[],
  wantedOf: (item: Item) => Wanted | undefined,
): Promise<Map<Item, Buffer>> {
  const files = new Map<Item, Wanted>();
  for (const item of batch) {
    const wanted = wantedOf(item);
    if (wanted) files.set(item, wanted);
  }
  const answer = files.size > 0 ? await thread.read([...files.values()]) : undefined;
  const contents = new Map<Item, Buffer>();
  let [index, offset] = [0, 0];
  for (const [item, { size }] of files) {
    if (answer?.isRead[index++]) contents.set(item, Buffer.from(answer.bytes, offset, size));
    offset += size;
  }
  return contents;
}

/** Starts at the first request, and answers in order. */
class ReadingThread {
  private worker: Worker | undefined;
  private hasEnded = false;
  private readonly waiting: ((answer: Answer | undefined) => void)[] = [];

  read(files: readonly Wanted[]): Promise<Answer | undefined> {
    if (this.hasEnded) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      this.waiting.push(resolve);
      try {
        this.worker ??= this.start();
        this.worker.postMessage(files);
      } catch {
        this.close();
      }
    });
  }

  /** The thread is asked to end, since terminating it in the middle of a native call can abort the process. */
  close(): void {
    if (!this.hasEnded) this.worker?.postMessage(null);
    this.hasEnded = true;
    for (const resolve of this.waiting.splice(0)) resolve(undefined);
  }

  private start(): Worker {
    return new Worker(new URL('./read-ahead-thread.js', import.meta.url), { execArgv: [] })
      .on('message', (answer: Answer) => this.waiting.shift()?.(answer))
      .on('error', () => this.close())
      .on('exit', () => this.close());
  }
}
