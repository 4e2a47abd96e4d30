import type { Change } from '../../review/change.js';
import { printableName } from './escape.js';
import { count } from './words.js';

const SUMMARY_LINES = 10;
const STATUSES = ['added', 'modified', 'deleted'] as const;
const STATUS_LETTERS = { added: 'A', modified: 'M', deleted: 'D' };
const TYPE_LETTERS = { file: 'f', directory: 'd', symlink: 'l', special: 'f' };

export function changeLine({ status, type, path }: Change): string {
  return `${STATUS_LETTERS[status]} ${TYPE_LETTERS[type]} ${printableName(path)}`;
}

/** `3 changes (1 added, 2 deleted)`. */
export function tally(changes: readonly Change[]): string {
  const parts = STATUSES.flatMap((status) => {
    const matching = changes.filter((change) => change.status === status).length;
    return matching > 0 ? `${matching} ${status}` : [];
  });
  return parts.length > 0 ? `${count(changes.length, 'change')} (${parts.join(', ')})` : 'no changes';
}

/** A few lines for any number of changes. When not all fit, deletions come first and the rest are counted. */
export function summarize(changes: readonly Change[]): string[] {
  if (changes.length <= SUMMARY_LINES) return changes.map(changeLine);
  const gravestFirst = STATUSES.toReversed().flatMap((status) => changes.filter((change) => change.status === status));
  const shown = gravestFirst.slice(0, SUMMARY_LINES - 1);
  return [...shown.map(changeLine), `... and ${tally(gravestFirst.slice(shown.length))}`];
}
