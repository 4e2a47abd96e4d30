import type { Layers } from '../overlay/layers.js';
import { invalidArgument } from '../vfs/errors.js';
import { isDirectory } from '../vfs/mode.js';
import { allAbove, canonicalPath } from '../vfs/paths.js';
import { Areas } from './areas.js';
import { versionOf } from './change.js';
import { Comparison, type Departure } from './comparison.js';
import { isSetting, Repositories } from './git-repositories.js';
import { hunksGone, withHunks } from './hunks.js';

export interface Choice {
  readonly all: Departure[];
  /** The changes to apply, and what is no change around them, sorted by path. */
  readonly chosen: Departure[];
  readonly repositories: Repositories;
}

/** What some paths stand for. Rejects if they split a repository. */
export async function choose(layers: Layers, paths: readonly string[], verb: 'apply' | 'discard'): Promise<Choice> {
  const widened = new Repositories(layers.host).widen(paths);
  const all = await new Comparison(layers.store, layers).departures(widened);
  const repositories = new Repositories(layers.host, all);
  const areas = new Areas(paths);
  const changes = all.filter(({ isChange }) => isChange);
  const whole = repositories.requireWhole(changes, areas, verb);
  const isInWhole = (path: string, repository = repositories.of(path)): boolean =>
    repository !== undefined && whole.has(repository) && !isSetting(repository, path);
  const isHeld = ({ path }: Departure): boolean => areas.holds(path) || isInWhole(path);
  const above = allAbove(all.filter(isHeld).map(({ path }) => path));
  // A directory above the chosen paths comes along only if they need it made.
  const comesAlong = ({ path, before, after, isChange }: Departure): boolean =>
    (above.has(path) || areas.touches(path)) && (!isChange || (isDirectory(after) && !isDirectory(before)));
  return { all, chosen: all.filter((departure) => isHeld(departure) || comesAlong(departure)), repositories };
}

/** The files of which only some hunks are chosen, each as it would be with just those. */
export async function cutToHunks(
  { chosen, repositories }: Choice,
  hunks: Readonly<Record<string, readonly string[]>>,
): Promise<Map<string, Departure>> {
  const byPath = new Map(chosen.map((departure) => [departure.path, departure]));
  const parts = new Map<string, Departure>();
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
