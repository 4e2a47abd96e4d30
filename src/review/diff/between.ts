import { compareNames } from '../../base/names.js';
import { isFile, isSymlink } from '../../fs/mode.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import { isSameState } from '../../workspace/stored-files.js';
import type { Difference, Version } from './change.js';
import { Comparison, type DiffEntry } from './comparison.js';

async function hashOf({ store }: WorkspaceCore, version: Version): Promise<string | undefined> {
  const content = await version.content();
  if (!content) return undefined;
  const hash = store.hashing.start();
  for await (const piece of content) hash.update(piece);
  return hash.digest('hex');
}

/** What differs from one state to another, sorted by path. */
export async function differencesBetween(
  from: WorkspaceCore,
  to: WorkspaceCore,
  areas: readonly string[],
): Promise<Difference[]> {
  const [earlier, later] = [new Comparison(from), new Comparison(to)];
  const byPath = (diffEntries: DiffEntry[]): Map<string, DiffEntry> =>
    new Map(diffEntries.map((each) => [each.path, each]));
  const [olds, news] = [byPath(await earlier.diffEntries(areas)), byPath(await later.diffEntries(areas))];
  const differences: Difference[] = [];
  for (const path of new Set([...olds.keys(), ...news.keys()])) {
    const [old, current] = [olds.get(path), news.get(path)];
    if (old?.stored && current?.stored && isSameState(old.stored, current.stored)) continue;
    const before = old ? old.after : current?.before;
    const after = current ? current.after : later.inProject(path);
    const hasContent = isFile(before) || isSymlink(before);
    const isSame =
      before && after
        ? before.mode === after.mode &&
          (!hasContent || (before.size === after.size && (await hashOf(from, before)) === (await hashOf(to, after))))
        : before === after;
    if (!isSame) differences.push({ path, before, after });
  }
  return differences.sort((a, b) => compareNames(a.path, b.path));
}
