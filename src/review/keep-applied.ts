import { compareNames } from '../base/names.js';
import { isFile } from '../fs/mode.js';
import type { Layers } from '../fs/overlay/layers.js';
import { PastDriver } from '../fs/store/snapshots/past-driver.js';
import type { Store } from '../fs/store/store.js';
import { AUDIT, ORIGINAL_TEXTS, ORIGINALS, PIN, PIN_KEY, type SnapshotRow } from '../fs/store/tables.js';
import { ROOT } from '../fs/vfs.js';
import { discardArea, followBelow } from './apply/drop-applied.js';
import { isSetting, Repositories } from './git/repositories.js';

const PAGE_EVENTS = 1000;

/** The paths that were applied after a time, and not taken back. Only inside a transaction. */
async function appliedSince({ rows }: Store, time: number): Promise<string[]> {
  const standing = new Map<string, number>();
  for (let below: number | undefined; ; ) {
    const page = await rows.scan(AUDIT, { below, descending: true, limit: PAGE_EVENTS });
    for (const { op, path, time: at } of page) {
      if (at > time && path !== null && (op === 'apply' || op === 'undo-apply'))
        standing.set(path, (standing.get(path) ?? 0) + (op === 'apply' ? 1 : -1));
    }
    const oldest = page.at(-1);
    if (!oldest || oldest.time <= time) return [...standing].flatMap(([path, times]) => (times > 0 ? path : []));
    below = oldest.seq;
  }
}

/**
 * After a restore to `target`: what has been applied since is the project's now, and must not become a change again.
 * `before` is the workspace just before the restore. Only inside that transaction.
 */
export async function keepApplied(layers: Layers, target: SnapshotRow, before: SnapshotRow): Promise<void> {
  const { store, tree, originals, pins } = layers;
  const paths = (await appliedSince(store, target.takenAt)).sort(compareNames);
  if (paths.length === 0) return;
  await store.rows.flush();
  const past = new PastDriver(store, before);
  const finder = new Repositories(layers.host);
  const repositories = new Set(
    paths.flatMap((path) => [finder.of(path) ?? []].flat().filter((each) => !isSetting(each, path))),
  );
  if (repositories.size > 0) {
    const manifest = (await past.get(PIN, [PIN_KEY]))?.manifest;
    await pins?.switchTo(manifest === undefined ? undefined : pins.load(manifest));
  } else await pins?.refresh(paths);
  for (const repository of repositories) await discardArea(store, layers, repository);
  const isMounted = await tree.inodes.holds.isOpen(ROOT);
  for (const path of paths.toReversed()) {
    // A file of which only some hunks were applied still has the others.
    const [original, text] = [await past.get(ORIGINALS, [path]), await past.get(ORIGINAL_TEXTS, [path])];
    const isPartlyApplied = original?.stamp === '' && isFile(await tree.entries.at(path));
    if (isPartlyApplied) await originals.record(path, original, original.sha256, text?.data);
    else await followBelow(layers, path, isMounted);
  }
}
