import { type CSSProperties, type ReactNode, useCallback, useEffect, useRef, useState } from 'react';
import type { Action, Marks, Some, TreePage, TreeRow } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';
import { ChangeView } from '../diff/change.js';
import { Empty, Problem, SomeOf } from '../notices.js';
import { go, usePlace } from '../place.js';
import { printable } from '../words.js';
import { ActionDialog } from './action-dialog.js';
import { Selection } from './selection.js';
import { Splitter } from './splitter.js';
import { useStored } from './stored.js';
import { sumOf, TreePane } from './tree-pane.js';
import { UpdateDialog } from './update-dialog.js';

/** The page holds the block of rows that is in sight, the one before, and two after. */
const BLOCK_ROWS = 100;

const closeFile = (): void => go({ file: undefined });

export function Changes({ base }: { base: string | null }): ReactNode {
  const { file: shown, files = '', conflicts } = usePlace();
  const filter = { text: files, onlyConflicts: conflicts === 'only' };
  const [opened, setOpened] = useStored<Marks>('opened', []);
  const [ticked, setTicked] = useStored<Marks>('ticked', []);
  const [width, setWidth] = useStored('tree width', 320);
  const [offset, setOffset] = useState(0);
  const [action, setAction] = useState<Action | 'update'>();
  const [done, setDone] = useState<Done>();
  const reveal = shown?.startsWith('/') ? shown : undefined;
  const request = { opened, reveal, filter, offset, limit: 4 * BLOCK_ROWS };
  const { data, error } = useRead('tree', request, { everyMs: 1000 });
  // A failed call leaves the last tree in view.
  const [page, setPage] = useState<TreePage>();
  if (data && data !== page) setPage(data);

  const selection = new Selection(ticked);
  const onScroll = useCallback((row: number) => setOffset(Math.max(0, row - (row % BLOCK_ROWS) - BLOCK_ROWS)), []);
  const onToggle = (paths: string[]): void => setTicked((marks) => new Selection(marks).toggled(paths).marks);
  const onFold = ({ path, isOpen }: TreeRow): void =>
    setOpened((marks) => [...marks.filter(([other]) => other !== path), [path, !isOpen]]);
  const onClose = (): void => setAction(undefined);
  const onDone = (text: string, notes: Some<string>): void => {
    setDone({ text, notes });
    setAction(undefined);
    if (action !== 'apply' && action !== 'discard') return;
    setTicked(() => []);
    if (shown !== undefined && selection.has(shown)) closeFile();
  };
  const onReport = ([text, ...first]: string[] = []): void =>
    setDone(text === undefined ? undefined : { text, notes: { first, total: first.length } });
  const opens = (wanted: Action | 'update', label: string, isOn = true): ReactNode => (
    <button
      type="button"
      className={wanted === 'apply' ? 'primary' : undefined}
      disabled={!isOn}
      onClick={() => setAction(wanted)}
    >
      {label}
    </button>
  );

  if (!page) return error ? <Problem error={error} /> : <Empty>Comparing…</Empty>;
  const projectActions = base !== null && (
    <>
      {opens('update', 'Update…')}
      {page.canUndo && opens('undo', 'Undo apply…')}
    </>
  );
  return (
    <>
      <Problem error={error} />
      {done && <Result done={done} onDismiss={() => setDone(undefined)} />}
      {base !== null && <ConflictFinder />}
      {sumOf(page.tally) === 0 ? (
        <div className="no-changes">
          <Empty>No changes</Empty>
          {projectActions}
        </div>
      ) : (
        <div className={shown === undefined ? 'changes' : 'changes showing'}>
          <section className="list" style={{ '--width': `${width}px` } as CSSProperties}>
            <TreePane {...{ page, filter, selection, shown, onScroll, onToggle, onFold }} />
            <div className="bar actions">
              {opens('discard', 'Discard…', ticked.length > 0)}
              {base !== null && opens('apply', 'Apply…', ticked.length > 0)}
              {projectActions}
            </div>
          </section>
          <Splitter width={width} onResize={(pixels) => setWidth(() => pixels)} />
          <section className="detail" aria-label="Change">
            {shown === undefined ? (
              <Empty>
                Choose a file to see its change, and tick what you want to apply or discard.
                <br />
                <kbd>↑</kbd> <kbd>↓</kbd> move, <kbd>Enter</kbd> shows, <kbd>Space</kbd> ticks.
              </Empty>
            ) : (
              <ChangeView key={shown} path={shown} version={page.version} onReport={onReport} onClose={closeFile} />
            )}
          </section>
        </div>
      )}
      {action === 'update' && <UpdateDialog {...{ base, onDone, onClose }} />}
      {action && action !== 'update' && <ActionDialog {...{ action, base, onDone, onClose }} chosen={ticked} />}
    </>
  );
}

/** Starts only once the tree is drawn, whose next answer has the marks. */
function ConflictFinder(): null {
  useRead('findConflicts', {}, { everyMs: 1000 });
  return null;
}

interface Done {
  readonly text: string;
  readonly notes: Some<string>;
}

/** Takes the focus, since the button that opened the dialog is now disabled or gone, and hands it on to the tree. */
function Result({ done, onDismiss }: { done: Done; onDismiss(): void }): ReactNode {
  const button = useRef<HTMLButtonElement>(null);
  const announced = useRef<Done>(null);
  useEffect(() => {
    if (announced.current !== done) button.current?.focus();
    announced.current = done;
  }, [done]);
  const dismiss = (): void => {
    document.querySelector<HTMLElement>('.changes .tree, .no-changes button')?.focus();
    onDismiss();
  };
  return (
    <div className="notice good request" role="status">
      <div className="grow">
        {printable(done.text)}
        <SomeOf list={done.notes}>{printable}</SomeOf>
      </div>
      <button type="button" ref={button} onClick={dismiss}>
        Dismiss
      </button>
    </div>
  );
}
