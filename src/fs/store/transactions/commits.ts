import type { Driver } from './driver.js';

const POLL_MS = 50;
/** Bounds the harm of a lost notification. */
const NOTIFIED_POLL_MS = 5000;

/** Lets a reader sleep until there may be something new. */
export class Commits {
  count = 0;
  private readonly sleepers = new Set<() => void>();
  private readonly pollMs: number;

  constructor(driver: Driver) {
    driver.onForeignCommit?.(() => this.announce());
    this.pollMs = driver.onForeignCommit ? NOTIFIED_POLL_MS : POLL_MS;
  }

  announce(): void {
    this.count++;
    for (const wake of this.sleepers) wake();
  }

  /** Resolves once `count` has passed `seen`, or it is time to look for other processes' commits. */
  async after(seen: number, signal?: AbortSignal): Promise<void> {
    if (this.count !== seen || signal?.aborted) return;
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.sleepers.delete(wake);
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const timer = setTimeout(wake, this.pollMs);
      this.sleepers.add(wake);
      signal?.addEventListener('abort', wake);
    });
  }
}
