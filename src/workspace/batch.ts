import { SluiceError } from '../base/errors.js';
import { type Rows, WriteFailure } from '../fs/store/transactions/rows.js';
import type { Caller, Vfs } from '../fs/vfs.js';

/** Everybody else waits meanwhile, and another process gives up after 60 s. */
export const MAX_BATCH_MS = 30_000;

/** The calls of one `transaction()`, run one at a time inside a transaction that is already open. */
export class Batch {
  isOpen = true;
  isRunning = true;
  private last: Promise<unknown> = Promise.resolve();
  private failure: { error: unknown } | undefined;

  constructor(
    private readonly rows: Rows,
    private readonly vfs: Vfs,
  ) {}

  async run<T>(running: Promise<T>): Promise<T> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const tooLong = new Promise<never>((_, reject) => {
      const cure = 'Use only fs, kv and tools inside it, and do slow work before or after.';
      timer = setTimeout(
        () => reject(new SluiceError('ETIMEDOUT', 'A transaction took more than 30 s. Nothing of it was saved.', cure)),
        MAX_BATCH_MS,
      );
    });
    try {
      const result = await Promise.race([running, tooLong]);
      await this.drain();
      if (this.failure) throw this.failure.error;
      this.isOpen = false;
      return result;
    } catch (error) {
      // It stays open and failed, so that what is still running can't go on outside the transaction.
      this.failure ??= { error };
      await this.drain();
      throw error;
    } finally {
      this.isRunning = false;
      clearTimeout(timer);
    }
  }

  add<T>(caller: Caller, work: (vfs: Vfs) => Promise<T>): Promise<T> {
    if (caller.agent !== undefined) {
      // Its reads and refusals would vanish from the log with a rollback.
      return Promise.reject(
        new SluiceError(
          'EINVAL',
          "An agent's call can't be part of a transaction.",
          "Use the owner's fs, kv and tools.",
        ),
      );
    }
    const result = this.last.then(() => this.nest(() => work(this.vfs)));
    this.last = result.catch(() => {});
    return result;
  }

  /** Work that fails half done can't be taken back alone, so it fails the whole batch even if its error is caught. */
  async nest<T>(work: () => Promise<T>): Promise<T> {
    if (this.failure) throw this.failure.error;
    const before = this.rows.changeCount;
    try {
      return await work();
    } catch (error) {
      // Even a read can be what writes the earlier calls' rows out.
      const cause = error instanceof WriteFailure ? error.cause : error;
      if (cause !== error || this.rows.changeCount !== before) this.failure ??= { error: cause };
      throw cause;
    }
  }

  private async drain(): Promise<void> {
    for (let seen: unknown; seen !== this.last; await seen) seen = this.last;
  }
}
