import type { OpenReferences } from './tree/holds.js';

/**
 * How a process uses a workspace. `serve` is a mount or a server, whose agent may stand in any directory and remember
 * any file. `task` is the owner's work that spans transactions, such as an apply. A `direct` run shares with neither.
 */
export type LeaseKind = 'serve' | 'task' | 'direct';

/** A lease is kept as an open reference to a number that no inode has, so it ends when its holder does. */
const NUMBERS: Record<LeaseKind, number> = { serve: 0, task: -1, direct: -2 };

const numberOfRun = (run: string): number => -3 - Number.parseInt(run, 16);

/** Who is using the workspace, and how. */
export class Leases {
  constructor(private readonly holds: OpenReferences) {}

  take(kind: LeaseKind): void {
    this.holds.acquire(NUMBERS[kind], false);
  }

  release(kind: LeaseKind): void {
    this.holds.release(NUMBERS[kind], false);
  }

  /** A run on this machine has a lease of its own, so that its death shows while others go on. */
  takeForRun(run: string): void {
    this.holds.acquire(numberOfRun(run), false);
  }

  releaseForRun(run: string): void {
    this.holds.release(numberOfRun(run), false);
  }

  isHeldForRun(run: string): Promise<boolean> {
    return this.holds.isOpen(numberOfRun(run));
  }

  /** For a user on another machine, whose death shows only in that it stops renewing. */
  takeUntil(kind: LeaseKind, until: number, tag: string): void {
    this.holds.holdUntil(NUMBERS[kind], until, tag);
  }

  releaseEarly(kind: LeaseKind, until: number, tag: string): Promise<void> {
    return this.holds.releaseEarly(NUMBERS[kind], until, tag);
  }

  isHeld(kind: LeaseKind): Promise<boolean> {
    return this.holds.isOpen(NUMBERS[kind]);
  }

  /** By another process, alive or not. */
  isHeldElsewhere(kind: LeaseKind): Promise<boolean> {
    return this.holds.isHeldElsewhere(NUMBERS[kind]);
  }

  /** Whether anybody has a lease, or an open file. */
  async isInUse(): Promise<boolean> {
    return (await this.holds.held()).length > 0;
  }

  /** Whether any file is open for writing, or is being uploaded. */
  async isBeingWritten(): Promise<boolean> {
    for (const ino of await this.holds.held()) if (await this.holds.isOpenForWriting(ino)) return true;
    return false;
  }
}
