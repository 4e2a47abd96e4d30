import { shortList } from '../../../base/errors.js';
import type { Change } from '../../../review/diff/change.js';
import { printableName } from '../../terminal/escape.js';

const FILES_NAMED = 5;

/** Names the files that have no other copy. A renamed one gets its old name back. */
export function describeLosses(discarded: readonly Change[]): string[] {
  const added = discarded.filter(
    ({ status, type, from }) => status === 'added' && type !== 'directory' && from === undefined,
  );
  const names = shortList(
    added.map(({ path }) => printableName(path)),
    FILES_NAMED,
  );
  return added.length === 0 ? [] : [`Lost for good, being only in the workspace: ${names}`];
}
