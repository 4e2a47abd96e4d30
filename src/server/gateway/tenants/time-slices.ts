import { mutex } from '../../../base/mutex.js';
import type { Pacer } from '../../../fs/store/transactions/paced.js';

/** A request needs a few turns of the event loop, and in each it waits this long for every busy tenant. */
const SLICE_MS = 2;

/** Calls back when no promise is left to settle, within this turn of the event loop. */
const afterPromises = (callback: () => void): void => queueMicrotask(() => process.nextTick(callback));

/**
 * One tenant's share of the thread, and of the database's connections. In each turn of the event loop it gets one
 * slice of time, however many of its workspaces are busy.
 */
export class TimeSlices implements Pacer {
  readonly isDatabaseInProcess: boolean;
  /** For work that holds one transaction while it waits for another. Several could take all that there are. */
  readonly nesting = mutex();
  /** Set from the tenant's first work in a turn until that turn ends. */
  private sliceEnd: number | undefined;
  private readonly paused: (() => void)[] = [];
  private transactions = 0;
  private readonly unadmitted: (() => void)[] = [];

  /** `maxTransactions` is for a database server. SQLite has no connections to run out of. */
  constructor(private readonly maxTransactions = Infinity) {
    this.isDatabaseInProcess = maxTransactions === Infinity;
  }

  pause(): Promise<void> | undefined {
    if (performance.now() < (this.sliceEnd ?? this.beginSlice())) return undefined;
    return new Promise((resume) => this.paused.push(resume));
  }

  async admit<T>(transaction: () => Promise<T>): Promise<T> {
    if (this.transactions < this.maxTransactions) this.transactions++;
    else await new Promise<void>((admit) => this.unadmitted.push(admit));
    try {
      await this.pause();
      return await transaction();
    } finally {
      const next = this.unadmitted.shift();
      if (next) next();
      else this.transactions--;
    }
  }

  private beginSlice(): number {
    setImmediate(() => {
      this.sliceEnd = undefined;
      if (this.paused.length === 0) return;
      const end = this.beginSlice();
      // One at a time, since each goes on for as long as the slice lasts.
      const resumeNext = (): void => {
        this.paused.shift()?.();
        if (this.paused.length > 0) afterPromises(() => performance.now() < end && resumeNext());
      };
      resumeNext();
    });
    this.sliceEnd = performance.now() + SLICE_MS;
    return this.sliceEnd;
  }
}
