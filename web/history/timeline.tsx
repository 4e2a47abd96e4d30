import { useInfiniteQuery } from '@tanstack/react-query';
import { defaultRangeExtractor, useVirtualizer } from '@tanstack/react-virtual';
import { type KeyboardEvent, type ReactNode, useContext, useEffect, useMemo, useRef, useState } from 'react';
import type { Cursor, Moment, TimelineFilter } from '../../src/server/ui/protocol.js';
import { call, WorkspaceFile } from '../api.js';
import { Problem } from '../notices.js';
import { go } from '../place.js';
import { printable, printableName, when } from '../words.js';
import { processFilter, trace, useFilter, whoDid } from './filter.js';
import { Search, Verdict } from './search.js';

const PAGE_MOMENTS = 200;
const POLL_MS = 1000;
/** A search may have to read the whole log. */
const SEARCH_POLL_MS = 5000;

export function Timeline(): ReactNode {
  const filter = useFilter();
  const [visit, setVisit] = useState(0);
  const key = `${visit} ${JSON.stringify(filter)}`;
  const [firstKey] = useState(key);
  return (
    <>
      <Search filter={filter} />
      <Moments
        key={key}
        filter={filter}
        visit={visit}
        isReplacement={key !== firstKey}
        onResume={() => setVisit(visit + 1)}
      />
    </>
  );
}

interface MomentsProps {
  readonly filter: TimelineFilter;
  readonly visit: number;
  /** It takes the place of another list, and with that the focus of the button that was pressed there. */
  readonly isReplacement: boolean;
  onResume(): void;
}

function Moments({ filter, visit, isReplacement, onResume }: MomentsProps): ReactNode {
  const workspace = useContext(WorkspaceFile);
  const scroller = useRef<HTMLElement>(null);
  const [isScrolled, setScrolled] = useState(false);
  const [focused, setFocused] = useState<string>();
  // New events would push away what is being read.
  const isHeld = isScrolled || focused !== undefined;
  const pollMs = (filter.pathPart ?? filter.process) === undefined ? POLL_MS : SEARCH_POLL_MS;
  const { data, error, hasNextPage, isFetching, fetchNextPage } = useInfiniteQuery({
    queryKey: [workspace, 'timeline', filter, visit],
    queryFn: ({ pageParam }) => call(workspace, 'timeline', { ...filter, before: pageParam, limit: PAGE_MOMENTS }),
    initialPageParam: null as Cursor | null,
    getNextPageParam: ({ next }) => next,
    refetchInterval: ({ state }) => !isHeld && (state.data?.pages.length ?? 1) === 1 && pollMs,
    refetchOnWindowFocus: false,
  });
  const moments = useMemo(() => data?.pages.flatMap((page) => page.moments) ?? [], [data]);
  const cursor = useMemo(() => moments.findIndex(({ key }) => key === focused), [moments, focused]);
  const list = useVirtualizer({
    count: moments.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => 34,
    overscan: 10,
    // The row with the focus stays drawn when it is out of sight, or the focus would go with it.
    rangeExtractor: (range) =>
      [...new Set([...defaultRangeExtractor(range), ...(cursor < 0 ? [] : [cursor])])].sort((a, b) => a - b),
  });
  const items = list.getVirtualItems();
  const wantsMore = hasNextPage && !isFetching && !error && (items.at(-1)?.index ?? 0) >= moments.length - 1;
  useEffect(() => {
    if (wantsMore) void fetchNextPage();
  }, [wantsMore, fetchNextPage]);
  useEffect(() => {
    if (isReplacement && document.activeElement === document.body) scroller.current?.focus();
  }, [isReplacement]);
  useEffect(() => {
    const row = scroller.current?.querySelector<HTMLElement>(`[data-index="${cursor}"]`);
    if (row && !row.contains(document.activeElement)) row.focus({ preventScroll: true });
  }, [cursor]);

  function move(event: KeyboardEvent): void {
    const { startIndex = 0, endIndex = 0 } = list.range ?? {};
    const page = Math.max(1, endIndex - startIndex - 1);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[
      event.key
    ];
    if (step === undefined || event.altKey || moments.length === 0) return;
    event.preventDefault();
    const wanted = Math.max(0, Math.min(moments.length - 1, (cursor < 0 ? startIndex - 1 : cursor) + step));
    setFocused(moments[wanted]?.key);
    list.scrollToIndex(wanted);
  }

  const blindSpots = data?.pages[0]?.blindSpots;
  return (
    <>
      <Problem error={error} />
      {blindSpots && <Verdict filter={filter} blindSpots={blindSpots} isEmpty={moments.length === 0} />}
      <section
        className="scroller"
        aria-label="Events"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard pages through it
        tabIndex={0}
        ref={scroller}
        onScroll={({ currentTarget }) => setScrolled(currentTarget.scrollTop > 0)}
        onKeyDown={move}
        onBlur={({ currentTarget, relatedTarget }) => currentTarget.contains(relatedTarget) || setFocused(undefined)}
      >
        <ol className="virtual" aria-label="Timeline" style={{ height: list.getTotalSize() }}>
          {items.map(({ index, start }) => {
            const moment = moments[index] as Moment;
            return (
              <li
                key={moment.key}
                className={`moment ${moment.kind}`}
                data-index={index}
                ref={list.measureElement}
                style={{ top: start }}
                tabIndex={-1}
                onFocus={() => setFocused(moment.key)}
              >
                <Line moment={moment} />
              </li>
            );
          })}
        </ol>
      </section>
      {(isHeld || (data?.pages.length ?? 1) > 1) && (
        <button type="button" className="primary resume" onClick={onResume} onMouseDown={keepFocus}>
          Paused · back to the newest
        </button>
      )}
    </>
  );
}

/** Leaving the list can end the pause, which would take the button away in the middle of a click. */
const keepFocus = (event: { preventDefault(): void }): void => event.preventDefault();

function Line({ moment }: { moment: Moment }): ReactNode {
  const { time, kind, op, path, outcome, detail } = moment;
  const same = processFilter(moment);
  return (
    <>
      <time className="faint">{when(time)}</time>
      <span className="op clip">{printable(op)}</span>
      <span className="what">
        {outcome !== 'ok' && outcome !== 'success' && <strong className="outcome">{printable(outcome)} </strong>}
        {path !== null && (
          <button
            type="button"
            className="link"
            onClick={() => (kind === 'write' ? go({ view: 'changes', file: path }) : trace({ kind: 'all', path }))}
          >
            {printableName(path)}
          </button>
        )}{' '}
        <span className={path === null ? undefined : 'faint'}>{printable(detail)}</span>
      </span>
      <span className="who">
        {same ? (
          <button type="button" className="link" onClick={() => trace(same)}>
            {whoDid(moment)}
          </button>
        ) : (
          whoDid(moment)
        )}
      </span>
    </>
  );
}
