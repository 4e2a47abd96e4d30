import type { BlindSpots, TimelineFilter } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { some } from '../some.js';
import { readRuns } from './runs.js';
import { allOf, anyOf, contains, endsWith, select } from './sql.js';

/** SQLite limits the depth of an expression. */
const MAX_BEGINNINGS = 200;

/** "Never" is an answer only if the log would have shown it. */
export async function findBlindSpots(
  workspace: Reviewed,
  filter: TimelineFilter,
  isEmpty: boolean,
): Promise<BlindSpots> {
  const { kind, run } = filter;
  const path = filter.pathPart ?? filter.path;
  const wantsReads = kind === 'reads' || (kind === 'all' && (path ?? filter.process ?? run) !== undefined);
  const direct = (wantsReads ? await readRuns(workspace) : []).filter(
    ({ id, start }) => start.fields.mode === 'direct' && id === (run ?? id),
  );
  const [oldest] = await select<{ seq: number; time: number }>(
    workspace,
    'SELECT seq, time FROM sluice_audit ORDER BY seq LIMIT 1',
  );
  return {
    directRuns: some(direct.map(({ name }) => name)),
    prunedBefore: oldest && oldest.seq > 1 && kind !== 'calls' ? oldest.time : null,
    otherName: isEmpty && kind === 'reads' && path !== undefined ? await otherNameOf(workspace, path) : null,
  };
}

/** A read is logged under the name that the file had then. One through a symbolic link has the target's name. */
async function otherNameOf(workspace: Reviewed, part: string): Promise<string | null> {
  // Each beginning of the text could be the end of a renamed directory's path.
  const beginnings = [...part.matchAll(/(?<=.)[/*]/gs)].map(({ index, 0: next }) =>
    part.slice(0, next === '*' ? index + 1 : index),
  );
  const directories = beginnings.slice(0, MAX_BEGINNINGS).map((text) => endsWith('path', text));
  const [where, ...parameters] = anyOf(
    allOf([`op = 'rename'`], anyOf(contains('path', part), ...directories)),
    allOf([`op = 'link'`], contains(`detail ->> 'target'`, part)),
  );
  const [found] = await select<{ name: string }>(
    workspace,
    `SELECT CAST(coalesce(detail ->> 'to', path) AS BLOB) AS name FROM sluice_audit
     WHERE op IN ('rename', 'link') AND (${where}) AND outcome = 'ok' LIMIT 1`,
    ...parameters,
  );
  return found?.name ?? null;
}
