import { useInfiniteQuery } from '@tanstack/react-query';
import { useVirtualizer } from '@tanstack/react-virtual';
import { type ReactNode, useContext, useEffect, useMemo, useRef, useState } from 'react';
import { type Cursor, KINDS, type Moment, type TimelineFilter } from '../../src/server/ui/protocol.js';
import { call, WorkspaceFile } from '../api.js';
import { Empty, Problem } from '../notices.js';
import { go, usePlace } from '../place.js';
import { printable, printableName, when } from '../words.js';

const PAGE_MOMENTS = 200;
const LABELS = { all: 'All', runs: 'Runs', calls: 'Tool calls', writes: 'Writes', denials: 'Denials' };

export function whoDid({ process, pid, tool, agent }: Moment): string {
  const doer = process === null ? tool : `${process}${pid === null ? '' : ` (${pid})`}`;
  return printable([doer, agent].filter(Boolean).join(' · ') || 'you');
}

/** All that the same process did, or else the same run or tool call. */
export function processFilter({ run, pid, call }: Moment): TimelineFilter | undefined {
  if (pid !== null || run !== null) return { kind: 'all', run: run ?? undefined, pid: pid ?? undefined };
  return call === null ? undefined : { kind: 'all', call };
}

interface TimelineProps {
  readonly filter: TimelineFilter;
  onFilter(filter: TimelineFilter): void;
  onShow(path: string): void;
}

export function trace({ kind, path, run, pid, call }: TimelineFilter): void {
  go({ view: 'timeline', kind, path, run, pid: pid?.toString(), call: call?.toString() });
}

export function Timeline(): ReactNode {
  const { kind, path, run, pid, call } = usePlace();
  const filter: TimelineFilter = {
    kind: KINDS.find((known) => known === kind) ?? 'all',
    path,
    run,
    pid: Number(pid) || undefined,
    call: Number(call) || undefined,
  };
  const onFilter = trace;
  const props: TimelineProps = { filter, onFilter, onShow: (file) => go({ view: 'changes', file }) };
  const [visit, setVisit] = useState(0);
  return (
    <>
      <div className="bar wrap">
        {KINDS.map((kind) => (
          <button
            type="button"
            key={kind}
            className="pill"
            aria-pressed={kind === filter.kind}
            onClick={() => onFilter({ ...filter, kind })}
          >
            {LABELS[kind]}
          </button>
        ))}
        {(['path', 'run', 'pid', 'call'] as const).map(
          (field) =>
            filter[field] !== undefined && (
              <button
                type="button"
                key={field}
                className="pill narrowed clip"
                title="Remove this filter"
                onClick={() => onFilter({ ...filter, [field]: undefined })}
              >
                × {field} {printableName(String(filter[field]))}
              </button>
            ),
        )}
      </div>
      <Moments
        key={`${visit} ${JSON.stringify(filter)}`}
        {...props}
        visit={visit}
        onResume={() => setVisit(visit + 1)}
      />
    </>
  );
}

function Moments({ visit, onResume, ...props }: TimelineProps & { visit: number; onResume(): void }): ReactNode {
  const workspace = useContext(WorkspaceFile);
  const scroller = useRef<HTMLDivElement>(null);
  // New events would push away what is being read.
  const [isScrolled, setScrolled] = useState(false);
  const { data, error, hasNextPage, isFetching, fetchNextPage } = useInfiniteQuery({
    queryKey: [workspace, 'timeline', props.filter, visit],
    queryFn: ({ pageParam }) =>
      call(workspace, 'timeline', { ...props.filter, before: pageParam, limit: PAGE_MOMENTS }),
    initialPageParam: null as Cursor | null,
    getNextPageParam: ({ next }) => next,
    refetchInterval: ({ state }) => !isScrolled && (state.data?.pages.length ?? 1) === 1 && 1000,
    refetchOnWindowFocus: false,
  });
  const moments = useMemo(() => data?.pages.flatMap((page) => page.moments) ?? [], [data]);
  const list = useVirtualizer({
    count: moments.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => 34,
    overscan: 10,
  });
  const items = list.getVirtualItems();
  const wantsMore = hasNextPage && !isFetching && !error && (items.at(-1)?.index ?? 0) >= moments.length - 1;
  useEffect(() => {
    if (wantsMore) void fetchNextPage();
  }, [wantsMore, fetchNextPage]);

  return (
    <>
      <Problem error={error} />
      {data && moments.length === 0 && <Empty>Nothing like this has happened yet.</Empty>}
      <div
        className="scroller"
        ref={scroller}
        onScroll={({ currentTarget }) => setScrolled(currentTarget.scrollTop > 0)}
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
              >
                <Line {...props} moment={moment} />
              </li>
            );
          })}
        </ol>
      </div>
      {(isScrolled || (data?.pages.length ?? 1) > 1) && (
        <button type="button" className="primary resume" onClick={onResume}>
          Paused · back to the newest
        </button>
      )}
    </>
  );
}

function Line({ moment, onFilter, onShow }: TimelineProps & { moment: Moment }): ReactNode {
  const { time, kind, op, path, outcome, detail } = moment;
  const same = processFilter(moment);
  return (
    <>
      <time className="faint">{when(time)}</time>
      <span className="op clip">{op}</span>
      <span className="what">
        {outcome !== 'ok' && outcome !== 'success' && <strong className="outcome">{printable(outcome)} </strong>}
        {path !== null && (
          <button
            type="button"
            className="link"
            onClick={() => (kind === 'write' ? onShow(path) : onFilter({ kind: 'all', path }))}
          >
            {printableName(path)}
          </button>
        )}{' '}
        <span className={path === null ? undefined : 'faint'}>{printable(detail)}</span>
      </span>
      <span className="who">
        {same ? (
          <button type="button" className="link" onClick={() => onFilter(same)}>
            {whoDid(moment)}
          </button>
        ) : (
          whoDid(moment)
        )}
      </span>
    </>
  );
}
