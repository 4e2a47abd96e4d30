import { isFile } from '../../fs/mode.js';
import { hashStored } from '../../workspace/stored-files.js';
import type { Comparison, DiffEntry } from './comparison.js';

/**
 * Adds the renames that the overlay didn't see, as in direct mode or by a copy and a deletion: a changed file that has
 * the very contents of a deleted one. Only files whose sizes match are read.
 */
export async function findRenamesByContent(
  comparison: Comparison,
  diffEntries: readonly DiffEntry[],
  mayMove: (path: string) => boolean,
): Promise<DiffEntry[]> {
  const { store, project } = comparison;
  const known = new Set(diffEntries.map(({ from }) => from));
  const changes = diffEntries.filter(({ isChange, path }) => isChange && mayMove(path));
  const arrivals = changes.filter(({ from, after }) => from === undefined && isFile(after) && after?.size);
  const sizes = new Set(arrivals.map(({ after }) => after?.size));
  const sources = new Map<string, string[]>();
  const wantedSizes = new Set<number>();
  // Reversed, so that popping pairs equal files in the order of their paths.
  for (const { path, original, after } of changes.toReversed()) {
    if (after || !original || !isFile(original) || !sizes.has(original.size) || known.has(path)) continue;
    const current = original.sha256 === null ? project.stat(path) : undefined;
    const sha256 =
      current?.stamp === original.stamp ? comparison.hashInProject(path, current, project) : original.sha256;
    if (sha256 !== null) sources.get(sha256)?.push(path) ?? sources.set(sha256, [path]);
    wantedSizes.add(original.size);
  }
  const found = new Map<string, string | undefined>();
  await comparison.workspace.read(async () => {
    for (const { path, stored } of arrivals)
      if (stored && wantedSizes.has(stored.size)) found.set(path, sources.get(await hashStored(store, stored))?.pop());
  });
  const stamps = new Map(changes.map(({ path, original }) => [path, original?.stamp]));
  return diffEntries.map((each) => {
    const from = found.get(each.path);
    if (from === undefined || !each.stored) return each;
    // A rename keeps a file's time, and a stamp has the time in its middle.
    const mtimeNs = BigInt(each.stored.mtime) * 1_000_000_000n + BigInt(each.stored.mtimeNsec);
    return { ...each, from, isCopy: !stamps.get(from)?.includes(`:${mtimeNs}:`) };
  });
}
