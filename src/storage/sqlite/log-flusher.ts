import { close, fdatasync, openSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';

const EVERY_MS = 40;

/**
 * Sends the write-ahead log to the disk from another thread while writing goes on, so that a checkpoint or an fsync
 * finds little left to wait for. It promises nothing. SQLite keeps no locks on that file, so it is safe to open.
 */
export class LogFlusher {
  private dueAt: number | undefined;
  private isFlushing = false;

  constructor(private readonly log: string) {}

  afterCommit(): Promise<void> | undefined {
    const time = performance.now();
    this.dueAt ??= time + EVERY_MS;
    if (time < this.dueAt) return undefined;
    this.dueAt = undefined;
    return this.flush();
  }

  private async flush(): Promise<void> {
    // A caller that only awaits us never lets the event loop report that the last flush has ended.
    if (this.isFlushing) await nextTurn();
    if (this.isFlushing) return;
    try {
      const fd = openSync(this.log, 'r');
      this.isFlushing = true;
      // A failure is reported to each descriptor, so SQLite's own fsync still meets it.
      fdatasync(fd, () => {
        this.isFlushing = false;
        close(fd, () => {});
      });
    } catch {}
  }
}
