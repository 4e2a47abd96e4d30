import type { Layers } from '../overlay/layers.js';
import { isText, MERGE_LIMIT, wasNeverSeen } from '../overlay/originals.js';
import type { HostStat } from '../overlay/project.js';
import { mtimeMsOf } from '../vfs/clock.js';
import { SluiceError, shortPath } from '../vfs/errors.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, S_IFIFO, S_ISGID, S_ISUID, typeOf } from '../vfs/mode.js';
import { longerThan, PATH_MAX } from '../vfs/names.js';
import { ancestorsOf, baseName, childPath, parentPath } from '../vfs/paths.js';
import type { Attr } from '../vfs/vfs.js';
import { readWhole, type Version, versionOf } from './change.js';
import type { Comparison, Departure } from './comparison.js';
import type { Repositories } from './git-repositories.js';
import { type Conflict, mergeText, type Resolution, resolveText } from './merge.js';
import type { Objection } from './refusal.js';
import { findDamaged, hashStored } from './stored.js';

const BOTH = 'changed here and in the project';
const DAMAGED = 'is marked as damaged, since a repair found that it may have lost bytes';
const SPANS_NAMED = 5;

/** A file, link or FIFO to put in the project. */
export interface Placement {
  readonly path: string;
  readonly version: Version;
  /** The inode that has just these contents, if one does. */
  readonly stored?: Attr | undefined;
  readonly mode: number;
  /** What it replaces in one step. */
  readonly replaces: HostStat | undefined;
  /** For a file that replaces none. */
  readonly mtimeMs?: number | undefined;
}

export interface Plan {
  /** Parents before their children, in each. */
  readonly removals: Map<string, HostStat>;
  readonly directories: Map<string, number>;
  readonly placements: Placement[];
  readonly modes: Map<string, { current: HostStat; mode: number }>;
  readonly merged: Set<string>;
  readonly conflicts: Objection[];
  /** The conflicts that a resolution settled, and those of their paths at which the project stays as it is. */
  readonly settled: Objection[];
  readonly declined: Set<string>;
  readonly skipped: Objection[];
}

export const emptyPlan = (): Plan => ({
  removals: new Map(),
  directories: new Map(),
  placements: [],
  modes: new Map(),
  merged: new Set(),
  conflicts: [],
  settled: [],
  declined: new Set(),
  skipped: [],
});

export const isPlaceable = (node: { mode: number }): boolean =>
  isFile(node) || isDirectory(node) || isSymlink(node) || typeOf(node) === S_IFIFO;

/** Keeps the person's own permission changes, except on the bits that the workspace changed too. */
function mergeModes(before: Version | undefined, after: Version, current: HostStat | undefined): number {
  const isShared = before && current && typeOf(before) === typeOf(after) && typeOf(current) === typeOf(after);
  const changed = isShared ? before.mode ^ after.mode : PERMISSIONS;
  const mode = (((current?.mode ?? 0) & ~changed) | (after.mode & changed)) & PERMISSIONS;
  return isDirectory(after) ? mode & ~S_ISUID : mode & ~(S_ISUID | S_ISGID);
}

function describeLines(conflicts: readonly Conflict[]): string {
  const spans = conflicts.map(({ from, to }) => (to > from ? `${from}-${to}` : `${from}`));
  const shown = spans.length > SPANS_NAMED ? [...spans.slice(0, SPANS_NAMED), '...'] : spans;
  return `${BOTH} (${/^\d+$/.test(shown.join()) ? 'line' : 'lines'} ${shown.join(', ')})`;
}

/** Works out, without writing anything, what it takes to bring the chosen changes into today's project. */
export class Planner {
  private readonly plan = emptyPlan();
  private readonly readyDirectories = new Set<string>(['/']);
  private readonly chosenPaths = new Set<string>();
  private readonly storedModes = new Map<string, number>();

  constructor(
    private readonly layers: Layers,
    private readonly comparison: Comparison,
    private readonly repositories: Repositories,
    private readonly resolution?: Resolution,
  ) {}

  async make(all: readonly Departure[], chosen: readonly Departure[]): Promise<Plan> {
    for (const { path, stored } of all) if (stored && isDirectory(stored)) this.storedModes.set(path, stored.mode);
    for (const { path } of chosen) this.chosenPaths.add(path);
    const damaged = await findDamaged(this.layers.store, chosen);
    for (const departure of chosen) {
      if (!damaged.has(departure) || this.overrules(departure.path, DAMAGED)) await this.consider(departure);
    }
    this.checkEmptied();
    return this.plan;
  }

  private async consider(departure: Departure): Promise<void> {
    const { path, original, before, after, stored } = departure;
    const { host } = this.layers;
    if (host.isHidden(path)) {
      this.plan.conflicts.push({ path, reason: 'is a path that Sluice keeps for its own files' });
      return;
    }
    if (after && longerThan(host.root + path, PATH_MAX)) {
      const cause = `${shortPath(path)} would have a path of over ${PATH_MAX} bytes in the project. Nothing was applied.`;
      throw new SluiceError('ENAMETOOLONG', cause, 'Move its directory higher up, or discard that.');
    }
    const current = host.stat(path);
    const isUntouched = current && (await this.comparison.isUntouched(departure, current));
    if (!after) {
      if (current && (isUntouched || this.overrules(path, 'was deleted here and changed in the project')))
        this.plan.removals.set(path, current);
      return;
    }
    if (!isPlaceable(after)) {
      this.plan.skipped.push({ path, reason: 'sockets and devices are never applied' });
      return;
    }
    const mode = mergeModes(before, after, current);
    const mtimeMs = stored && mtimeMsOf(stored);
    const placement = { path, stored, version: after, mode, replaces: current, mtimeMs };
    if (!current) {
      const isMissed = original !== undefined && !isDirectory(original);
      if (!isMissed || this.overrules(path, 'was changed here and deleted in the project')) this.place(placement);
      return;
    }
    if (typeOf(current) === typeOf(after) && (await this.leavesContentAlone(departure, after, current))) {
      if (!isSymlink(after) && mode !== (current.mode & PERMISSIONS)) this.plan.modes.set(path, { current, mode });
      return;
    }
    const journal = this.journalBeside(path);
    if (journal) this.object(path, `is a database, and ${journal} in the project holds changes to its old version`);
    else if (isUntouched) this.place(placement);
    else await this.merge(departure, placement, current);
  }

  /** No resolution reaches into a git directory, whose files only make sense together. */
  private isGits(path: string): boolean {
    return baseName(path) === '.git' || this.repositories.of(path) !== undefined;
  }

  /** Notes a conflict that only the project's side can win. */
  private object(path: string, reason: string): void {
    const isSettled = this.resolution === 'ours' && !this.isGits(path);
    this.plan[isSettled ? 'settled' : 'conflicts'].push({ path, reason });
    if (isSettled) this.plan.declined.add(path);
  }

  /** Notes a conflict over a whole file, and says whether the workspace's side wins it. */
  private overrules(path: string, reason: string): boolean {
    const wins = this.resolution === 'theirs' && !this.isGits(path);
    if (wins) this.plan.settled.push({ path, reason });
    else this.object(path, reason);
    return wins;
  }

  /** SQLite would replay the person's journal into the new file, and ruin both. */
  private journalBeside(path: string): string | undefined {
    return [`${path}-wal`, `${path}-journal`].find((journal) => {
      const stat = this.chosenPaths.has(journal) ? undefined : this.layers.host.stat(journal);
      return stat !== undefined && isFile(stat) && stat.size > 0;
    });
  }

  /** True if the project already has these contents, or if only the permissions were changed here. */
  private async leavesContentAlone(departure: Departure, after: Version, current: HostStat): Promise<boolean> {
    const { path, original, stored } = departure;
    const { store } = this.layers;
    if ((!isFile(after) && !isSymlink(after)) || (await this.comparison.hostStagesTheSame(path, after))) return true;
    const mayBeOriginal = original?.size === after.size && typeOf(original) === typeOf(after);
    if (current.size !== after.size && !mayBeOriginal) return false;
    const sha256 = stored
      ? await store.transactor.run('read', () => hashStored(store, stored))
      : store.hashing.of((await readWhole(after)) as Buffer);
    if (mayBeOriginal && original.sha256 === sha256) return true;
    return current.size === after.size && this.comparison.hashInProject(path, current) === sha256;
  }

  private async merge(departure: Departure, placement: Placement, current: HostStat): Promise<void> {
    const { path, original, before } = departure;
    const isUnseen = original !== undefined && wasNeverSeen(original);
    const texts = await this.readTexts(placement, current);
    const hasBase = before && !isUnseen && isFile(before) && before.size <= MERGE_LIMIT;
    const base = hasBase && typeof texts !== 'string' ? await readWhole(before) : undefined;
    let reason = typeof texts === 'string' ? texts : `${BOTH}, and its old text is not known`;
    if (isUnseen) reason = 'was changed in the project after it was last read here, and then overwritten here';
    else if (!original) reason = 'was added here and in the project';
    const placeText = (text: Buffer): void => {
      this.plan.merged.add(path);
      this.place({ ...placement, stored: undefined, version: versionOf(placement.version.mode, text) });
    };
    if (typeof texts !== 'string' && base) {
      const result = mergeText(base, texts.workspace, texts.project);
      if ('merged' in result) return placeText(result.merged);
      reason = describeLines(result.conflicts);
    }
    if (typeof texts !== 'string' && this.resolution && (base || this.resolution === 'markers')) {
      this.plan.settled.push({ path, reason });
      placeText(resolveText(base ?? Buffer.alloc(0), texts.workspace, texts.project, this.resolution));
    } else if (this.overrules(path, reason)) this.place(placement);
  }

  /** Both sides' text, or why it can't be merged. */
  private async readTexts(
    { path, version }: Placement,
    current: HostStat,
  ): Promise<{ workspace: Buffer; project: Buffer } | string> {
    if (!isFile(version) || !isFile(current) || this.isGits(path)) return BOTH;
    if (Math.max(version.size, current.size) > MERGE_LIMIT) return `${BOTH}, and is too large to merge`;
    const workspace = await readWhole(version);
    const project = Buffer.concat(
      Array.from(this.comparison.piecesInProject(path, current), (piece) => Buffer.from(piece)),
    );
    return workspace && isText(workspace) && isText(project) ? { workspace, project } : `${BOTH}, and is binary`;
  }

  private place(placement: Placement): void {
    const { path, version, mode, replaces } = placement;
    const obstacle = this.prepareParents(path);
    if (obstacle) {
      this.object(path, `can't be made: ${obstacle} is not a directory in the project`);
      return;
    }
    const needsRoom = replaces && (isDirectory(replaces) || isDirectory(version));
    if (needsRoom) this.plan.removals.set(path, replaces);
    if (isDirectory(version)) this.addDirectory(path, mode);
    else this.plan.placements.push(needsRoom ? { ...placement, replaces: undefined } : placement);
  }

  /** Brings back directories that the person has deleted. Returns one that is in the way. */
  private prepareParents(path: string): string | undefined {
    if (this.readyDirectories.has(parentPath(path))) return undefined;
    for (const above of [...ancestorsOf(path)].reverse()) {
      if (this.readyDirectories.has(above)) continue;
      const current = this.layers.host.stat(above);
      if (current && !isDirectory(current)) return above;
      if (current) this.readyDirectories.add(above);
      else this.addDirectory(above, (this.storedModes.get(above) ?? 0o755) & PERMISSIONS);
    }
    return undefined;
  }

  private addDirectory(path: string, mode: number): void {
    this.plan.directories.set(path, mode);
    this.readyDirectories.add(path);
  }

  /** No resolution deletes a file that the workspace never had, so its directory stays. */
  private checkEmptied(): void {
    const { removals, placements, conflicts, declined, settled } = this.plan;
    const conflicting = new Set(conflicts.map(({ path }) => path));
    const placed = new Set(placements.map(({ path }) => path));
    for (const [path, stat] of [...removals].reverse()) {
      if (!isDirectory(stat)) continue;
      const inside = this.layers.host.listAll(path).map((name) => childPath(path, name));
      const kept = inside.find((child) => !removals.has(child));
      if (kept === undefined || conflicting.has(kept)) continue;
      const reason = `was deleted here, but in the project it holds ${kept}`;
      if (this.resolution === 'theirs' && !placed.has(path) && !this.isGits(path)) {
        settled.push({ path, reason: `${reason}, so it stays` });
        declined.add(path);
      } else this.object(path, reason);
      if (!declined.has(path)) continue;
      removals.delete(path);
      if (placed.has(path))
        placements.splice(
          placements.findIndex((placement) => placement.path === path),
          1,
        );
    }
  }
}
