import { SluiceError } from '../../base/errors.js';
import { canonicalPath, childPath, parentPath } from '../../base/paths.js';
import { isDirectory, isFile, PERMISSIONS, S_ISGID, S_ISUID, typeOf } from '../../fs/mode.js';
import type { Layers } from '../../fs/overlay/layers.js';
import type { HostStat } from '../../fs/overlay/project.js';
import type { SnapshotRow } from '../../fs/store/tables.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import { storedContent } from '../../workspace/stored-files.js';
import { type Change, toChange } from '../diff/change.js';
import type { Comparison, DiffEntry } from '../diff/comparison.js';
import { busyFiles, checkWritable } from './obstacles.js';
import { emptyPlan, isPlaceable, type Plan } from './plan.js';
import type { AppliedPath, ApplyRecord, LastApply } from './record.js';
import type { Objection } from './refusal.js';

const OBSTACLES_NAMED = 10;

export interface Undoing {
  readonly plan: Plan;
  readonly snapshot: SnapshotRow;
  readonly paths: readonly AppliedPath[];
  /** Where the workspace departs from the project now. */
  readonly diffEntries: readonly DiffEntry[];
  /** What the apply did to the project. */
  readonly undone: Change[];
}

type Written = NonNullable<AppliedPath['written']>;

/** Works out, without writing anything, how to take the last apply back. Rejects if that would lose newer work. */
export class UndoPlanner {
  private readonly plan = emptyPlan();
  private readonly whyBusy: ReturnType<typeof busyFiles>;

  constructor(
    private readonly layers: Layers,
    private readonly comparison: Comparison,
    private readonly record: ApplyRecord,
  ) {
    this.whyBusy = busyFiles(layers.host);
  }

  async make(): Promise<Undoing> {
    const { store } = this.layers;
    const { last, paths = [] } = (await this.record.load()) ?? {};
    const snapshots = await this.comparison.workspace.read(() => store.snapshots.list());
    const snapshot = snapshots.find(({ id, isVoid }) => id === last?.snapshot && !isVoid);
    if (!last || !snapshot) {
      throw new SluiceError(
        'nothing-to-undo',
        `${store.id} has no apply that can be taken back.`,
        'Only the last one can be, if it said nothing to the contrary and its snapshot is still there.',
      );
    }
    const past = await this.comparison.workspace.at(snapshot.id);
    const undone: Change[] = [];
    for (const { path, written } of paths) {
      if (!written) continue;
      const reason = await this.consider(path, written, past);
      if (reason) this.plan.conflicts.push({ path, reason });
      const before = written.before ? this.record.displaced(path, written.before) : undefined;
      const after = written.after ? this.comparison.inProject(path, this.layers.host) : undefined;
      if (before || after) undone.push(toChange({ path, before, after }));
    }
    this.spareUsedDirectories(paths);
    const diffEntries = await this.comparison.diffEntries(['/']);
    await this.checkRepositories(last, diffEntries);
    if (this.plan.conflicts.length > 0) throw refusal(this.plan.conflicts);
    checkWritable(this.layers.host, this.plan);
    return { plan: this.plan, snapshot, paths, diffEntries, undone };
  }

  /** Resolves to the reason against, if there is one. */
  private async consider(path: string, written: Written, past: WorkspaceCore): Promise<string | undefined> {
    const { host } = this.layers;
    const { before, after, isModeOnly } = written;
    if (path !== canonicalPath(path) || host.isHidden(path)) return 'is not a path of the project';
    const current = host.stat(path);
    // What the apply added, the person has already taken away.
    if (!current && !before) return undefined;
    if (after && !current) return 'was deleted in the project after the apply';
    if (current && !(await this.isAsApplied(path, written, current, past)))
      return 'was changed in the project after the apply';
    const whyBusy = current && !isModeOnly ? this.whyBusy(path, current) : undefined;
    if (whyBusy) return whyBusy;
    const mode = (before?.mode ?? 0) & PERMISSIONS & ~(before && isFile(before) ? S_ISUID | S_ISGID : 0);
    if (current && isModeOnly) {
      this.plan.modes.set(path, { current, mode });
      return undefined;
    }
    const needsRoom = !before || !isPlaceable(before) || isDirectory(before) || isDirectory(current);
    if (current && needsRoom) this.plan.removals.set(path, current);
    if (!before || !isPlaceable(before)) return undefined;
    const parent = parentPath(path);
    if (!this.plan.directories.has(parent) && !isDirectory(host.stat(parent))) return 'has lost its directory';
    if (before.attributes) this.plan.inherited.set(path, before.attributes);
    if (isDirectory(before)) this.plan.directories.set(path, mode);
    else {
      const version = this.record.displaced(path, before);
      const replaces = needsRoom ? undefined : current;
      if (!replaces) this.plan.keepsTime.add(path);
      this.plan.placements.push({ path, version, mode, replaces, mtimeMs: before.mtimeMs });
    }
    return undefined;
  }

  private async isAsApplied(path: string, written: Written, current: HostStat, past: WorkspaceCore): Promise<boolean> {
    const { after, isModeOnly } = written;
    if (!after || typeOf(after) !== typeOf(current)) return false;
    if (after.stamp === current.stamp) return true;
    if (after.mode !== current.mode) return false;
    if (isModeOnly || isDirectory(current)) return true;
    const stored = await past.read(() => past.store.entryAt(path));
    const applied = stored && { ...stored, content: async () => storedContent(past, path, stored) };
    const expected = after.fingerprint ?? (await this.record.fingerprint(path, applied));
    return expected === (await this.record.fingerprint(path, this.comparison.inProject(path, this.layers.host)));
  }

  /** A directory that the apply made stays if the person has put something in it. */
  private spareUsedDirectories(paths: readonly AppliedPath[]): void {
    const { removals, conflicts } = this.plan;
    for (const { path, written } of paths.toReversed()) {
      if (!isDirectory(removals.get(path))) continue;
      if (this.layers.host.listAll(path).every((name) => removals.has(childPath(path, name)))) continue;
      removals.delete(path);
      if (written?.before) conflicts.push({ path, reason: 'holds files that were added after the apply' });
    }
  }

  /** A new branch or a merge changes none of the applied files, but needs the applied objects. */
  private async checkRepositories({ repositories }: LastApply, diffEntries: readonly DiffEntry[]): Promise<void> {
    for (const { path, state, hasDiverged } of repositories) {
      const inside = childPath(path, '');
      if (state !== (await this.record.stateOf(path)))
        this.plan.conflicts.unshift({ path, reason: 'has had its refs or index changed after the apply' });
      else if (hasDiverged && diffEntries.some((other) => other.isChange && other.path.startsWith(inside)))
        this.plan.conflicts.unshift({ path, reason: 'was changed in the workspace after the apply' });
    }
  }
}

function refusal(obstacles: readonly Objection[]): SluiceError {
  const [first, ...others] = obstacles.slice(0, OBSTACLES_NAMED).map(({ path, reason }) => `${path} ${reason}`);
  const more = obstacles.length > OBSTACLES_NAMED ? [`... and ${obstacles.length - OBSTACLES_NAMED} more`] : [];
  return new SluiceError(
    'conflict',
    `${first}. Nothing was undone.`,
    ...others,
    ...more,
    'Take the newer changes back first.',
  );
}
