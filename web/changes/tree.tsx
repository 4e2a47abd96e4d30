import { useVirtualizer } from '@tanstack/react-virtual';
import { type KeyboardEvent, type ReactNode, useEffect, useRef, useState } from 'react';
import type { Status, TreePage, TreeRow } from '../../src/server/ui/protocol.js';
import { printableName } from '../words.js';
import type { Selection } from './selection.js';

const ROW_PIXELS = 30;
const MAX_INDENT = 10;

interface TreeProps {
  readonly page: TreePage;
  readonly selection: Selection;
  readonly shown: string | undefined;
  onScroll(firstRow: number): void;
  onToggle(path: string): void;
  onFold(row: TreeRow): void;
  onShow(path: string): void;
}

export function StatusLetter({ status }: { status: Status }): ReactNode {
  return (
    <abbr className={`status ${status}`} title={status}>
      {status[0]?.toUpperCase()}
    </abbr>
  );
}

interface TickProps {
  readonly selection: Selection;
  readonly path: string;
  readonly tabIndex?: number;
  onToggle(path: string): void;
}

export function Tick({ selection, path, tabIndex, onToggle }: TickProps): ReactNode {
  return (
    <input
      type="checkbox"
      aria-label={`Select ${path === '/' ? 'all' : printableName(path)}`}
      tabIndex={tabIndex}
      checked={selection.has(path)}
      ref={(box) => {
        if (box) box.indeterminate = selection.isMixed(path);
      }}
      onClick={(event) => event.stopPropagation()}
      onChange={() => onToggle(path)}
    />
  );
}

export function Tree({ page, selection, shown, onScroll, onToggle, onFold, onShow }: TreeProps): ReactNode {
  const scroller = useRef<HTMLDivElement>(null);
  const [cursor, setCursor] = useState(0);
  const list = useVirtualizer({
    count: page.total,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_PIXELS,
    overscan: 10,
  });
  const items = list.getVirtualItems();
  const firstRow = items[0]?.index ?? 0;
  useEffect(() => onScroll(firstRow), [onScroll, firstRow]);

  const rowAt = (index: number): TreeRow | undefined => page.rows[index - page.offset];
  const activate = (row: TreeRow): void => {
    if (row.below > 0) onFold(row);
    if (!row.isDirectory || row.below === 0 || row.status === 'modified') onShow(row.path);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const { key } = event;
    const row = rowAt(cursor);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, End: Infinity, Home: -Infinity }[key];
    if (step !== undefined) {
      const index = Math.max(0, Math.min(page.total - 1, cursor + step));
      setCursor(index);
      list.scrollToIndex(index);
    } else if (row && key === ' ') onToggle(row.path);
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
          const row = rowAt(index);
          if (!row) return null;
          const { path, depth, status, isDirectory, below, isOpen } = row;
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
              style={{ top: start, height: size, paddingLeft: 12 + 14 * Math.min(depth, MAX_INDENT) }}
              onFocus={() => {
                setCursor(index);
                scroller.current?.focus();
              }}
              onClick={() => activate(row)}
            >
              <Tick selection={selection} path={path} tabIndex={-1} onToggle={onToggle} />
              <span className="twisty" />
              <span className="clip grow">
                {printableName(path.slice(path.lastIndexOf('/') + 1))}
                {isDirectory && '/'}
              </span>
              {below > 0 && <small>{below.toLocaleString('en')}</small>}
              {status ? <StatusLetter status={status} /> : <span className="status" />}
            </div>
          );
        })}
      </div>
    </div>
  );
}
