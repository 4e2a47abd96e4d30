import { closeSync, fdatasync, openSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';

const WHILE_BUSY_MS = 40;
/** Leaves the disk most of the second within which a write is promised to be there. */
const AT_LATEST_MS = 250;

/**
 * Sends the write-ahead log to the disk from another thread while writing goes on. That makes commits as safe as
 * `synchronous = FULL` would, with one wait for many. SQLite keeps no locks on that file, so it is safe to open.
 */
export class LogFlusher {
  private commits = 0;
  private flushedCommits = 0;
  private running: Promise<void> | undefined;
  /** Lasts, since the system reports a lost page only once, and SQLite recovers nothing that comes after such a page. */
  private failure: SluiceError | undefined;
  private dueAt: number | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly log: string) {}

  /** Has the commit flushed soon. */
  afterCommit(): Promise<void> | undefined {
    this.commits++;
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.flushInBackground();
    }, AT_LATEST_MS);
    const time = performance.now();
    this.dueAt ??= time + WHILE_BUSY_MS;
    if (time < this.dueAt) return undefined;
    this.dueAt = undefined;
    // A caller that only awaits us never lets the event loop run the timer, or report that the last flush has ended.
    if (this.running) return nextTurn().then(() => (this.running ? undefined : this.flushInBackground()));
    this.flushInBackground();
    return undefined;
  }

  /** Resolves once every commit so far is on the disk. Those who ask during one flush share the next. */
  async flush(): Promise<void> {
    for (const wanted = this.commits; this.flushedCommits < wanted; await this.running) {
      if (this.failure) throw this.failure;
      this.running ??= this.flushOnce().finally(() => {
        this.running = undefined;
      });
    }
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  /** A disk's failure is reported to each descriptor, so SQLite's own fsync still meets it. */
  private flushInBackground(): void {
    this.flush().catch(() => {});
  }

  private async flushOnce(): Promise<void> {
    const { commits } = this;
    let fd: number;
    try {
      // Windows flushes only what is open for writing.
      fd = openSync(this.log, 'r+');
    } catch (error) {
      if (errorCode(error) !== 'ENOENT') throw notFlushed(error);
      // The log goes only once it has been copied into the file, or with the file.
      this.flushedCommits = commits;
      return;
    }
    try {
      await promisify(fdatasync)(fd).finally(() => closeSync(fd));
      this.flushedCommits = commits;
    } catch (error) {
      this.failure = notFlushed(error);
    }
  }
}

const notFlushed = (error: unknown): SluiceError =>
  new SluiceError(
    errorCode(error) === 'ENOSPC' ? 'ENOSPC' : 'EIO',
    `The latest changes were made, but may not survive a power cut (${errorCode(error) ?? errorMessage(error)}).`,
    'Check the disk and its free space. If this goes on, start Sluice again.',
  );
