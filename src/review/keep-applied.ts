import { compareNames } from '../base/names.js';
import { isDirectory, isFile, typeOf } from '../fs/mode.js';
import { MERGE_LIMIT } from '../fs/overlay/originals.js';
import { PastDriver } from '../fs/store/snapshots/past-driver.js';
import type { Store } from '../fs/store/store.js';
import { AUDIT, ORIGINAL_TEXTS, ORIGINALS, PIN, PIN_KEY, type SnapshotRow } from '../fs/store/tables.js';
import type { ProjectWorkspace } from '../workspace/core.js';
import { discardArea, followBelow } from '../workspace/follow.js';
import { hashStored, storedBytes } from '../workspace/stored-files.js';
import { Comparison } from './diff/comparison.js';
import { hasEdits } from './diff/merge.js';
import { isSetting, Repositories } from './git/repositories.js';

const PAGE_EVENTS = 1000;
const REWINDS = new Set(['restore', 'discard']);

/**
 * The paths that were applied after a time, and not taken back. `wasDetour` says that work was dropped or rewound
 * before such an apply, which then need not have held all that the workspace had at that time.
 */
async function appliedSince({ rows }: Store, time: number): Promise<{ paths: string[]; wasDetour: boolean }> {
  let wasDetour = false;
  const standing = new Map<string, number>();
  for (let below: number | undefined; ; ) {
    const page = await rows.scan(AUDIT, { below, descending: true, limit: PAGE_EVENTS });
    for (const { op, path, time: at } of page) {
      if (at > time && path !== null && (op === 'apply' || op === 'undo-apply'))
        standing.set(path, (standing.get(path) ?? 0) + (op === 'apply' ? 1 : -1));
      wasDetour ||= at >= time && standing.size > 0 && REWINDS.has(op);
    }
    const oldest = page.at(-1);
    if (!oldest || oldest.time < time)
      return { paths: [...standing].flatMap(([path, times]) => (times > 0 ? path : [])).sort(compareNames), wasDetour };
    below = oldest.seq;
  }
}

/** Whether the project has all that the workspace has changed at a path. */
async function isInProject(workspace: ProjectWorkspace, path: string): Promise<boolean> {
  const { store, tree, originals, host } = workspace.layers;
  const [stored, current] = [await tree.entries.at(path), host.stat(path)];
  if (!stored) return !current || !(await originals.isDeleted(path));
  if (isDirectory(stored)) return true;
  if (!current || typeOf(current) !== typeOf(stored)) return false;
  const comparison = new Comparison(workspace);
  if (current.size === stored.size && comparison.hashInProject(path, current) === (await hashStored(store, stored)))
    return true;
  const [old, text] = [await originals.text(path), host.readFile(path, MERGE_LIMIT)];
  if (!old || !text || !isFile(stored) || stored.size > MERGE_LIMIT) return false;
  return hasEdits(Buffer.from(old), await storedBytes(store, stored), text);
}

/**
 * After a restore to `target`: what has been applied since is the project's now, and must not become a change again.
 * `before` is the workspace just before the restore. Only inside that transaction.
 */
export async function keepApplied(
  workspace: ProjectWorkspace,
  target: SnapshotRow,
  before: SnapshotRow,
): Promise<void> {
  const { layers } = workspace;
  const { store, tree, originals, pins } = layers;
  const applied = await appliedSince(store, target.takenAt);
  if (applied.paths.length === 0) return;
  await store.rows.flush();
  const past = new PastDriver(store, before);
  const finder = new Repositories(layers.host);
  const paths: string[] = [];
  for (const path of applied.paths) {
    // What an undo goes back to has led to what was applied. Any other snapshot may hold work that never was.
    const isInGit = finder.of(path) !== undefined;
    if (before.kind === 'undo' || (isInGit ? !applied.wasDetour : await isInProject(workspace, path))) paths.push(path);
  }
  const repositories = new Set(
    paths.flatMap((path) => [finder.of(path) ?? []].flat().filter((each) => !isSetting(each, path))),
  );
  if (repositories.size > 0) {
    const manifest = (await past.get(PIN, [PIN_KEY]))?.manifest;
    await pins?.switchTo(manifest === undefined ? undefined : pins.load(manifest));
  } else await pins?.refresh(paths);
  for (const repository of repositories) await discardArea(store, layers, repository);
  const isMounted = await store.leases.isHeld('serve');
  for (const path of paths.toReversed()) {
    // A file of which only some hunks were applied still has the others.
    const [original, text] = [await past.get(ORIGINALS, [path]), await past.get(ORIGINAL_TEXTS, [path])];
    const isPartlyApplied = original?.stamp === '' && isFile(await tree.entries.at(path));
    if (isPartlyApplied) await originals.record(path, original, original.sha256, text?.data);
    else await followBelow(layers, path, isMounted);
  }
}
