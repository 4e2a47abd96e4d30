import type { SnapshotRow } from '../tables.js';
import { UNDOABLE } from './snapshots.js';

/**
 * The ids of the snapshots that take back what was done last: the one that `undo` goes to, its run's if it is a
 * prompt's, and those of the latest apply and the latest undo since then.
 */
export function latestUndo(all: readonly SnapshotRow[]): Set<number> {
  const standing = all.filter(({ kind, isUndone }) => UNDOABLE.includes(kind) && !isUndone);
  const latest = standing.at(-1);
  const since = all.filter(({ id }) => id > (latest?.id ?? 0));
  const needed = [
    latest,
    latest?.kind === 'prompt' ? standing.findLast(({ kind }) => kind === 'run') : undefined,
    since.findLast(({ kind }) => kind === 'apply'),
    since.findLast(({ kind }) => kind === 'undo'),
  ];
  return new Set(needed.flatMap((snapshot) => snapshot?.id ?? []));
}
