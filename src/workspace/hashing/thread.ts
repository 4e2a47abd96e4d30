import type { Worker } from 'node:worker_threads';
import type { BackgroundHash } from '../../base/hashing.js';

const SLOTS = 32;
const SLOT_BYTES = 2 ** 20;
const [GIVEN, TAKEN] = [0, 1];
/** A thread that takes nothing for this long has died. */
const PATIENCE_MS = 10_000;

const shared = (bytes: number): SharedArrayBuffer => new SharedArrayBuffer(bytes);

/** SHA-256 on another core, for one file at a time: on a large write it costs as much as half of the storing. */
export class HashThread implements BackgroundHash {
  private static isBusy = false;
  private readonly ring = new Uint8Array(shared(SLOTS * SLOT_BYTES));
  private readonly counts = new Int32Array(shared(8));
  private readonly lengths = new Int32Array(shared(4 * SLOTS));
  private worker: Worker | undefined;
  private given = 0;
  private filled = 0;

  static start(): HashThread | undefined {
    try {
      return HashThread.isBusy ? undefined : new HashThread();
    } catch {
      // The process may not be allowed another thread.
      return undefined;
    }
  }

  private constructor() {
    const { ring, counts, lengths } = this;
    const threads = process.getBuiltinModule('node:worker_threads');
    this.worker = new threads.Worker(new URL('../../../dist/workspace/hashing/worker.js', import.meta.url), {
      workerData: { ring, counts, lengths },
      execArgv: [],
    });
    this.worker.on('error', () => this.abandon()).unref();
    HashThread.isBusy = true;
  }

  update(data: Uint8Array): void {
    for (let rest = data; rest.length > 0 && this.awaitTaken(this.given - SLOTS + 1); ) {
      const count = Math.min(rest.length, SLOT_BYTES - this.filled);
      this.ring.set(rest.subarray(0, count), (this.given % SLOTS) * SLOT_BYTES + this.filled);
      this.filled += count;
      rest = rest.subarray(count);
      if (this.filled === SLOT_BYTES) this.hand();
    }
  }

  digest(): string | undefined {
    if (this.filled > 0) this.hand();
    // An empty slot ends it.
    if (this.awaitTaken(this.given - SLOTS + 1)) this.hand();
    const digest = this.awaitTaken(this.given) ? Buffer.from(this.ring.subarray(0, 32)).toString('hex') : undefined;
    this.abandon();
    return digest;
  }

  abandon(): void {
    if (this.worker) HashThread.isBusy = false;
    void this.worker?.terminate();
    this.worker = undefined;
  }

  private hand(): void {
    this.lengths[this.given % SLOTS] = this.filled;
    this.filled = 0;
    Atomics.store(this.counts, GIVEN, ++this.given);
    Atomics.notify(this.counts, GIVEN);
  }

  private awaitTaken(count: number): boolean {
    for (
      let taken = Atomics.load(this.counts, TAKEN);
      this.worker && taken < count;
      taken = Atomics.load(this.counts, TAKEN)
    ) {
      if (Atomics.wait(this.counts, TAKEN, taken, PATIENCE_MS) === 'timed-out') this.abandon();
    }
    return this.worker !== undefined;
  }
}
