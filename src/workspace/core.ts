import type { Actor } from '../files/actor.js';
import { Door, type DoorOptions } from '../gate/door.js';
import { type Backing, Gate, type GateOptions } from '../gate/gate.js';
import type { Terms } from '../gate/terms.js';
import type { Store } from '../store/store.js';
import type { Caller } from '../vfs/vfs.js';

/** A workspace's layers put together, on any runtime. It hands out the doors. */
export class Core {
  readonly gate: Gate;

  constructor(
    readonly store: Store,
    readonly owner: Caller,
    options: GateOptions = {},
    backing: Backing = { vfs: store.tree, reportsAllChanges: true, watch: () => () => {}, forget: () => {} },
  ) {
    this.gate = new Gate(store, backing, owner, options);
  }

  door(options: DoorOptions): Door {
    return new Door(this.gate, options);
  }

  actor(options: DoorOptions = {}): Actor {
    const door = this.door(options);
    const caller = { ...this.owner, agent: options.agent };
    return {
      caller,
      store: this.store,
      admit: () => door.admit(),
      transact: (mode, work) => door.transact(caller, options.agent === undefined ? mode : 'write', work),
    };
  }

  terms(): Promise<Terms> {
    return this.store.transactor.run('read', () => this.gate.terms.refresh());
  }
}
