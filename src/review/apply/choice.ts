import { createHash } from 'node:crypto';
import { invalidArgument } from '../../base/errors.js';
import { allAbove, ancestorsOf, canonicalPath, childPath, isWithin, OUTSIDE_GIT } from '../../base/paths.js';
import { isDirectory, isFile } from '../../fs/mode.js';
import { checkoutAt } from '../../fs/overlay/git/checkouts.js';
import { GitIndex, INDEX_LIMIT, isGitIndex } from '../../fs/overlay/git/git-index.js';
import type { ProjectWorkspace } from '../../workspace/core.js';
import { stateOf, storedBytes } from '../../workspace/stored-files.js';
import { Areas } from '../areas.js';
import { type Difference, versionOf } from '../diff/change.js';
import type { Comparison, DiffEntry } from '../diff/comparison.js';
import { hunksGone, withHunks } from '../diff/hunks.js';
import { Ignored, type OwnIndexes } from '../diff/ignored.js';
import { findRenamesByContent } from '../diff/renames.js';
import { isSetting, Repositories } from '../git/repositories.js';

export interface Choice {
  readonly all: DiffEntry[];
  /** The paths that were given, with the other names of what was renamed. */
  readonly areas: readonly string[];
  /** The changes to act on, and what is no change around them, sorted by path. */
  readonly chosen: DiffEntry[];
  /** The changes in the chosen areas that stay, because git ignores them. */
  readonly ignored: DiffEntry[];
  /** The chosen ones that git ignores. */
  readonly unreviewed: ReadonlySet<string>;
  readonly repositories: Repositories;
}

/** In a linked worktree or a submodule, `/.git` stands for the repository that it points to as well. */
export const withOutsideGit = (paths: readonly string[]): string[] =>
  paths.flatMap((path) => (isWithin(path, '/.git') ? [path, OUTSIDE_GIT + path.slice('/.git'.length)] : path));

/** The differences that stay out of a review unless they are asked for, by `paths` that name them or their ignored tree. */
export async function findIgnored(
  workspace: ProjectWorkspace,
  differences: readonly Difference[],
  paths: readonly string[],
): Promise<Set<string>> {
  if (differences.length === 0) return new Set();
  const rules = await Ignored.in(workspace.layers, await ownIndexes(workspace, differences));
  const byPath = new Map(differences.map((difference) => [difference.path, difference]));
  const isIgnored = (path: string): boolean => {
    const { before, after } = byPath.get(path) ?? {};
    return rules.has(path, (after ?? before) === undefined || isDirectory(after ?? before));
  };
  const asked = new Areas(paths.filter((path) => path !== '/' && isIgnored(path)));
  const ignored = new Set(differences.map(({ path }) => path).filter((path) => isIgnored(path) && !asked.holds(path)));
  for (const { path, from, after } of differences) {
    // A rename into or out of an ignored tree is still one change.
    const source = byPath.get(from ?? '');
    if (source && !source.after && ignored.has(path) !== ignored.has(source.path) && !isDirectory(after))
      for (const each of [path, source.path, ...ancestorsOf(path)]) ignored.delete(each);
  }
  for (const path of [...ignored]) {
    const above = [...ancestorsOf(path)].flatMap((each) => byPath.get(each) ?? []);
    // What takes a directory's place needs it emptied. A directory that is only deleted stays with what it holds.
    if (above.some(({ after, path: each }) => after && !isDirectory(after) && !ignored.has(each))) ignored.delete(path);
    else for (const { after, path: each } of above) if (!after) ignored.add(each);
  }
  return ignored;
}

function ownIndexes(workspace: ProjectWorkspace, differences: readonly Difference[]): Promise<OwnIndexes> {
  const { store, project } = workspace.layers;
  const top = childPath(checkoutAt(project, '/')?.gitDir ?? '/.git', 'index');
  return workspace.read(async () => {
    const indexes = new Map<string, GitIndex>();
    for (const path of new Set([top, ...differences.map(({ path }) => path).filter(isGitIndex)])) {
      const attr = await store.tree.entries.at(path);
      const index = attr && isFile(attr) && attr.size <= INDEX_LIMIT && GitIndex.parse(await storedBytes(store, attr));
      if (index) indexes.set(path, index);
    }
    return indexes;
  });
}

/** What some paths stand for. Rejects if they split a repository. */
export async function choose(
  workspace: ProjectWorkspace,
  comparison: Comparison,
  paths: readonly string[],
  { verb, withIgnored }: { verb: 'apply' | 'discard'; withIgnored: boolean },
): Promise<Choice> {
  const found = await comparison.diffEntries(['/']);
  const repositories = new Repositories(comparison.host, found);
  const all = await findRenamesByContent(comparison, found, (path) => repositories.of(path) === undefined);
  const changes = all.filter(({ isChange }) => isChange);
  const widened = withOtherHalves(changes, comparison.host.outsideGit === undefined ? paths : withOutsideGit(paths));
  const areas = new Areas(widened);
  const unreviewed = verb === 'apply' ? await findIgnored(workspace, changes, []) : new Set<string>();
  const isWhole = paths.includes('/') && paths.length === 1;
  const leftOut =
    withIgnored || unreviewed.size === 0
      ? new Set<string>()
      : isWhole
        ? unreviewed
        : await findIgnored(workspace, changes, paths);
  const whole = repositories.requireWhole(changes, areas, verb);
  const isInWhole = (path: string, repository = repositories.of(path)): boolean =>
    repository !== undefined && whole.has(repository) && !isSetting(repository, path);
  const isHeld = ({ path }: DiffEntry): boolean => !leftOut.has(path) && (areas.holds(path) || isInWhole(path));
  const above = allAbove(all.filter(isHeld).map(({ path }) => path));
  // A directory above the chosen paths comes along only if they need it made.
  const comesAlong = ({ path, before, after, isChange }: DiffEntry): boolean =>
    isChange ? above.has(path) && isDirectory(after) && !isDirectory(before) : above.has(path) || areas.touches(path);
  return {
    all,
    areas: widened,
    chosen: all.filter((diffEntry) => isHeld(diffEntry) || comesAlong(diffEntry)),
    ignored: changes.filter(({ path }) => leftOut.has(path) && areas.holds(path)),
    unreviewed,
    repositories,
  };
}

/** Either name of a renamed file stands for both. */
function withOtherHalves(changes: readonly DiffEntry[], paths: readonly string[]): string[] {
  const deleted = new Set(changes.filter(({ after }) => !after).map(({ path }) => path));
  const renames = changes.filter(({ from }) => from !== undefined && deleted.has(from));
  const areas = new Areas(paths);
  const chosen = renames.filter(({ path, from }) => areas.holds(path) || areas.holds(from as string));
  const others = chosen.flatMap(({ path, from }) => [path, from as string]).filter((path) => !areas.holds(path));
  return others.length === 0 ? [...paths] : withOtherHalves(changes, [...paths, ...others]);
}

/** Differs whenever these changes do, in their paths, permissions or contents. */
export function digestOf(diffEntries: readonly DiffEntry[], ...more: unknown[]): string {
  const hash = createHash('sha256').update(JSON.stringify(more));
  for (const { path, stored, isChange } of diffEntries) {
    // A directory's times move with what is in it, which has entries of its own here.
    if (isChange) hash.update(JSON.stringify([path, stored?.mode, stored && !isDirectory(stored) && stateOf(stored)]));
  }
  return hash.digest('hex').slice(0, 32);
}

/** The files of which only some hunks are chosen, each as it would be with just those. */
export async function cutToHunks(
  { chosen, repositories }: Choice,
  hunks: Readonly<Record<string, readonly string[]>>,
): Promise<Map<string, DiffEntry>> {
  const byPath = new Map(chosen.map((diffEntry) => [diffEntry.path, diffEntry]));
  const parts = new Map<string, DiffEntry>();
  for (const [given, ids] of Object.entries(hunks)) {
    const path = canonicalPath(given);
    const change = byPath.get(path);
    if (!Array.isArray(ids) || repositories.of(path) !== undefined)
      throw invalidArgument('Hunks are lists of ids, for files outside a git directory.');
    if (!change?.after || !change.isChange) throw hunksGone(path);
    const text = await withHunks(change, ids);
    if (text) parts.set(path, { ...change, stored: undefined, after: versionOf(change.after.mode, text) });
  }
  return parts;
}
