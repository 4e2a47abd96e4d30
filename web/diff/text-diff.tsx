import { type ReactNode, useState, useSyncExternalStore } from 'react';
import type { Sides } from '../../src/server/ui/protocol.js';
import { count } from '../words.js';
import { Line } from './line.js';
import { type LineRow, type Row, rowsOf } from './rows.js';
import { type Source, useSources } from './source.js';

const NARROW = matchMedia('(max-width: 760px)');
/** More at once would freeze the page. */
const ROWS_AT_ONCE = 2000;

function watchWidth(onChange: () => void): () => void {
  NARROW.addEventListener('change', onChange);
  return () => NARROW.removeEventListener('change', onChange);
}

interface TextDiffProps {
  readonly path: string;
  readonly sides: Sides;
  onApply?(hunk: string): void;
}

/** Side by side, or in one column on a narrow screen and for a file that only one side has. */
export function TextDiff({ path, sides, onApply }: TextDiffProps): ReactNode {
  const [before, after] = useSources(path, sides);
  const [opened, setOpened] = useState<ReadonlySet<number>>(new Set());
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const isOneColumn = useSyncExternalStore(watchWidth, () => NARROW.matches) || !sides.before || !sides.after;
  const { hunks } = sides;
  const rows: Row[] = [];
  for (const row of rowsOf(hunks, before.length, { opened, isOneColumn })) if (rows.push(row) > limit) break;
  const hasMore = rows.length > limit;

  const toggle = (start: number): void => {
    const next = new Set(opened);
    if (!next.delete(start)) next.add(start);
    setOpened(next);
  };
  const draw = (row: Row): ReactNode => {
    if (row.kind === 'gap')
      return (
        <button
          type="button"
          key={row.start}
          className="gap"
          aria-expanded={row.isOpen}
          onClick={() => toggle(row.start)}
        >
          {row.isOpen ? 'Hide' : 'Show'} {count(row.size, 'unchanged line')}
        </button>
      );
    if (row.kind !== 'hunk') return <Pair key={`${row.old} ${row.new}`} {...{ row, before, after, isOneColumn }} />;
    if (!onApply && hunks.length === 1) return null;
    return (
      <div key={`hunk ${row.number}`} className="hunk-head">
        <small className="grow">
          Hunk {row.number} of {hunks.length}
        </small>
        {onApply && (
          <button type="button" aria-label={`Apply hunk ${row.number}…`} onClick={() => onApply(row.id)}>
            Apply hunk…
          </button>
        )}
      </div>
    );
  };
  return (
    <div>
      {rows.slice(0, limit).map(draw)}
      {(hasMore || limit > ROWS_AT_ONCE) && (
        <button type="button" className="gap" aria-disabled={!hasMore} onClick={() => setLimit(limit + ROWS_AT_ONCE)}>
          {hasMore ? 'The diff goes on. Show more lines' : 'End of the diff'}
        </button>
      )}
    </div>
  );
}

interface PairProps {
  readonly row: LineRow;
  readonly before: Source;
  readonly after: Source;
  readonly isOneColumn: boolean;
}

function Pair({ row, before, after, isOneColumn }: PairProps): ReactNode {
  const isSame = row.kind === 'same';
  const lineOf = (source: Source, at?: number) => (isSame || at === undefined ? undefined : source.line(at));
  const blank = !isOneColumn && <div className="line blank" />;
  return (
    <div className={isOneColumn ? undefined : 'pair'}>
      {row.old === undefined || (isSame && isOneColumn) ? (
        blank
      ) : (
        <Line source={before} at={row.old} kind={isSame ? 'same' : 'removed'} other={lineOf(after, row.new)} />
      )}
      {row.new === undefined ? (
        blank
      ) : (
        <Line source={after} at={row.new} kind={isSame ? 'same' : 'inserted'} other={lineOf(before, row.old)} />
      )}
    </div>
  );
}
