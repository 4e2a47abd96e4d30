import { type ReactNode, useContext, useState } from 'react';
import type { Filter, Tally, TreePage, TreeRow } from '../../src/server/ui/protocol.js';
import { call, WorkspaceFile } from '../api.js';
import { Empty, Problem } from '../notices.js';
import { go } from '../place.js';
import { count } from '../words.js';
import type { Selection } from './selection.js';
import { useStored } from './stored.js';
import { Tick } from './tick.js';
import { Tree } from './tree.js';

const SIGNS = [
  ['added', '+'],
  ['modified', '~'],
  ['deleted', '−'],
  ['renamed', '→'],
] as const;

export const sumOf = (tally: Tally): number => SIGNS.reduce((sum, [status]) => sum + tally[status], 0);

interface PaneProps {
  readonly page: TreePage;
  readonly filter: Filter;
  readonly selection: Selection;
  readonly shown: string | undefined;
  onScroll(firstRow: number): void;
  onToggle(paths: string[]): void;
  onFold(row: TreeRow): void;
}

/** The tree, below its totals and its filter. */
export function TreePane({ page, filter, selection, shown, onScroll, onToggle, onFold }: PaneProps): ReactNode {
  const workspace = useContext(WorkspaceFile);
  const [read, setRead] = useStored<Record<string, string>>('read', {});
  const [error, setError] = useState<Error | null>(null);
  const { tally, conflicts } = page;

  const show = ({ path, stamp }: TreeRow): void => {
    setRead((stamps) => ({ ...stamps, [path]: stamp }));
    go({ file: path });
  };
  // A tick on a directory must not reach what the filter hides.
  const toggle = (path: string, holdsOthers: boolean): void => {
    setError(null);
    if (!holdsOthers || (filter.text === '' && !filter.onlyConflicts)) onToggle([path]);
    else call(workspace, 'matching', { path, filter }).then(({ paths }) => onToggle(paths), setError);
  };
  return (
    <>
      <div className="bar totals">
        <Tick selection={selection} path="/" onToggle={() => toggle('/', true)} />
        <strong className="grow">{count(sumOf(tally), 'change')}</strong>
        {SIGNS.filter(([status]) => tally[status] > 0).map(([status, sign]) => (
          <small key={status} className={status} title={`${tally[status]} ${status}`}>
            {sign}
            {tally[status].toLocaleString('en')}
          </small>
        ))}
      </div>
      <div className="bar tree-filter">
        <input
          type="text"
          className="grow"
          aria-label="Filter the files"
          placeholder="Filter the files"
          autoCapitalize="off"
          spellCheck={false}
          value={filter.text}
          onChange={({ target }) => go({ files: target.value }, 'replace')}
        />
        {(conflicts > 0 || filter.onlyConflicts) && (
          <button
            type="button"
            title="Show only the conflicts"
            aria-pressed={filter.onlyConflicts}
            onClick={() => go({ conflicts: filter.onlyConflicts ? undefined : 'only' })}
          >
            {count(conflicts, 'conflict')}
          </button>
        )}
      </div>
      <Problem error={error} />
      {page.total === 0 ? (
        <div className="scroller">
          <Empty>No change matches</Empty>
        </div>
      ) : (
        <Tree
          key={JSON.stringify(filter)}
          {...{ page, selection, shown, onScroll, onFold }}
          isRead={({ path, stamp }) => read[path] === stamp}
          onToggle={({ path, below }) => toggle(path, below > 0)}
          onShow={show}
        />
      )}
    </>
  );
}
