import { rmSync, statSync, writeFileSync } from 'node:fs';

/** A waiter renews its claim at every try, so an older one is a dead process's. */
const CLAIM_LIFE_MS = 200;
const LOOK_EVERY_MS = 2;

/**
 * SQLite's write lock isn't fair: a busy mount would take it again at once, for ever. So a process that finds
 * it taken leaves a marker beside the database, and whoever sees a fresh marker lets that process go first.
 * It is only a courtesy, and failing to leave one does no harm.
 */
export class LockWaitMarker {
  private claimed = false;
  private unclaimedUntil = 0;

  constructor(private readonly marker: string) {}

  get isClaimedByAnother(): boolean {
    if (performance.now() < this.unclaimedUntil) return false;
    const stats = this.claimed ? undefined : statSync(this.marker, { throwIfNoEntry: false });
    if (!stats) this.unclaimedUntil = performance.now() + LOOK_EVERY_MS;
    return stats !== undefined && Math.abs(Date.now() - stats.mtimeMs) < CLAIM_LIFE_MS;
  }

  claim(): void {
    try {
      writeFileSync(this.marker, '');
      this.claimed = true;
    } catch {}
  }

  withdraw(): void {
    if (this.claimed) rmSync(this.marker, { force: true });
    this.claimed = false;
  }
}
