// Keeps old copies of ignored trees, such as node_modules, from piling up in automatic snapshots. A snapshot goes
// whole and the oldest go first, so each one that stays is exact, and `undo` ends sooner instead of skipping a step.
import { existsSync } from 'node:fs';
import { latestUndo } from '../../fs/store/snapshots/latest-undo.js';
import type { SnapshotRow } from '../../fs/store/tables.js';
import { sizeOnDisk } from '../../workspace/catalog/catalog.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { Ignored } from '../diff/ignored.js';
import { isLasting, weighIgnored } from './weights.js';

/** For old ignored files, beside the heaviest step's. That one is free, so that one reinstall never costs an undo. */
const ALLOWANCE = 16 * 2 ** 20;

/**
 * Resolves to the snapshots that it removed. It is safe during a run, but holds the write lock for a time that grows
 * with what was replaced, so nothing that a person waits for should wait for it.
 */
export async function pruneHeavySnapshots(local: LocalWorkspace): Promise<SnapshotRow[]> {
  const { layers, store } = local;
  const size = sizeOnDisk(local.path);
  if (!layers || size <= ALLOWANCE || !existsSync(layers.host.root)) return [];
  const ignored = await Ignored.in(layers);
  const { removed, isWorthCompacting } = await local.write(async () => {
    const weights = await weighIgnored(store, ignored);
    const surplus = beyondAllowance(await store.snapshots.list(), weights);
    const freed = [...surplus].reduce((sum, id) => sum + (weights.get(id) ?? 0), 0);
    return {
      removed: await store.snapshots.remove(({ id }) => surplus.has(id)),
      // Less than that is the room that the next install will reuse.
      isWorthCompacting: freed > size / 2 && !(await store.leases.isInUse()),
    };
  });
  if (isWorthCompacting) await local.compact();
  return removed;
}

function beyondAllowance(all: readonly SnapshotRow[], weights: ReadonlyMap<number, number>): Set<number> {
  const needed = latestUndo(all);
  const surplus = new Set<number>();
  let [total, heaviest] = [0, 0];
  for (const snapshot of all.toReversed()) {
    const weight = weights.get(snapshot.id) ?? 0;
    [total, heaviest] = [total + weight, Math.max(heaviest, weight)];
    if (total - heaviest > ALLOWANCE && !isLasting(snapshot) && !needed.has(snapshot.id)) surplus.add(snapshot.id);
  }
  return surplus;
}
