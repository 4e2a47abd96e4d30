import type { Actor } from '../files/actor.js';
import { Door, type DoorOptions } from '../gate/door.js';
import { type Backing, Gate, type GateOptions } from '../gate/gate.js';
import type { Terms } from '../gate/terms.js';
import type { Store } from '../store/store.js';
import { SluiceError } from '../vfs/errors.js';
import type { Caller, Vfs } from '../vfs/vfs.js';
import { Ambient } from './ambient.js';
import { Batch } from './batch.js';

/** A workspace's layers put together, on any runtime. It hands out the doors. */
export class Core {
  readonly gate: Gate;
  private readonly call = new Ambient<Pick<Caller, 'call' | 'hasGivenUp'>>();
  private readonly batch = new Ambient<Batch>();

  constructor(
    readonly store: Store,
    readonly owner: Caller,
    options: GateOptions = {},
    backing: Backing = { vfs: store.tree, reportsAllChanges: true, watch: () => () => {}, forget: () => {} },
  ) {
    this.gate = new Gate(store, backing, owner, options);
    store.transactor.beforeWaiting = () => {
      if (!this.batch.current?.isRunning) return;
      throw new SluiceError(
        'EINVAL',
        "This call can't be made inside a transaction.",
        'Use only fs, kv and tools there.',
      );
    };
  }

  door(options: DoorOptions): Door {
    return new Door(this.gate, options);
  }

  /** With `within`, the owner's calls join that batch even where nothing ambient says so. */
  actor(options: DoorOptions = {}, within?: Batch): Actor {
    const { agent } = options;
    const door = this.door(options);
    const plain = { ...this.owner, agent };
    return {
      agent,
      store: this.store,
      admit: () => door.admit(),
      mayKnow: (path) => door.mayKnow(path),
      mayBrowse: (path, names) => door.mayBrowse(path, names),
      during: (call, work, signal) => this.call.during({ call, hasGivenUp: () => signal?.aborted ?? false }, work),
      transact: (mode, work) => {
        const [call, batch] = [this.call.current, within ?? this.batch.current];
        const caller = call === undefined ? plain : { ...plain, ...call };
        const bound = (vfs: Vfs): ReturnType<typeof work> => work(vfs, caller);
        return batch?.isOpen
          ? batch.add(caller, bound)
          : door.transact(caller, agent === undefined ? mode : 'write', bound);
      },
    };
  }

  /** For a store that can only be read, where holding a file open changes nothing. */
  reader(): Actor {
    const actor = this.actor();
    return { ...actor, transact: (_mode, work) => actor.transact('read', work) };
  }

  /** All of the owner's calls in `work` take effect together, or none does. */
  transaction<T>(work: (actor: Actor) => T | Promise<T>): Promise<T> {
    const outer = this.batch.current;
    if (outer?.isOpen) return outer.nest(async () => work(this.actor({}, outer)));
    return this.door({}).transact(this.owner, 'write', async (vfs) => {
      const batch = new Batch(this.store.rows, vfs);
      const guarded = async (): Promise<T> => work(this.actor({}, batch));
      return this.batch.during(batch, () =>
        batch.run(guarded).catch((error) => {
          // Its other branches may still be running, and must not go on outside it.
          this.batch.persist();
          throw error;
        }),
      );
    });
  }

  terms(): Promise<Terms> {
    return this.store.transactor.run('read', () => this.gate.terms.refresh());
  }
}
