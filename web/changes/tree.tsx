import { useVirtualizer } from '@tanstack/react-virtual';
import {
  type KeyboardEvent,
  type ReactNode,
  useEffect,
  useLayoutEffect,
  useRef,
  useState,
  useSyncExternalStore,
} from 'react';
import type { Status, TreePage, TreeRow } from '../../src/server/ui/protocol.js';
import { printable, printableName } from '../words.js';
import type { Selection } from './selection.js';
import { Tick } from './tick.js';

const MAX_INDENT = 10;
const TOUCH = matchMedia('(max-width: 760px), (pointer: coarse)');

function onTouchChange(listener: () => void): () => void {
  TOUCH.addEventListener('change', listener);
  return () => TOUCH.removeEventListener('change', listener);
}

const nameOf = (path: string): string => path.slice(path.lastIndexOf('/') + 1);
const rowAt = ({ rows, offset }: TreePage, index: number): TreeRow | undefined => rows[index - offset];

function indexOf({ rows, offset }: TreePage, path: string | undefined): number | undefined {
  const at = rows.findIndex((row) => row.path === path);
  return at < 0 ? undefined : offset + at;
}

interface TreeProps {
  readonly page: TreePage;
  readonly selection: Selection;
  readonly shown: string | undefined;
  isRead(row: TreeRow): boolean;
  onScroll(firstRow: number): void;
  onToggle(row: TreeRow): void;
  onFold(row: TreeRow): void;
  onShow(row: TreeRow): void;
}

export function Tree({ page, selection, shown, isRead, onScroll, onToggle, onFold, onShow }: TreeProps): ReactNode {
  const scroller = useRef<HTMLDivElement>(null);
  const rowPixels = useSyncExternalStore(onTouchChange, () => (TOUCH.matches ? 44 : 30));
  const list = useVirtualizer({
    count: page.total,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowPixels,
    overscan: 10,
  });
  // biome-ignore lint/correctness/useExhaustiveDependencies: the list remembers the rows' heights
  useEffect(() => list.measure(), [list, rowPixels]);
  const items = list.getVirtualItems();
  const firstRow = items[0]?.index ?? 0;
  useEffect(() => onScroll(firstRow), [onScroll, firstRow]);

  // A live run adds and removes rows. The cursor and the top of the view stay with their files.
  const [held, hold] = useState({ index: 0, path: shown });
  const cursor = indexOf(page, held.path) ?? Math.min(held.index, page.total - 1);
  const cursorPath = rowAt(page, cursor)?.path ?? held.path;
  if (cursor !== held.index || cursorPath !== held.path) hold({ index: cursor, path: cursorPath });
  const moveTo = (index: number): void => hold({ index, path: rowAt(page, index)?.path });
  const previous = useRef(page);
  useLayoutEffect(() => {
    const [view, before] = [scroller.current, previous.current];
    previous.current = page;
    if (!view?.scrollTop) return;
    const top = Math.floor(view.scrollTop / rowPixels);
    const moved = (indexOf(page, rowAt(before, top)?.path) ?? top) - top;
    if (moved !== 0) view.scrollTop += moved * rowPixels;
  }, [page, rowPixels]);

  const activate = (row: TreeRow): void => {
    if (row.below > 0) onFold(row);
    if (!row.isDirectory || row.below === 0 || row.status === 'modified') onShow(row);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const { key } = event;
    const row = rowAt(page, cursor);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, End: Infinity, Home: -Infinity }[key];
    if (step !== undefined) {
      const index = Math.max(0, Math.min(page.total - 1, cursor + step));
      moveTo(index);
      list.scrollToIndex(index);
    } else if (row && key === ' ') onToggle(row);
    else if (row && key === 'Enter') activate(row);
    else if (row?.below && key === (row.isOpen ? 'ArrowLeft' : 'ArrowRight')) onFold(row);
    else return;
    event.preventDefault();
  };

  return (
    <div
      ref={scroller}
      className="scroller tree"
      role="tree"
      aria-label="Changes"
      aria-activedescendant={`row-${cursor}`}
      tabIndex={0}
      onKeyDown={onKeyDown}
    >
      <div className="virtual" style={{ height: list.getTotalSize() }}>
        {items.map(({ index, start, size }) => {
          const row = rowAt(page, index);
          if (!row) return null;
          const { path, depth, below, isOpen } = row;
          return (
            // biome-ignore lint/a11y/useKeyWithClickEvents: the tree takes the keys for all of its rows
            <div
              key={path}
              id={`row-${index}`}
              role="treeitem"
              tabIndex={-1}
              aria-level={depth + 1}
              aria-expanded={below > 0 ? isOpen : undefined}
              aria-selected={path === shown}
              className={index === cursor ? 'cursor' : undefined}
              title={printableName(path)}
              style={{ top: start, height: size, paddingLeft: 14 * Math.min(depth, MAX_INDENT) }}
              onFocus={() => {
                moveTo(index);
                scroller.current?.focus();
              }}
              onClick={() => activate(row)}
            >
              <Tick selection={selection} path={path} tabIndex={-1} onToggle={() => onToggle(row)} />
              <RowLabel row={row} isRead={isRead(row)} />
            </div>
          );
        })}
      </div>
    </div>
  );
}

function RowLabel({ row, isRead }: { row: TreeRow; isRead: boolean }): ReactNode {
  const { path, status, from, isDirectory, below, conflict } = row;
  const isMoved = from !== null && from.slice(0, -nameOf(from).length) !== path.slice(0, -nameOf(path).length);
  return (
    <>
      <span className="twisty" />
      <span className={isRead ? 'clip grow faint' : 'clip grow'}>
        {printableName(nameOf(path))}
        {isDirectory && '/'}
        {from !== null && (
          <small>
            {' ← '}
            <bdi>{printableName(isMoved ? from : nameOf(from))}</bdi>
          </small>
        )}
      </span>
      {conflict !== null && (
        <span className="conflict-mark" title={printable(conflict)}>
          conflict
        </span>
      )}
      {isRead && <span className="read-mark" role="img" aria-label="Read" title="Read, and unchanged since" />}
      {below > 0 && <small>{below.toLocaleString('en')}</small>}
      {status ? <StatusLetter status={status} /> : <span className="status" />}
    </>
  );
}

export function StatusLetter({ status }: { status: Status }): ReactNode {
  return (
    <abbr className={`status ${status}`} title={status}>
      {status[0]?.toUpperCase()}
    </abbr>
  );
}
