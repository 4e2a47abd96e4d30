import { SluiceError } from '../base/errors.js';
import { type Backing, Gate, type GateOptions } from '../fs/gate/gate.js';
import { GatedVolume, type VolumeOptions } from '../fs/gate/gated-volume.js';
import type { Actor } from '../fs/paths/actor.js';
import type { AccessConfig } from '../fs/policy/access-config.js';
import type { Store } from '../fs/store/store.js';
import type { Caller, Vfs } from '../fs/vfs.js';
import { AsyncContext } from './async-context.js';
import { Batch } from './batch.js';

/** A workspace's layers put together, on any runtime. It hands out the volumes. */
export class Core {
  readonly gate: Gate;
  private readonly call = new AsyncContext<Pick<Caller, 'call' | 'hasGivenUp'>>();
  private readonly batch = new AsyncContext<Batch>();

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

  volume(options: VolumeOptions): GatedVolume {
    return new GatedVolume(this.gate, options);
  }

  /** With `within`, the owner's calls join that batch even where nothing ambient says so. */
  actor(options: VolumeOptions = {}, within?: Batch): Actor {
    const { agent } = options;
    const volume = this.volume(options);
    const plain = { ...this.owner, agent };
    return {
      agent,
      store: this.store,
      admit: () => volume.admit(),
      mayKnow: (path) => volume.mayKnow(path),
      mayBrowse: (path, names) => volume.mayBrowse(path, names),
      during: (call, work, signal) => this.call.during({ call, hasGivenUp: () => signal?.aborted ?? false }, work),
      transact: (mode, work) => {
        const [call, batch] = [this.call.current, within ?? this.batch.current];
        const caller = call === undefined ? plain : { ...plain, ...call };
        const bound = (vfs: Vfs): ReturnType<typeof work> => work(vfs, caller);
        return batch?.isOpen
          ? batch.add(caller, bound)
          : volume.transact(caller, agent === undefined ? mode : 'write', bound);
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
    return this.volume({}).transact(this.owner, 'write', async (vfs) => {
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

  accessConfig(): Promise<AccessConfig> {
    return this.store.transactor.run('read', () => this.gate.accessConfig.refresh());
  }
}
