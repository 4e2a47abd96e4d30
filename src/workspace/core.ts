import type { Actor } from '../files/actor.js';
import type { WriteDigests } from '../gate/audited.js';
import { type Backing, Door } from '../gate/door.js';
import type { Store } from '../store/store.js';
import type { Caller } from '../vfs/vfs.js';

/** A workspace's layers put together, on any runtime. It hands out the doors. */
export class Core {
  private readonly digests: WriteDigests = new Map();

  constructor(
    readonly store: Store,
    readonly owner: Caller,
    private readonly backing: Backing = {
      vfs: store.tree,
      reportsAllChanges: true,
      watch: () => () => {},
      forget: () => {},
    },
  ) {}

  door(): Door {
    return new Door(this.store, this.backing, this.digests);
  }

  /** Without a name, the owner. */
  actor(agent?: string): Actor {
    const door = this.door();
    return {
      caller: { ...this.owner, agent },
      store: this.store,
      transact: (mode, work) => door.transact(agent === undefined ? mode : 'write', work),
    };
  }
}
