import { type ReactNode, useCallback, useState } from 'react';
import type { Marks, Some, TreeRow } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';
import { ChangeView } from '../diff/change.js';
import { Empty, Problem, SomeOf } from '../notices.js';
import { go, usePlace } from '../place.js';
import { count, printable } from '../words.js';
import { Selection } from './selection.js';
import { SettleDialog } from './settle-dialog.js';
import { Tick, Tree } from './tree.js';

/** The page holds the block of rows that is in sight, the one before, and two after. */
const BLOCK_ROWS = 100;

const onShow = (file: string | undefined): void => go({ file });

export function Changes({ base }: { base: string | null }): ReactNode {
  const shown = usePlace().file;
  const [opened, setOpened] = useState<Marks>([]);
  const [offset, setOffset] = useState(0);
  const [selection, setSelection] = useState(new Selection());
  const [action, setAction] = useState<'apply' | 'discard'>();
  const [done, setDone] = useState<{ text: string; notes?: Some<string> }>();
  const { data: page, error } = useRead('tree', { opened, offset, limit: 4 * BLOCK_ROWS }, { everyMs: 1000 });

  const onScroll = useCallback((row: number) => setOffset(Math.max(0, row - (row % BLOCK_ROWS) - BLOCK_ROWS)), []);
  const toggle = (path: string): void => setSelection(selection.toggled(path));
  const fold = ({ path, isOpen }: TreeRow): void =>
    setOpened([...opened.filter(([other]) => other !== path), [path, !isOpen]]);
  const finish = (text: string, notes?: Some<string>): void => {
    setDone({ text, notes });
    setAction(undefined);
    setSelection(new Selection());
    if (shown !== undefined && selection.has(shown)) onShow(undefined);
  };

  if (error) return <Problem error={error} />;
  if (!page) return <Empty>Comparing…</Empty>;
  const { added, modified, deleted } = page.tally;
  const isIdle = selection.marks.length === 0;
  return (
    <>
      {done && (
        <div className="notice good request" role="status">
          <div className="grow">
            {done.text}
            {done.notes && <SomeOf list={done.notes}>{printable}</SomeOf>}
          </div>
          <button type="button" onClick={() => setDone(undefined)}>
            Dismiss
          </button>
        </div>
      )}
      {page.total === 0 ? (
        <Empty>No changes</Empty>
      ) : (
        <div className={shown === undefined ? 'changes' : 'changes showing'}>
          <section className="list">
            <div className="bar">
              <Tick selection={selection} path="/" onToggle={toggle} />
              <strong className="grow">{count(added + modified + deleted, 'change')}</strong>
              <small title={`${added} added, ${modified} modified, ${deleted} deleted`}>
                <span className="added">+{added}</span> <span className="modified">~{modified}</span>{' '}
                <span className="deleted">−{deleted}</span>
              </small>
            </div>
            <Tree {...{ page, selection, shown, onScroll, onShow }} onToggle={toggle} onFold={fold} />
            <div className="bar actions">
              <button type="button" disabled={isIdle} onClick={() => setAction('discard')}>
                Discard…
              </button>
              {base !== null && (
                <button type="button" className="primary" disabled={isIdle} onClick={() => setAction('apply')}>
                  Apply…
                </button>
              )}
            </div>
          </section>
          <section className="detail" aria-label="Change">
            {shown === undefined ? (
              <Empty>
                Choose a file to see its change, and tick what you want to apply or discard.
                <br />
                <kbd>↑</kbd> <kbd>↓</kbd> move, <kbd>Enter</kbd> shows, <kbd>Space</kbd> ticks.
              </Empty>
            ) : (
              <ChangeView key={shown} path={shown} version={page.version} onClose={() => onShow(undefined)} />
            )}
          </section>
        </div>
      )}
      {action && (
        <SettleDialog
          {...{ action, base }}
          chosen={selection.marks}
          onDone={finish}
          onClose={() => setAction(undefined)}
        />
      )}
    </>
  );
}
