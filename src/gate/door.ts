import type { Store } from '../store/store.js';
import type { Ino, Invalidation, TransactionMode, Vfs, Volume } from '../vfs/vfs.js';
import { Audited, type WriteDigests } from './audited.js';

/** What lies behind the gate: the stored tree, or an overlay on it. */
export interface Backing {
  readonly vfs: Vfs;
  readonly reportsAllChanges: boolean;
  /** Reports changes that no transaction made. */
  watch(listener: (change: Invalidation) => void): () => void;
  forget(ino: Ino): void;
}

/** One way into a workspace. Each mount has its own, so that it hears of everyone's changes but its own. */
export class Door implements Volume {
  private readonly vfs: Vfs;

  constructor(
    private readonly store: Store,
    private readonly backing: Backing,
    digests: WriteDigests,
  ) {
    this.vfs = new Audited(backing.vfs, store, digests);
  }

  get reportsAllChanges(): boolean {
    return this.backing.reportsAllChanges;
  }

  transact<T>(mode: TransactionMode, work: (vfs: Vfs) => Promise<T>): Promise<T> {
    return this.store.transactor.run(mode, () => work(this.vfs), this);
  }

  sync(): Promise<void> {
    return this.store.transactor.sync();
  }

  watch(listener: (change: Invalidation) => void): () => void {
    const stops = [this.backing.watch(listener), this.store.transactor.watch(listener, this)];
    return () => {
      for (const stop of stops) stop();
    };
  }

  forget(ino: Ino): void {
    this.backing.forget(ino);
  }
}
