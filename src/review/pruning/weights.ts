import { OldContents } from '../../fs/store/snapshots/old-contents.js';
import type { Store } from '../../fs/store/store.js';
import type { SnapshotRow } from '../../fs/store/tables.js';
import type { Ignored } from '../diff/ignored.js';

const WEIGHTS_KEY = 'snapshot_weights';

/** The person asked for the one kind, and `apply --undo` needs the other. */
export const isLasting = ({ kind }: SnapshotRow): boolean => kind === 'manual' || kind === 'apply';

/**
 * By snapshot id, the bytes of ignored files that were replaced or deleted between it and the next. Each finished
 * stretch is weighed once, and remembered. Only inside a transaction.
 */
export async function weighIgnored(store: Store, ignored: Ignored): Promise<Map<number, number>> {
  const all = await store.snapshots.list();
  const known = (await store.setting<Record<string, number>>(WEIGHTS_KEY)) ?? {};
  const remembered: Record<string, number> = {};
  const weights = new Map<number, number>();
  const contents = new OldContents(store);
  let lasting: SnapshotRow | undefined;
  await store.rows.flush();
  for (const [i, snapshot] of all.entries()) {
    if (isLasting(snapshot)) lasting = snapshot;
    const next = all[i + 1];
    const stretch = [snapshot.takenAt, snapshot.id, next?.id, lasting?.id].join();
    let weight = known[stretch];
    if (weight === undefined) {
      weight = 0;
      for await (const { path, bytes } of contents.between(snapshot.id, next?.id ?? Number.MAX_SAFE_INTEGER, lasting))
        if (ignored.has(path, false)) weight += bytes;
    }
    weights.set(snapshot.id, weight);
    if (next) remembered[stretch] = weight;
  }
  await store.saveSetting(WEIGHTS_KEY, remembered);
  return weights;
}
