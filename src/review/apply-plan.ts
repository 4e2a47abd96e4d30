import type { Layers } from '../overlay/layers.js';
import { isText, MERGE_LIMIT, wasNeverSeen } from '../overlay/originals.js';
import type { HostStat } from '../overlay/project.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, S_IFIFO, S_ISGID, S_ISUID, typeOf } from '../vfs/mode.js';
import { ancestorsOf, childPath, parentPath } from '../vfs/paths.js';
import type { Attr } from '../vfs/vfs.js';
import { readWhole, type Version } from './change.js';
import type { Comparison, Departure } from './comparison.js';
import { mergeText } from './merge.js';
import type { Objection } from './refusal.js';
import { hashStored } from './stored.js';

/** A file, link or FIFO to put in the project. */
export interface Placement {
  readonly path: string;
  readonly stored: Attr;
  readonly version: Version;
  readonly mode: number;
  /** What it replaces in one step. */
  readonly replaces: HostStat | undefined;
  /** Written in place of the version's own contents. */
  readonly merged?: Buffer;
}

export interface Plan {
  /** Parents before their children, in each. */
  readonly removals: Map<string, HostStat>;
  readonly directories: Map<string, number>;
  readonly placements: Placement[];
  readonly modes: Map<string, { current: HostStat; mode: number }>;
  readonly conflicts: Objection[];
  readonly skipped: Objection[];
}

/** Keeps the person's own permission changes, except on the bits that the workspace changed too. */
function mergeModes(before: Version | undefined, after: Version, current: HostStat | undefined): number {
  const isShared = before && current && typeOf(before) === typeOf(after) && typeOf(current) === typeOf(after);
  const changed = isShared ? before.mode ^ after.mode : PERMISSIONS;
  const mode = (((current?.mode ?? 0) & ~changed) | (after.mode & changed)) & PERMISSIONS;
  return isDirectory(after) ? mode & ~S_ISUID : mode & ~(S_ISUID | S_ISGID);
}

/** Works out, without writing anything, what it takes to bring the chosen changes into today's project. */
export class Planner {
  private readonly plan: Plan = {
    removals: new Map(),
    directories: new Map(),
    placements: [],
    modes: new Map(),
    conflicts: [],
    skipped: [],
  };
  private readonly readyDirectories = new Set<string>(['/']);
  private readonly chosenPaths = new Set<string>();
  private readonly storedModes = new Map<string, number>();

  constructor(
    private readonly layers: Layers,
    private readonly comparison: Comparison,
  ) {}

  async make(all: readonly Departure[], chosen: readonly Departure[]): Promise<Plan> {
    for (const { path, stored } of all) if (stored && isDirectory(stored)) this.storedModes.set(path, stored.mode);
    for (const { path } of chosen) this.chosenPaths.add(path);
    for (const departure of chosen) {
      const reason = await this.consider(departure);
      if (reason) this.plan.conflicts.push({ path: departure.path, reason });
    }
    for (const [path, stat] of this.plan.removals) if (isDirectory(stat)) this.checkEmptied(path);
    return this.plan;
  }

  /** Resolves to the reason for a conflict, if there is one. */
  private async consider(departure: Departure): Promise<string | undefined> {
    const { path, original, before, after, stored } = departure;
    const { host: project } = this.layers;
    if (project.isHidden(path)) return 'is a path that Sluice keeps for its own files';
    const current = project.stat(path);
    const isUnseen = original !== undefined && wasNeverSeen(original);
    const isUntouched = current && (await this.comparison.isUntouched(departure, current));
    if (!after || !stored) {
      if (current && !isUntouched) return 'was deleted here and changed in the project';
      if (current) this.plan.removals.set(path, current);
      return undefined;
    }
    if (!isFile(after) && !isDirectory(after) && !isSymlink(after) && typeOf(after) !== S_IFIFO) {
      this.plan.skipped.push({ path, reason: 'sockets and devices are never applied' });
      return undefined;
    }
    const mode = mergeModes(before, after, current);
    const placement = { path, stored, version: after, mode, replaces: current };
    if (!current) {
      return original && !isDirectory(original) ? 'was changed here and deleted in the project' : this.place(placement);
    }
    if (typeOf(current) === typeOf(after) && (await this.leavesContentAlone(departure, stored, current))) {
      if (!isSymlink(after) && mode !== (current.mode & PERMISSIONS)) this.plan.modes.set(path, { current, mode });
      return undefined;
    }
    if (isUnseen) return 'was changed in the project after it was last read here, and then overwritten here';
    const journal = this.journalBeside(path);
    if (journal) return `is a database, and ${journal} in the project holds changes to its old version`;
    if (isUntouched) return this.place(placement);
    return original ? this.merge(departure, placement, current) : 'was added here and in the project';
  }

  /** SQLite would replay the person's journal into the new file, and ruin both. */
  private journalBeside(path: string): string | undefined {
    return [`${path}-wal`, `${path}-journal`].find((journal) => {
      const stat = this.chosenPaths.has(journal) ? undefined : this.layers.host.stat(journal);
      return stat !== undefined && isFile(stat) && stat.size > 0;
    });
  }

  /** True if the project already has these contents, or if only the permissions were changed here. */
  private async leavesContentAlone({ path, original }: Departure, stored: Attr, current: HostStat): Promise<boolean> {
    if (!isFile(stored) && !isSymlink(stored)) return true;
    const mayBeOriginal = original?.size === stored.size && typeOf(original) === typeOf(stored);
    if (current.size !== stored.size && !mayBeOriginal) return false;
    const sha256 = await this.layers.store.transactor.run('read', () => hashStored(this.layers.store, stored));
    if (mayBeOriginal && original.sha256 === sha256) return true;
    return current.size === stored.size && this.comparison.hashInProject(path, current) === sha256;
  }

  private async merge(
    { path, before }: Departure,
    placement: Placement,
    current: HostStat,
  ): Promise<string | undefined> {
    const both = 'changed here and in the project';
    const sides = [before as Version, placement.version, current];
    if (!sides.every(isFile)) return both;
    if (sides.some(({ size }) => size > MERGE_LIMIT)) return `${both}, and is too large to merge`;
    const [base, ours] = [await readWhole(before as Version), await readWhole(placement.version)];
    const theirs = Buffer.concat(
      Array.from(this.comparison.piecesInProject(path, current), (piece) => Buffer.from(piece)),
    );
    if (!ours || !isText(ours) || !isText(theirs)) return `${both}, and is binary`;
    if (!base) return `${both}, and its old text is not known`;
    const result = mergeText(base, ours, theirs);
    if ('merged' in result) return this.place({ ...placement, merged: result.merged });
    const spans = result.conflicts.map(({ from, to }) => (to > from ? `${from}-${to}` : `${from}`));
    const shown = spans.length > 5 ? [...spans.slice(0, 5), '...'] : spans;
    return `${both} (${/^\d+$/.test(shown.join()) ? 'line' : 'lines'} ${shown.join(', ')})`;
  }

  private place(placement: Placement): string | undefined {
    const { path, version, mode, replaces } = placement;
    const obstacle = this.prepareParents(path);
    if (obstacle) return `can't be made: ${obstacle} is not a directory in the project`;
    const needsRoom = replaces && (isDirectory(replaces) || isDirectory(version));
    if (needsRoom) this.plan.removals.set(path, replaces);
    if (isDirectory(version)) this.addDirectory(path, mode);
    else this.plan.placements.push(needsRoom ? { ...placement, replaces: undefined } : placement);
    return undefined;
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

  private checkEmptied(path: string): void {
    const inside = this.layers.host.listAll(path).map((name) => childPath(path, name));
    const kept = inside.find((child) => !this.plan.removals.has(child));
    if (kept === undefined || this.plan.conflicts.some((conflict) => conflict.path === kept)) return;
    this.plan.conflicts.push({ path, reason: `was deleted here, but in the project it holds ${kept}` });
  }
}
