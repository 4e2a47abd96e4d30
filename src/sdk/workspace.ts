import { Filesystem } from '../files/filesystem.js';
import { KvStore } from '../files/kv-store.js';
import type { Mount } from '../fuse/mount.js';
import type { Apply, ApplyOptions, ApplyResult } from '../review/apply.js';
import type { Change } from '../review/change.js';
import { Comparison, type Departure, toChange } from '../review/comparison.js';
import type { FileStat, OmissionReason } from '../review/patch.js';
import type { AuditEvent } from '../store/audit-log.js';
import { invalidArgument } from '../vfs/errors.js';
import { canonicalPath, isWithin } from '../vfs/paths.js';
import { realDirectory, saveBase } from '../workspace/base.js';
import { type EventFilter, readEvents } from '../workspace/events.js';
import { LocalWorkspace, type OpenOptions } from '../workspace/local.js';
import type { MountOptions } from './mounting.js';
import type { RunOptions, RunResult } from './running.js';

/** What an agent gets: everything behind the gate, and no way to the owner's side. */
export interface Agent {
  readonly name: string;
  readonly fs: Filesystem;
  readonly kv: KvStore;
}

export interface Selection {
  /** Only these files and directories, from the workspace's root. */
  readonly paths?: readonly string[] | undefined;
}

export interface PatchOptions extends Selection {
  readonly onOmitted?: ((path: string, reason: OmissionReason) => void) | undefined;
}

const areasOf = ({ paths }: Selection): string[] => paths?.map(canonicalPath) ?? ['/'];

/** A workspace, as its owner sees it. */
export class Workspace {
  readonly id: string;
  /** Its file. */
  readonly path: string;
  /** The project that it overlays, if any. */
  readonly base: string | undefined;
  readonly fs: Filesystem;
  readonly kv: KvStore;
  readonly #local: LocalWorkspace;
  readonly #mounts = new Set<Mount>();

  private constructor(local: LocalWorkspace) {
    this.#local = local;
    this.id = local.id;
    this.path = local.path;
    this.base = local.base;
    const owner = local.core.actor();
    this.fs = new Filesystem(owner);
    this.kv = new KvStore(owner);
  }

  static async open(options: OpenOptions): Promise<Workspace> {
    return new Workspace(await LocalWorkspace.open(options ?? {}));
  }

  /** Points a workspace at the place that its project has moved to. */
  static async rebase(path: string, base: string): Promise<void> {
    const local = await LocalWorkspace.open({ path, create: false });
    try {
      if (!local.layers) local.requireLayers();
      await local.store.transactor.run('write', () => saveBase(local.store, realDirectory(base)));
    } finally {
      await local.close();
    }
  }

  agent(name: string): Agent {
    if (typeof name !== 'string' || name === '')
      throw invalidArgument("An agent's name must be a string, and not empty.");
    const actor = this.#local.core.actor(name);
    return { name, fs: new Filesystem(actor), kv: new KvStore(actor) };
  }

  /** Runs a command in the sandbox, where it sees the project through this workspace. */
  async run(command: readonly string[], options: RunOptions = {}): Promise<RunResult> {
    return (await import('./running.js')).runCommand(this.#local, command, options);
  }

  /**
   * Mounts the workspace, on a temporary directory if none is given. This thread serves it, so it must only use
   * the mount asynchronously, and never as a child's `cwd`.
   */
  async mount(directory?: string, options: MountOptions = {}): Promise<Mount> {
    const mount = await (await import('./mounting.js')).mountListed(this.#local, directory, options);
    this.#mounts.add(mount);
    const forget = (): boolean => this.#mounts.delete(mount);
    mount.closed.then(forget, forget);
    return mount;
  }

  /** What differs from the project, sorted by path. */
  async changes(selection: Selection = {}): Promise<Change[]> {
    return (await this.#differences(selection)).map(toChange);
  }

  /** The changes as a patch that `git apply` takes. */
  async *patch(options: PatchOptions = {}): AsyncIterable<Uint8Array> {
    const { formatPatch } = await import('../review/patch.js');
    yield* formatPatch(await this.#differences(options), options.onOmitted ?? (() => {}));
  }

  async diffStat(selection: Selection = {}): Promise<FileStat[]> {
    return (await import('../review/patch.js')).diffStat(await this.#differences(selection));
  }

  /** Writes the changes to the project, merged with its own. Rejects with `ApplyRefused`, having written nothing. */
  async apply(options: ApplyOptions = {}): Promise<ApplyResult> {
    return (await this.#applier()).run(areasOf(options), options);
  }

  /** Takes back an apply that was interrupted, and resolves to whether there was one. */
  async rollBackApply(): Promise<boolean> {
    return (await this.#applier()).recover();
  }

  /** Drops changes for good, and resolves to them. */
  async discard(selection: Selection = {}): Promise<Change[]> {
    const { discardArea } = await import('../review/settle.js');
    const { store, layers, core } = this.#local;
    const changes = await this.changes(selection);
    await store.transactor.run('write', async () => {
      for (const path of areasOf(selection)) {
        await discardArea(store, layers, path);
        await store.audit.append(core.owner, { op: 'discard', path });
      }
    });
    return changes;
  }

  /** The audit log, oldest first. */
  events(filter: EventFilter = {}): AsyncIterable<AuditEvent> {
    return readEvents(this.#local.store, filter);
  }

  /** Unmounts first. Afterwards the workspace's file is whole by itself, unless others have it open. */
  async close(): Promise<void> {
    try {
      await Promise.all([...this.#mounts].map((mount) => mount.unmount()));
    } finally {
      await this.#local.close();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #differences(selection: Selection): Promise<Departure[]> {
    this.#local.checkProject();
    const areas = areasOf(selection);
    const departures = await new Comparison(this.#local.store, this.#local.layers).departures(areas);
    return departures.filter(({ path, isChange }) => isChange && areas.some((area) => isWithin(path, area)));
  }

  async #applier(): Promise<Apply> {
    const { Apply } = await import('../review/apply.js');
    return new Apply(this.#local.requireLayers(), this.#local.core.owner);
  }
}
