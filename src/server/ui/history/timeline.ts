import type { Activity, Input, Output, TimelineFilter } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { findBlindSpots } from './blind-spots.js';
import { IS_RUN, type Row, selectCalls, selectEvents, toMoments } from './moments.js';
import {
  allOf,
  anyOf,
  type Condition,
  contains,
  directoriesAbove,
  END_OF_LOG,
  IS_DENIAL,
  IS_WRITE,
  isAt,
  renamesFrom,
  renamesTo,
  select,
} from './sql.js';

const CHART_STEPS = 60;

const OF_KIND: Record<TimelineFilter['kind'], string> = {
  all: 'TRUE',
  runs: IS_RUN,
  calls: 'FALSE',
  // A lookup is logged only when it is refused, which is how an attempt to read a hidden file ends.
  reads: `op = 'lookup' OR (op = 'open' AND NOT instr(coalesce(detail, ''), '"mode":"write"'))`,
  writes: IS_WRITE,
  network: `op IN ('connect', 'resolve')`,
  denials: IS_DENIAL,
};

/** Differs after every event. */
export async function logVersion(workspace: Reviewed): Promise<string> {
  return String((await workspace.sql('SELECT hash FROM sluice_audit ORDER BY seq DESC LIMIT 1')).rows[0]?.[0]);
}

/** Events and tool calls together, newest first. */
export async function readTimeline(workspace: Reviewed, given: Input<'timeline'>): Promise<Output<'timeline'>> {
  const request = { ...given, pathPart: fromRoot(workspace, given.pathPart) };
  const { limit, before } = request;
  const next = { ...(before ?? { seq: END_OF_LOG, call: END_OF_LOG }) };
  const events = await selectEvents(workspace, allOf(['seq < ?', next.seq], ...conditionsOf(request)), 'DESC', limit);
  const calls = await callsBefore(workspace, request, next.call, limit);
  const rows: Row[] = [];
  while (rows.length < limit) {
    const isCall = (calls[0]?.time ?? -Infinity) > (events[0]?.time ?? -Infinity);
    const row = (isCall ? calls : events).shift();
    if (!row) break;
    next[isCall ? 'call' : 'seq'] = row.id;
    rows.push(row);
  }
  return {
    moments: await toMoments(workspace, rows),
    next: rows.length < limit ? null : next,
    blindSpots: before ? null : await findBlindSpots(workspace, request, rows.length === 0),
  };
}

/** The log's paths start at the project's root, so one that was pasted whole would never be found. */
function fromRoot({ base }: Reviewed, path: string | undefined): string | undefined {
  const root = [base, '/workspace'].find((each) => each !== undefined && path?.startsWith(`${each}/`));
  return path?.slice(root?.length);
}

function conditionsOf(filter: TimelineFilter): Condition[] {
  const { kind, path, pathPart, process } = filter;
  const conditions: Condition[] = [];
  for (const column of ['run', 'pid', 'call'] as const) {
    const value = filter[column];
    if (value !== undefined) conditions.push([`${column} = ?`, value]);
  }
  if (path !== undefined) {
    // A file also comes and goes when a directory above it is renamed.
    const above = directoriesAbove(path);
    conditions.push(anyOf(isAt(path), renamesTo(path, ...above), renamesFrom(...above)));
  }
  if (pathPart !== undefined)
    conditions.push(anyOf(contains('path', pathPart), allOf([`op = 'rename'`], contains(`detail ->> 'to'`, pathPart))));
  if (process !== undefined)
    conditions.push(/^\d+$/.test(process) ? ['pid = ?', Number(process)] : contains('process', process));
  // Last, since a read is told by its detail, which is the dearest column to get.
  return [...conditions, [OF_KIND[kind]]];
}

async function callsBefore(workspace: Reviewed, filter: TimelineFilter, id: number, limit: number): Promise<Row[]> {
  const { kind, path, pathPart, process, run, pid, call } = filter;
  if ((kind !== 'all' && kind !== 'calls') || (path ?? run ?? pid) !== undefined) return [];
  const conditions: Condition[] = [['id < ? AND id BETWEEN ? AND ?', id, call ?? 0, call ?? id]];
  // A call has no path or process of its own. Its input and its tool come nearest.
  if (pathPart !== undefined) conditions.push(contains('parameters', pathPart));
  if (process !== undefined) conditions.push(contains('name', process));
  return selectCalls(workspace, allOf(...conditions), limit);
}

/** The whole log, counted in equal steps of time. */
export async function readActivity(workspace: Reviewed): Promise<Activity> {
  const end = (order: string): string => `(SELECT time FROM sluice_audit ORDER BY seq ${order} LIMIT 1)`;
  const { rows } = await workspace.sql(`SELECT ${end('ASC')}, ${end('DESC')}`);
  const [start = 0, last = 0] = rows.flat().map(Number);
  const stepMs = Math.max(1, Math.ceil((last - start + 1) / CHART_STEPS));
  const counted = await select<{ step: number; events: number; writes: number; denials: number }>(
    workspace,
    `SELECT max(0, min(${CHART_STEPS - 1}, CAST((time - ?) / ? AS INTEGER))) AS step,
       count(*) AS events, sum(${IS_WRITE}) AS writes, sum(${IS_DENIAL}) AS denials
     FROM sluice_audit GROUP BY step`,
    start,
    stepMs,
  );
  const steps = Array.from({ length: CHART_STEPS }, () => ({ writes: 0, denials: 0, others: 0 }));
  for (const { step, events, writes, denials } of counted)
    steps[step] = { writes, denials, others: events - writes - denials };
  return { start, stepMs, steps };
}
