import { errorCode, FsError, SluiceError } from '../base/errors.js';
import { checkAgentLinks } from '../fs/gate/agent-links.js';
import { Behaviour, NO_BASELINE } from '../fs/gate/behaviour.js';
import { directRunBusy } from '../fs/gate/direct-run-guard.js';
import { type Backing, Gate, type GateOptions } from '../fs/gate/gate.js';
import { GatedVolume, type VolumeOptions } from '../fs/gate/gated-volume.js';
import type { Layers } from '../fs/overlay/layers.js';
import { type Actor, DEFAULT_AGENT } from '../fs/paths/actor.js';
import type { AccessConfig } from '../fs/policy/access-config.js';
import type { LeaseKind } from '../fs/store/leases.js';
import type { Store } from '../fs/store/store.js';
import type { SnapshotRow } from '../fs/store/tables.js';
import { MustPrepare } from '../fs/store/transactions/long-work.js';
import type { Caller, Vfs } from '../fs/vfs.js';
import { AsyncContext } from './async-context.js';
import { Batch, MAX_BATCH_MS } from './batch.js';

/**
 * What must hold for a transaction to make sense. It is checked inside that transaction.
 *
 * - `no-direct-run`: such a run's changes are not in the workspace yet, and their import would overwrite any other.
 * - `no-interrupted-apply`: the project then holds half of the changes.
 */
export type Precondition = 'no-direct-run' | 'no-interrupted-apply';

/** For work that compares the workspace with its project, or drops changes. */
export const CONSISTENT: readonly Precondition[] = ['no-direct-run', 'no-interrupted-apply'];

export interface Lease {
  release(): Promise<void>;
}

export interface CoreOptions extends GateOptions {
  /** @internal The project's layers, and the filesystem that joins them with the store. */
  readonly overlay?: { readonly layers: Layers; readonly backing: Backing } | undefined;
}

/**
 * An open workspace, on any runtime. Agents reach its files through a `volume` or an `actor`, and so through the gate.
 * The owner's code uses `store` and `layers`, and only inside `read` or `write`.
 */
export class WorkspaceCore {
  readonly id: string;
  readonly gate: Gate;
  /** @internal Absent without a project. */
  readonly layers: Layers | undefined;
  private readonly call = new AsyncContext<Pick<Caller, 'call' | 'hasGivenUp'>>();
  private readonly batch = new AsyncContext<Batch>();
  /** Those that this process has served. */
  private readonly agents = new Set([DEFAULT_AGENT]);

  constructor(
    readonly store: Store,
    readonly owner: Caller,
    { overlay, ...options }: CoreOptions = {},
  ) {
    const plain = { vfs: store.tree, reportsAllChanges: true, watch: () => () => {}, forget: () => {} };
    this.id = store.id;
    this.layers = overlay?.layers;
    this.gate = new Gate(store, overlay?.backing ?? plain, owner, options, this.layers?.links);
    store.transactor.beforeWaiting = () => {
      if (!this.batch.current?.isRunning) return;
      throw new SluiceError(
        'EINVAL',
        "This call can't be made inside a transaction.",
        'Use only fs, kv and tools there.',
      );
    };
  }

  get isChannel(): boolean {
    return this.gate.accessConfig.current.isChannel;
  }

  read<T>(work: () => Promise<T>, preconditions: readonly Precondition[] = []): Promise<T> {
    return this.store.transactor.run('read', () => this.require(preconditions).then(work));
  }

  write<T>(work: () => Promise<T>, preconditions: readonly Precondition[] = []): Promise<T> {
    return this.store.transactor.run('write', () => this.require(preconditions).then(work));
  }

  /** Like `write`, but it shares a mount's transaction, and may resolve before that commits. */
  writeGrouped<T>(work: () => Promise<T>, preconditions: readonly Precondition[] = []): Promise<T> {
    return this.store.transactor.run('grouped-write', () => this.require(preconditions).then(work));
  }

  /** Commits the shared transaction, which makes it safe from a kill. */
  commit(): Promise<void> {
    return this.store.transactor.commit();
  }

  /** Makes all that was written safe from a power cut. */
  sync(): Promise<void> {
    return this.store.transactor.sync();
  }

  /** Makes what has been committed safe from a power cut. Unlike `sync`, it lets other calls go on meanwhile. */
  async flush(): Promise<void> {
    await this.store.transactor.driver.flush?.();
  }

  /** Grows with each commit that changes something, by this process or one that the database tells of. */
  get commits(): number {
    return this.store.transactor.commits.count;
  }

  /** How many shared transactions could not be committed, although their calls had resolved. */
  get lostCommits(): number {
    return this.store.transactor.lostGroups;
  }

  /** Runs `work` while no transaction is open, and none can begin. */
  betweenTransactions<T>(work: () => Promise<T>): Promise<T> {
    return this.store.transactor.between(work);
  }

  /** Returns free space to the disk. */
  compact(): Promise<void> {
    return this.store.transactor.compact();
  }

  /** Says that the workspace is in use, until the lease is released or this process ends. No direct run begins meanwhile. */
  async lease(kind: Exclude<LeaseKind, 'direct'>, preconditions: readonly Precondition[] = []): Promise<Lease> {
    const { leases } = this.store;
    await this.write(async () => leases.take(kind), ['no-direct-run', ...preconditions]);
    return { release: () => this.writeGrouped(async () => leases.release(kind)) };
  }

  /** For the owner's work that spans transactions. */
  async withLease<T>(work: () => Promise<T>, preconditions?: readonly Precondition[]): Promise<T> {
    const lease = await this.lease('task', preconditions).catch((error) => {
      if (errorCode(error) !== 'ENOSPC') throw error;
      // Work must get out of a workspace whose disk is full. No direct run can begin there either.
      return this.read(async () => undefined, ['no-direct-run', ...(preconditions ?? [])]);
    });
    try {
      return await work();
    } finally {
      // The work's outcome is what counts, and closing the workspace ends the lease in any case.
      await lease
        ?.release()
        .then(() => this.commit())
        .catch(() => {});
    }
  }

  volume(options: VolumeOptions): GatedVolume {
    if (options.agent !== undefined) this.agents.add(options.agent);
    return new GatedVolume(this.gate, options);
  }

  /** With `within`, the owner's calls join that batch even on a runtime that has no async context. */
  actor(options: VolumeOptions = {}, within?: Batch): Actor {
    const { agent } = options;
    const volume = this.volume(options);
    const plain: Caller = {
      ...this.owner,
      agent,
      checkLinks: agent === undefined ? (followed) => checkAgentLinks(this.gate, this.agents, followed) : undefined,
    };
    return {
      agent,
      store: this.store,
      admit: () => volume.admit(),
      mayKnow: (path) => volume.mayKnow(path),
      mayBrowse: (path, names) => volume.mayBrowse(path, names),
      during: (call, work, signal) => this.call.during({ call, hasGivenUp: () => signal?.aborted ?? false }, work),
      transact: (mode, work, details) => {
        const [call, batch] = [this.call.current, within ?? this.batch.current];
        const caller = call || details ? { ...plain, ...call, ...details } : plain;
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
      return this.batch.during(batch, () => {
        const running = (async () => work(this.actor({}, batch)))();
        return batch.run(running).catch((error) => {
          // Its other branches may still be running, and must not go on outside it.
          this.batch.linger(running, MAX_BATCH_MS);
          // The program's function must not run twice.
          throw error instanceof MustPrepare ? new FsError(error.code, 'a mount is copying the file') : error;
        });
      });
    });
  }

  accessConfig(): Promise<AccessConfig> {
    return this.read(() => this.gate.accessConfig.refresh());
  }

  /** Watches an agent for what is unusual for it. */
  behaviourOf(_agent: string): Behaviour {
    return new Behaviour(NO_BASELINE, false);
  }

  /** The workspace as it was at a snapshot, to be read only. It needs no closing. */
  async at(reference: string | number): Promise<WorkspaceCore> {
    return this.asOf(await this.read(() => this.store.snapshots.findWhole(reference)));
  }

  close(): Promise<void> {
    return this.store.close();
  }

  /** Only inside the transaction that depends on them. */
  async require(preconditions: readonly Precondition[]): Promise<void> {
    if (preconditions.includes('no-direct-run') && (await this.gate.accessConfig.refresh()).stored.hasDirectRun)
      throw directRunBusy(this.id);
  }

  protected async asOf(snapshot: SnapshotRow): Promise<WorkspaceCore> {
    return new WorkspaceCore(this.store.at(snapshot), this.owner);
  }
}

/** @internal A workspace that has a project. */
export type ProjectWorkspace = WorkspaceCore & { readonly layers: Layers };
