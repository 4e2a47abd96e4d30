import { mtimeMsOf } from '../../base/clock.js';
import { SluiceError, shortPath } from '../../base/errors.js';
import { longerThan, PATH_MAX } from '../../base/names.js';
import { ancestorsOf, baseName, childPath, isWithin, OUTSIDE_GIT, parentPath } from '../../base/paths.js';
import { isBinary } from '../../base/text.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, S_IFIFO, S_ISGID, S_ISUID, typeOf } from '../../fs/mode.js';
import { MERGE_LIMIT, wasNeverSeen } from '../../fs/overlay/originals.js';
import type { HostStat } from '../../fs/overlay/project.js';
import type { Attr } from '../../fs/vfs.js';
import { findDamaged, hashStored } from '../../workspace/stored-files.js';
import { readSmall, readWhole, type Version, versionOf } from '../diff/change.js';
import type { Comparison, DiffEntry } from '../diff/comparison.js';
import {
  type Conflict,
  type ConflictLines,
  findConflictLines,
  mergeText,
  type Resolution,
  resolveText,
} from '../diff/merge.js';
import type { Repositories } from '../git/repositories.js';
import type { HostAttributes } from './host-attributes.js';
import type { Objection } from './refusal.js';

const BOTH = 'changed here and in the project';
const DAMAGED = 'is marked as damaged, since a repair or a power cut may have cost it bytes';
const REVERTED = 'would undo what the project has taken meanwhile: git put an older state back here';
export const OVERWRITTEN_UNSEEN = 'was changed in the project after it was last read here, and then overwritten here';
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
  /** When it was last written in the workspace, or before the apply that is being undone. Absent for a merge. */
  readonly mtimeMs?: number | undefined;
}

export interface Plan {
  /** Parents before their children, in each. */
  readonly removals: Map<string, HostStat>;
  readonly directories: Map<string, number>;
  readonly placements: Placement[];
  readonly modes: Map<string, { current: HostStat; mode: number }>;
  readonly merged: Set<string>;
  /** For what is placed or made, the owner and attributes of the entry that it continues under another name. */
  readonly inherited: Map<string, HostAttributes>;
  /** The paths whose time stays as it is given. */
  readonly keepsTime: Set<string>;
  readonly conflicts: Objection[];
  /** By path, for the conflicts that are about some lines of a file and not all of it. */
  readonly conflictLines: Map<string, ConflictLines[]>;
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
  inherited: new Map(),
  keepsTime: new Set(),
  conflicts: [],
  conflictLines: new Map(),
  settled: [],
  declined: new Set(),
  skipped: [],
});

export const isPlaceable = (node: { mode: number }): boolean =>
  isFile(node) || isDirectory(node) || isSymlink(node) || typeOf(node) === S_IFIFO;

/** Keeps the person's own permission changes, except on the bits that the workspace changed too. */
export function mergeModes(before: Version | undefined, after: Version, current: HostStat | undefined): number {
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

/** By path, a resolution for each of a text file's conflicts, from top to bottom. */
export type Picks = Readonly<Record<string, readonly Resolution[]>>;

/** What git's state tells of the working files. */
export interface Facts {
  /** The workspace has merged the project's version of these with git. */
  readonly merged?: ReadonlySet<string>;
  /** The workspace's change to these only undoes the project's. */
  readonly reverted?: ReadonlySet<string>;
  /** The project's history has these just as the workspace does, so the project's later version stands. */
  readonly taken?: ReadonlySet<string>;
  /** Whether git ignores a host's entry. As in git, such an entry keeps a deleted directory in place. */
  readonly isIgnored?: (path: string) => boolean;
  /** Why a host's file must not be replaced or deleted now, if it must not. */
  readonly whyBusy?: (path: string, current: HostStat) => string | undefined;
}

/** Works out, without writing anything, what it takes to bring the chosen changes into today's project. */
export class Planner {
  private readonly plan = emptyPlan();
  private readonly readyDirectories = new Set<string>(['/']);
  private readonly chosenPaths = new Set<string>();
  private readonly storedModes = new Map<string, number>();
  /** By the new name of a renamed file, its text with the edits that the person has made under the old one. */
  private readonly carriedEdits = new Map<string, Buffer>();
  private readonly carriedFrom = new Set<string>();
  private readonly sources = new Map<string, DiffEntry>();

  constructor(
    private readonly comparison: Comparison,
    private readonly repositories: Repositories,
    private readonly resolution?: Resolution,
    private readonly facts: Facts = {},
    private readonly picks: Picks = {},
  ) {}

  /** Both are sorted by path. `heldBack` are objections that follow from an earlier plan's. */
  async make(
    all: readonly DiffEntry[],
    chosen: readonly DiffEntry[],
    heldBack: readonly Objection[] = [],
  ): Promise<Plan> {
    const { plan } = this;
    const byPath = new Map(all.map((diffEntry) => [diffEntry.path, diffEntry]));
    for (const { path, stored } of all) if (stored && isDirectory(stored)) this.storedModes.set(path, stored.mode);
    for (const { path } of heldBack) plan.declined.add(path);
    plan.settled.push(...heldBack);
    const wanted = chosen.filter(({ path }) => !plan.declined.has(path) && !this.facts.taken?.has(path));
    for (const { path } of wanted) this.chosenPaths.add(path);
    for (const diffEntry of wanted) {
      const source = byPath.get(diffEntry.from ?? '');
      if (source) this.sources.set(diffEntry.path, source);
      if (source && !source.after && !diffEntry.isCopy && this.chosenPaths.has(source.path))
        await this.carryEdits(source, diffEntry);
    }
    const damaged = await findDamaged(this.comparison.workspace, wanted);
    for (const diffEntry of wanted) {
      const { path } = diffEntry;
      if (damaged.has(diffEntry) && !this.overrules(path, DAMAGED)) continue;
      if (!this.facts.reverted?.has(path) || this.overrules(path, REVERTED)) await this.consider(diffEntry);
    }
    this.checkEmptied();
    const halves = this.halvesLeft(wanted);
    for (const { path } of chosen) if (this.facts.taken?.has(path)) plan.declined.add(path);
    if (halves.length === 0) return plan;
    return new Planner(this.comparison, this.repositories, this.resolution, this.facts, this.picks).make(all, chosen, [
      ...heldBack,
      ...halves,
    ]);
  }

  /** A rename is one change. Where one half gives way to the project the other does too, or the file would be lost. */
  private halvesLeft(wanted: readonly DiffEntry[]): Objection[] {
    const { declined } = this.plan;
    return wanted.flatMap(({ path, from, after }) => {
      const source = this.sources.get(path);
      if (from === undefined || !source || isDirectory(after) || !this.chosenPaths.has(from)) return [];
      if (declined.has(path) && !declined.has(from))
        return { path: from, reason: `was renamed here to ${path}, so it stays` };
      return declined.has(from) && !declined.has(path) && !source.after
        ? { path, reason: `is ${from} under a new name, so it is dropped` }
        : [];
    });
  }

  /** As in git, an edit to a file follows it through the other side's rename. */
  private async carryEdits(source: DiffEntry, { path, after }: DiffEntry): Promise<void> {
    const { comparison } = this;
    const { original } = source;
    const current = comparison.host.stat(source.path);
    if (!current || !original || comparison.host.stat(path) || wasNeverSeen(original) || this.isGits(path)) return;
    if (this.facts.merged?.has(source.path) || (await comparison.isUntouched(source, current))) return;
    const [here, there] = [
      await readSmall(after, MERGE_LIMIT),
      await readSmall(comparison.inProject(source.path, comparison.host), MERGE_LIMIT),
    ];
    if (!here || !there) return;
    const base =
      original.sha256 === comparison.store.hashing.of(here) ? here : await readSmall(source.before, MERGE_LIMIT);
    const result = base && mergeText(base, here, there);
    if (!result || !('merged' in result)) return;
    this.carriedEdits.set(path, result.merged);
    this.carriedFrom.add(source.path);
  }

  private async consider(diffEntry: DiffEntry): Promise<void> {
    const { path, original, before, after, stored } = diffEntry;
    const { host } = this.comparison;
    if (host.isHidden(path) || (!after && isWithin(OUTSIDE_GIT, path))) {
      this.plan.conflicts.push({ path, reason: 'is a path that Sluice keeps for its own files' });
      return;
    }
    if (after && longerThan(host.locate(path), PATH_MAX)) {
      const cause = `${shortPath(path)} would have a path of over ${PATH_MAX} bytes in the project. Nothing was applied.`;
      throw new SluiceError('ENAMETOOLONG', cause, 'Move its directory higher up, or discard that.');
    }
    const current = host.stat(path);
    const isSeen = this.facts.merged?.has(path) || this.carriedFrom.has(path);
    const isUntouched = isSeen || (current && (await this.comparison.isUntouched(diffEntry, current)));
    if (!after) {
      if (
        current &&
        !this.isBusy(path, current) &&
        (isUntouched || this.overrules(path, 'was deleted here and changed in the project'))
      )
        this.plan.removals.set(path, current);
      return;
    }
    if (!isPlaceable(after)) {
      this.plan.skipped.push({ path, reason: 'sockets and devices are never applied' });
      return;
    }
    const source = diffEntry.isCopy ? undefined : this.sources.get(path);
    const mode = source ? mergeModes(source.before, after, host.stat(source.path)) : mergeModes(before, after, current);
    const mtimeMs = stored && mtimeMsOf(stored);
    const placement = { path, stored, version: after, mode, replaces: current, mtimeMs };
    if (!current) {
      const text = this.carriedEdits.get(path);
      if (text) return this.placeMerged(placement, text);
      const isMissed = original !== undefined && !isDirectory(original) && !isSeen;
      if (!isMissed || this.overrules(path, 'was changed here and deleted in the project')) this.place(placement);
      return;
    }
    if (typeOf(current) === typeOf(after) && (await this.leavesContentAlone(diffEntry, after, current))) {
      if (!isSymlink(after) && mode !== (current.mode & PERMISSIONS)) this.plan.modes.set(path, { current, mode });
      return;
    }
    if (this.isBusy(path, current)) return;
    const journal = this.journalBeside(path);
    if (journal) this.object(path, `is a database, and ${journal} in the project holds changes to its old version`);
    else if (isUntouched) this.place(placement);
    else await this.merge(diffEntry, placement, current);
  }

  private isBusy(path: string, current: HostStat): boolean {
    const reason = this.facts.whyBusy?.(path, current);
    if (reason) this.object(path, reason);
    return reason !== undefined;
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
      const stat = this.chosenPaths.has(journal) ? undefined : this.comparison.host.stat(journal);
      return stat !== undefined && isFile(stat) && stat.size > 0;
    });
  }

  /** True if the project already has these contents, or if only the permissions were changed here. */
  private async leavesContentAlone(diffEntry: DiffEntry, after: Version, current: HostStat): Promise<boolean> {
    const { path, original, stored } = diffEntry;
    const { store } = this.comparison;
    if ((!isFile(after) && !isSymlink(after)) || (await this.comparison.hostStagesTheSame(path, after))) return true;
    const mayBeOriginal = original?.size === after.size && typeOf(original) === typeOf(after);
    if (current.size !== after.size && !mayBeOriginal) return false;
    const sha256 = stored
      ? await this.comparison.workspace.read(() => hashStored(store, stored))
      : store.hashing.of((await readWhole(after)) as Buffer);
    if (mayBeOriginal && original.sha256 === sha256) return true;
    return current.size === after.size && this.comparison.hashInProject(path, current) === sha256;
  }

  private async merge(diffEntry: DiffEntry, placement: Placement, current: HostStat): Promise<void> {
    const { path, original, before } = diffEntry;
    const isUnseen = original !== undefined && wasNeverSeen(original);
    const texts = await this.readTexts(placement, current);
    // A file that was renamed onto this one is no edit of it.
    const hasBase = before && !isUnseen && !this.sources.has(path) && isFile(before) && before.size <= MERGE_LIMIT;
    const base = hasBase && typeof texts !== 'string' ? await readWhole(before) : undefined;
    let reason = typeof texts === 'string' ? texts : `${BOTH}, and its old text is not known`;
    if (isUnseen) reason = OVERWRITTEN_UNSEEN;
    else if (this.sources.has(path)) reason = `was replaced here by ${diffEntry.from}, and changed in the project`;
    else if (!original) reason = 'was added here and in the project';
    if (typeof texts !== 'string' && base) {
      const result = mergeText(base, texts.workspace, texts.project);
      if ('merged' in result) return this.placeMerged(placement, result.merged);
      reason = describeLines(result.conflicts);
      this.plan.conflictLines.set(path, findConflictLines(base, texts.workspace, texts.project));
    }
    if (typeof texts !== 'string' && this.resolution && (base || this.resolution === 'markers')) {
      this.plan.settled.push({ path, reason });
      this.placeMerged(
        placement,
        resolveText(base ?? Buffer.alloc(0), texts.workspace, texts.project, this.resolution, this.picks[path]),
      );
    } else if (this.overrules(path, reason)) this.place(placement);
  }

  private placeMerged(placement: Placement, text: Buffer): void {
    this.plan.merged.add(placement.path);
    this.place({
      ...placement,
      stored: undefined,
      mtimeMs: undefined,
      version: versionOf(placement.version.mode, text),
    });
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
    return workspace && !isBinary(workspace) && !isBinary(project) ? { workspace, project } : `${BOTH}, and is binary`;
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
      const current = this.comparison.host.stat(above);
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
    const holdingIgnored = new Set<string>();
    for (const [path, stat] of [...removals].reverse()) {
      if (!isDirectory(stat)) continue;
      const inside = this.comparison.host.listAll(path).map((name) => childPath(path, name));
      const left = inside.filter((child) => !removals.has(child));
      const mayStay = (child: string): boolean =>
        !placed.has(path) && (holdingIgnored.has(child) || (this.facts.isIgnored?.(child) ?? false));
      const kept = left.find((child) => !mayStay(child));
      if (kept === undefined && left.length > 0) {
        holdingIgnored.add(path);
        declined.add(path);
        removals.delete(path);
      }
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
