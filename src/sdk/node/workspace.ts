import { resolve } from 'node:path';
import { canonicalPath } from '../../base/paths.js';
import { type ExtractOptions, type ExtractResult, extract } from '../../channel/extract.js';
import { type Injected, type InjectOptions, inject } from '../../channel/inject.js';
import { localChannel } from '../../channel/local.js';
import { unextracted } from '../../channel/output.js';
import type { Actor } from '../../fs/paths/actor.js';
import type { SnapshotRow } from '../../fs/store/tables.js';
import type { Mount } from '../../mount/fuse/mount.js';
import type { NfsOptions, NfsServer } from '../../mount/nfs/serve.js';
import type { MountOptions } from '../../mount/options.js';
import { findWorkTree } from '../../platform/git.js';
import { realPathOfFuture } from '../../platform/real-path.js';
import { Apply, type ApplyOptions, type ApplyResult, type UndoApplyOptions } from '../../review/apply/apply.js';
import { findIgnored, withOutsideGit } from '../../review/apply/choice.js';
import { type FileConflict, findConflict } from '../../review/apply/conflict.js';
import { dropOrphanedRecord, prunableSnapshots } from '../../review/apply/record.js';
import { Areas } from '../../review/areas.js';
import { differencesBetween } from '../../review/diff/between.js';
import { type Change, type Difference, toChange } from '../../review/diff/change.js';
import { Comparison, type DiffEntry } from '../../review/diff/comparison.js';
import { type Hunk, hunksOf } from '../../review/diff/hunks.js';
import { diffStat, type FileStat, formatPatch, type OmissionReason } from '../../review/diff/patch.js';
import { Discard, type DiscardPlan } from '../../review/discard.js';
import { keepApplied } from '../../review/keep-applied.js';
import { fileStamps } from '../../review/stamps.js';
import { Update, type UpdateOptions, type UpdateResult } from '../../review/update/update.js';
import type { Visibility } from '../../run/explain.js';
import type { RunOptions, RunResult } from '../../run/options.js';
import type { TrustOptions, TrustResult } from '../../run/settings/trust.js';
import { realDirectory, saveBase } from '../../workspace/base.js';
import { CONSISTENT } from '../../workspace/core.js';
import { eraseIfDue } from '../../workspace/erasure.js';
import { pruneLog } from '../../workspace/events.js';
import { type ForkOptions, fork } from '../../workspace/fork.js';
import type { KeyOptions } from '../../workspace/key.js';
import { LocalWorkspace, type OpenOptions } from '../../workspace/local.js';
import { type MigrateOptions, type Migration, migrate } from '../../workspace/migrate.js';
import type { SnapshotReference } from '../../workspace/snapshot.js';
import { type SqlResult, select } from '../../workspace/sql.js';
import type { WorkspaceStatus } from '../../workspace/status.js';
import { damagedInodes } from '../../workspace/stored-files.js';
import { seqBeforeRun } from '../../workspace/summary/one-run.js';
import type { LogSummary, SummaryFilter } from '../../workspace/summary/summary.js';
import { type Agent, PortableWorkspace } from '../portable.js';
import { Export, type ExportOptions, type ExportResult, nameOf } from './export.js';
import { type ExportSource, FilesystemSource } from './export-source.js';
import { openRecovered } from './opening.js';

export type { Agent };

export interface Selection {
  /** Only these files and directories, from the workspace's root. */
  readonly paths?: readonly string[] | undefined;
}

export interface Comparing extends Selection {
  /** A snapshot for the old side, in place of the project. */
  readonly from?: SnapshotReference | undefined;
  /** A snapshot for the new side, in place of the workspace as it is. */
  readonly to?: SnapshotReference | undefined;
  /** Also what git ignores. Otherwise only a path that names an ignored file or tree shows it. */
  readonly ignored?: boolean | undefined;
}

export interface DiscardOptions extends Selection {
  /** The `digest` from `planDiscard` with the same paths. If the changes differ by now, nothing is dropped. */
  readonly digest?: string | undefined;
}

export interface Review {
  readonly changes: Change[];
  /** The changes that are left out of `changes`, because git ignores them. */
  readonly ignored: Change[];
}

export interface PatchOptions extends Comparing {
  readonly onOmitted?: ((path: string, reason: OmissionReason) => void) | undefined;
}

const areasOf = ({ paths }: Selection): string[] => paths?.map(canonicalPath) ?? ['/'];

/** A workspace, as its owner sees it. */
export class Workspace extends PortableWorkspace {
  /** Its file. */
  readonly path: string;
  /** The project that it overlays, if any. */
  readonly base: string | undefined;
  readonly #local: LocalWorkspace;
  readonly #mounts = new Set<Mount>();

  private constructor(local: LocalWorkspace) {
    super(local);
    this.#local = local;
    this.path = local.path;
    this.base = local.base;
  }

  static async open(options: OpenOptions): Promise<Workspace> {
    return new Workspace(await openRecovered(options ?? {}));
  }

  /** How the project shows: `live`, `pinned` until the next update, or `frozen` for good. Nothing without a project. */
  get view(): 'live' | 'pinned' | 'frozen' | undefined {
    return this.#local.layers?.project.kind;
  }

  /** The files that were too large to pin. Each can be read only until it changes in the project. */
  get unpinned(): string[] {
    return this.#local.layers?.pins?.current?.unstored ?? [];
  }

  /** Points a workspace at the place that its project has moved to. */
  static async rebase(path: string, base: string, options: KeyOptions = {}): Promise<void> {
    const local = await LocalWorkspace.open({ ...options, path, create: false });
    try {
      if (!local.layers) local.withProject();
      await local.write(() => saveBase(local.store, realDirectory(base)));
    } finally {
      await local.close();
    }
  }

  /** Brings a file of an older AgentFS up to date, and keeps a backup beside it. */
  static async migrate(path: string, options: MigrateOptions = {}): Promise<Migration> {
    return migrate(resolve(path), options);
  }

  /** Lets a project's `sluice.json`, as it is now, widen the sandbox of that project's runs. */
  static async trust(project: string, options: TrustOptions = {}): Promise<TrustResult> {
    return (await import('../../run/settings/trust.js')).trust(realDirectory(project), options);
  }

  /** Takes that back, and resolves to whether there was any trust. */
  static async revokeTrust(project: string): Promise<boolean> {
    return (await import('../../run/settings/trust-records.js')).dropTrust(realPathOfFuture(resolve(project)));
  }

  override async summarizeLog(filter: SummaryFilter = {}): Promise<LogSummary> {
    const start = filter.run === undefined ? 0 : await seqBeforeRun(this, filter.run);
    return super.summarizeLog({ ...filter, after: Math.max(start, filter.after ?? 0) });
  }

  /** One SELECT, on the tables or on the views `files` and `events`. */
  async sql(query: string, ...parameters: (string | number | null)[]): Promise<SqlResult> {
    return select(this.#local, query, parameters);
  }

  /** Runs a command in the sandbox, where it sees the project through this workspace. */
  async run(command: readonly string[], options: RunOptions = {}): Promise<RunResult> {
    return (await import('../../run/local-target.js')).runLocal(this.#local, command, options);
  }

  /** The command that takes up the conversation of the coding agent that ran last, unless `agent` names another. */
  async resumingCommand(options: Pick<RunOptions, 'agent'> = {}): Promise<string[] | undefined> {
    return (await import('../../run/agents/resume.js')).resumingCommand(this.#local, options.agent);
  }

  /** Whether a run with these options would see each of these paths, variables and hosts, and why. */
  async visibility(subjects: readonly string[], options: RunOptions = {}): Promise<Visibility[]> {
    const [local, { root }] = [this.#local, this.#local.withProject().layers.project];
    const settled = await (await import('../../run/settings/with-settings.js')).withSettings(local, options);
    return (await import('../../run/explain.js')).explainVisibility(subjects, root, local.privatePaths(), settled);
  }

  /**
   * Mounts the workspace, on a temporary directory if none is given. This thread serves it, so it must only use
   * the mount asynchronously, and never as a child's `cwd`. Before Linux 5.16, close its files before a spawn.
   */
  async mount(directory?: string, options: MountOptions = {}): Promise<Mount> {
    const mount = await (await import('../../mount/mounting.js')).mountListed(this.#local, directory, options);
    this.#mounts.add(mount);
    const forget = (): boolean => this.#mounts.delete(mount);
    mount.closed.then(forget, forget);
    return mount;
  }

  /** @internal Close the server before the workspace. */
  async serveNfs(options: NfsOptions): Promise<NfsServer> {
    await this.#local.prepareForAgents();
    return (await import('../../mount/nfs/serve.js')).serveNfs(this.#local, options);
  }

  /** @internal For a server: readies the workspace for agents, and counts as a use of it until it is closed. */
  async leaseForServer(): Promise<void> {
    await this.#local.prepareForAgents();
    await this.#local.lease('serve');
  }

  /** What differs from the project, sorted by path. */
  async changes(selection: Comparing = {}): Promise<Change[]> {
    return (await this.differences(selection)).map(toChange);
  }

  /** Like `changes`, with those that it leaves out. */
  async review(selection: Comparing = {}): Promise<Review> {
    const { shown, ignored } = await this.#compare(selection);
    return { changes: shown.map(toChange), ignored: ignored.map(toChange) };
  }

  /** Merges the project's newer state in, also during a run. Rejects with `UpdateRefused`, having changed nothing. */
  async update(options: UpdateOptions = {}): Promise<UpdateResult> {
    return new Update(this.#local.withProject()).run(options);
  }

  /** @internal Both sides of each change. */
  async differences(selection: Comparing): Promise<Difference[]> {
    return (await this.#compare(selection)).shown;
  }

  /** @internal Both sides of the change at one path, if there is one. */
  async difference(path: string): Promise<Difference | undefined> {
    const wanted = canonicalPath(path);
    return (await this.differences({ paths: [wanted], ignored: true })).find((found) => found.path === wanted);
  }

  /** @internal By path, something that differs whenever the stored file does. */
  stamps(paths?: readonly string[]): Promise<Map<string, string>> {
    return fileStamps(this.#local, paths);
  }

  /** @internal Differs whenever the changes may. The log alone won't do: a write is logged only when its file is closed. */
  async version(): Promise<string> {
    const { rows } = await this.sql(
      `SELECT (SELECT hash FROM sluice_audit ORDER BY seq DESC LIMIT 1), total(size), total(ctime), total(ctime_nsec)
       FROM fs_inode`,
    );
    return rows.join();
  }

  /** @internal What the person has done to a file that stops the workspace's change to it, if anything. */
  async conflict(path: string): Promise<FileConflict | undefined> {
    return this.#local.layers && findConflict(this.#local.withProject(), canonicalPath(path));
  }

  /** The changes as a patch that `git apply` takes. */
  async *patch(options: PatchOptions = {}): AsyncIterable<Uint8Array> {
    const workTree = this.base === undefined ? undefined : await findWorkTree(this.base);
    yield* formatPatch(await this.differences(options), options.onOmitted ?? (() => {}), workTree);
  }

  async diffStat(selection: Comparing = {}): Promise<FileStat[]> {
    return diffStat(await this.differences(selection));
  }

  /** Writes the changes to the project, merged with its own. Rejects with `ApplyRefused`, having written nothing. */
  async apply(options: ApplyOptions = {}): Promise<ApplyResult> {
    return this.#applier().run(areasOf(options), options);
  }

  /** The hunks of an edited text file, for `apply({ hunks })`. Any other change has none. */
  async hunks(path: string): Promise<Hunk[]> {
    const difference = await this.difference(path);
    return difference ? hunksOf(difference) : [];
  }

  /**
   * Takes the last apply back, and its changes are in the workspace again. Resolves to what it had done to the
   * project. Rejects, having written nothing, if that would overwrite newer edits.
   */
  async undoApply(options: UndoApplyOptions = {}): Promise<Change[]> {
    return this.#applier().undo(options);
  }

  /** Takes back an apply that was interrupted, and resolves to whether there was one. */
  async rollBackApply(): Promise<boolean> {
    return this.#applier().recover();
  }

  /** What `discard` would drop. */
  async planDiscard(selection: Selection = {}): Promise<DiscardPlan> {
    return new Discard(this.#local).plan(areasOf(selection));
  }

  /** Drops changes for good, ignored ones too, and resolves to them. */
  async discard(options: DiscardOptions = {}): Promise<Change[]> {
    return new Discard(this.#local).run(areasOf(options), options.digest);
  }

  /** An independent copy, now or as of a snapshot. With an `id`, its file goes beside this one's. The caller closes it. */
  async fork(options: ForkOptions): Promise<Workspace> {
    const path = await fork(this.#local, options ?? {});
    return Workspace.open({ ...this.#local.file.encryption, path, create: false });
  }

  /** All that the workspace shows, as a new directory, a `.tar`, `.tar.gz` or `.tgz`, or a tar on a stream. */
  async export(destination: string | NodeJS.WritableStream, options: ExportOptions = {}): Promise<ExportResult> {
    const { at, signal } = options;
    const result = await this.#local.withLease(
      async () => new Export(await this.exportSource(options), signal).to(destination),
      CONSISTENT,
    );
    await this.logExport(nameOf(destination), at);
    return result;
  }

  /** @internal */
  async exportSource({ at, partial, signal }: ExportOptions): Promise<ExportSource> {
    const { fs } = at === undefined ? this : await this.at(at);
    const damaged = partial
      ? new Set<number>()
      : await damagedInodes(at === undefined ? this.#local : await this.#local.at(at));
    return new FilesystemSource(fs, damaged, signal);
  }

  /** @internal */
  logExport(destination: string, snapshot: SnapshotReference | undefined): Promise<void> {
    const detail = { destination, snapshot };
    return this.write(async ({ audit }, owner) => audit.append(owner, { op: 'export', path: '/', detail }));
  }

  /** Copies host files and directories into a channel's `input/`, also during a run. */
  async inject(sources: readonly string[], options: InjectOptions = {}): Promise<Injected[]> {
    this.#local.requireChannel();
    await this.#local.prepareForAgents();
    return inject(localChannel(this.#local), sources, options);
  }

  /** Hands a channel's finished output over. If it delivers all there is, and no run is live, the task ends. */
  async extract(directory: string, options: ExtractOptions = {}): Promise<ExtractResult> {
    this.#local.requireChannel();
    return extract(localChannel(this.#local), directory, options);
  }

  /** What is in a channel's `output/` and has not been extracted as it is now. */
  async unextracted(): Promise<string[]> {
    const { store, isChannel } = this.#local;
    return isChannel ? this.#local.read(() => unextracted(store)) : [];
  }

  override async status(): Promise<WorkspaceStatus & { readonly hasInterruptedApply: boolean }> {
    return { ...(await super.status()), hasInterruptedApply: this.#local.hasInterruptedApply };
  }

  /** Applies the policy's retention to the log and, unless the workspace is in use, returns free space to the disk. */
  async compact(): Promise<{ prunedEvents: number }> {
    const prunedEvents = await pruneLog(this.#local);
    await this.write(async () => this.#local.layers?.pins?.sweep());
    await eraseIfDue(this.#local);
    if (!(await this.status()).inUse) await this.#local.compact();
    return { prunedEvents };
  }

  /** Unmounts first. Afterwards the workspace's file is whole by itself, unless others have it open. */
  override async close(): Promise<void> {
    try {
      await Promise.all([...this.#mounts].map((mount) => mount.unmount()));
    } finally {
      await super.close();
    }
  }

  /** @internal */
  protected override newAgent(name: string, actor: Actor): Agent {
    return { ...super.newAgent(name, actor), differences: (path) => this.#differencesFor(actor, canonicalPath(path)) };
  }

  /** @internal */
  protected override async afterRestore(target: SnapshotRow, before: SnapshotRow): Promise<void> {
    if (this.#local.layers) await keepApplied(this.#local.withProject(), target, before);
  }

  /** @internal */
  protected override async prunableSnapshots(): Promise<SnapshotRow[]> {
    return prunableSnapshots(this.#local.store);
  }

  /** @internal */
  protected override async removeSnapshots(ids: ReadonlySet<number>): Promise<SnapshotRow[]> {
    const gone = await super.removeSnapshots(ids);
    await dropOrphanedRecord(this.#local.store);
    return gone;
  }

  async #compare(selection: Comparing): Promise<{ shown: Difference[]; ignored: Difference[] }> {
    const { from, to, ignored } = selection;
    const local = this.#local;
    // A comparison checks only the state that it reads, which may be a snapshot's.
    if (to !== undefined) await local.read(async () => {}, CONSISTENT);
    const areas = withOutsideGit(areasOf(selection));
    const later = to === undefined ? local : await local.at(to);
    const differences =
      from === undefined
        ? (await new Comparison(later).diffEntries(areas)).filter(({ isChange }) => isChange)
        : await differencesBetween(await local.at(from), later, areas);
    const within = new Areas(areas);
    const found = differences.filter(({ path }) => within.holds(path));
    const left = local.layers && !ignored ? await findIgnored(local.withProject(), found, areas) : new Set();
    return { shown: found.filter(({ path }) => !left.has(path)), ignored: found.filter(({ path }) => left.has(path)) };
  }

  async #differencesFor(actor: Actor, area: string): Promise<Difference[]> {
    const diffEntries = (await this.differences({ paths: [area] })) as DiffEntry[];
    return actor.transact('read', async (_vfs, caller) => {
      actor.admit();
      const shown: Difference[] = [];
      for (const { path, before, after, stored } of diffEntries) {
        const names = stored && stored.nlink > 1 ? await actor.store.tree.paths(stored.ino) : [];
        if (actor.mayBrowse(path, names)) shown.push({ path, before, after });
      }
      await actor.store.audit.append(caller, { op: 'diff', path: area });
      return shown;
    });
  }

  #applier(): Apply {
    this.#local.checkProject(true);
    return new Apply(this.#local.withProject());
  }
}
