import type { Moment } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { type Row, selectEvents, toMoments } from './moments.js';
import {
  allOf,
  anyOf,
  type Condition,
  directoriesAbove,
  END_OF_LOG,
  fieldsOf,
  IS_WRITE,
  isAt,
  renamesFrom,
  renamesTo,
} from './sql.js';
import { type Stretch, standingStretches } from './standing.js';

/** Each can cost a scan of the log. */
const MAX_RENAMES_FOLLOWED = 16;

/** The event that made a changed file what it is now. */
export async function whoChanged(workspace: Reviewed, path: string): Promise<Moment | null> {
  const difference = await workspace.difference(path);
  if (!difference) return null;
  const log = new StandingLog(workspace, await standingStretches(workspace));
  const row = await (difference.after ? whoWrote(log, path) : whoRemoved(log, path));
  return row ? ((await toMoments(workspace, [row]))[0] ?? null) : null;
}

/** Follows the file back through renames of its directories. If nobody wrote it, the latest rename brought it here. */
async function whoWrote(log: StandingLog, present: string): Promise<Row | undefined> {
  let [path, below] = [present, END_OF_LOG];
  let mover: Row | undefined;
  for (let followed = 0; followed < MAX_RENAMES_FOLLOWED; followed++) {
    const above = directoriesAbove(path);
    const written = allOf(isAt(path), [`${IS_WRITE} AND op <> 'delete'`]);
    const row = await log.last(anyOf(written, renamesTo(path, ...above), discards(path)), below);
    if (!row || row.op === 'discard') break;
    const to = destinationOf(row);
    if (row.path === path || !above.includes(to)) return row;
    mover ??= row;
    [path, below] = [row.path + path.slice(to.length), row.id];
  }
  return mover;
}

/** Follows the file on through renames of its directories. If nobody deleted it, the first rename took it away. */
async function whoRemoved(log: StandingLog, absent: string): Promise<Row | undefined> {
  // Not a write, which is logged at close and so can follow the deletion.
  const cameOrWent = allOf(isAt(absent), [`op IN ('create', 'mkdir', 'symlink', 'link', 'delete', 'rename')`]);
  const last = await log.last(anyOf(cameOrWent, renamesTo(absent), discards(absent)), END_OF_LOG);
  if (last?.path === absent && (last.op === 'delete' || last.op === 'rename')) return last;
  let [path, after] = [absent, last?.id ?? 0];
  let mover: Row | undefined;
  for (let followed = 0; followed < MAX_RENAMES_FOLLOWED; followed++) {
    const deleted = allOf([`op = 'delete'`], isAt(path));
    const row = await log.first(anyOf(deleted, renamesFrom(path, ...directoriesAbove(path))), after);
    if (!row) break;
    if (row.op === 'delete') return row;
    mover ??= row;
    [path, after] = [destinationOf(row) + path.slice(row.path?.length), row.id];
  }
  return mover;
}

const discards = (path: string): Condition => allOf([`op = 'discard'`], isAt(path, '/', ...directoriesAbove(path)));

const destinationOf = ({ detail }: Row): string => String(fieldsOf(detail).to);

/** The log without what was refused, and without what a restore has taken back. */
class StandingLog {
  constructor(
    private readonly workspace: Reviewed,
    private readonly newestFirst: readonly Stretch[],
  ) {}

  last(condition: Condition, below: number): Promise<Row | undefined> {
    const stretches = this.newestFirst.map((stretch) => ({ ...stretch, below: Math.min(stretch.below, below) }));
    return this.find(condition, stretches, 'DESC');
  }

  first(condition: Condition, after: number): Promise<Row | undefined> {
    const stretches = this.newestFirst.map((stretch) => ({ ...stretch, from: Math.max(stretch.from, after + 1) }));
    return this.find(condition, stretches.reverse(), 'ASC');
  }

  private async find(condition: Condition, stretches: Stretch[], order: 'ASC' | 'DESC'): Promise<Row | undefined> {
    for (const { from, below } of stretches) {
      const within = allOf(['seq >= ? AND seq < ?', from, below], condition, [`outcome = 'ok'`]);
      const [row] = await selectEvents(this.workspace, within, order, 1);
      if (row) return row;
    }
    return undefined;
  }
}
