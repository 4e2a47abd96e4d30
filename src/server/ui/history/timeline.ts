// The log can hold millions of events, so SQLite filters, pages and counts them.

import { decodeName, encodeName } from '../../../base/names.js';
import { ancestorsOf } from '../../../base/paths.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import type { Activity, Input, Moment, Output, TimelineFilter } from '../protocol.js';

const MAX_TEXT = 500;
const CHART_STEPS = 60;
const NEWEST = { seq: Number.MAX_SAFE_INTEGER, call: Number.MAX_SAFE_INTEGER };

const IS_DENIAL = `outcome <> 'ok'`;
const IS_RUN = `op IN ('run', 'exit', 'timeout')`;
const IS_WRITE = `outcome = 'ok' AND op IN
  ('create', 'write', 'truncate', 'delete', 'rename', 'mkdir', 'symlink', 'link', 'chmod', 'inject')`;
const OF_KIND = { all: 'TRUE', runs: IS_RUN, calls: 'FALSE', writes: IS_WRITE, denials: IS_DENIAL };

type Parameter = string | number;
type Condition = [sql: string, ...parameters: Parameter[]];
type Row = Omit<Moment, 'key' | 'detail'> & { readonly id: number; readonly detail: string | null };

async function select<T>(workspace: Workspace, query: string, ...parameters: Parameter[]): Promise<T[]> {
  const { columns, rows } = await workspace.sql(query, ...parameters);
  const decode = (value: unknown): unknown => (value instanceof Uint8Array ? decodeName(value) : value);
  return rows.map((row) => Object.fromEntries(columns.map((column, at) => [column, decode(row[at])])) as T);
}

/** Differs after every event. */
export async function logVersion(workspace: Workspace): Promise<string> {
  return String((await workspace.sql('SELECT hash FROM sluice_audit ORDER BY seq DESC LIMIT 1')).rows[0]?.[0]);
}

/** Events and tool calls together, newest first. */
export async function readTimeline(workspace: Workspace, request: Input<'timeline'>): Promise<Output<'timeline'>> {
  const { limit } = request;
  const next = { ...(request.before ?? NEWEST) };
  const events = await eventsBefore(workspace, request, next.seq, limit);
  const calls = await callsBefore(workspace, request, next.call, limit);
  const moments: Moment[] = [];
  while (moments.length < limit) {
    const isCall = (calls[0]?.time ?? -Infinity) > (events[0]?.time ?? -Infinity);
    const row = (isCall ? calls : events).shift();
    if (!row) return { moments, next: null };
    const { id, detail, ...rest } = row;
    next[isCall ? 'call' : 'seq'] = id;
    moments.push({ ...rest, key: `${row.kind}-${id}`, detail: isCall ? (detail ?? '') : inWords(detail) });
  }
  return { moments, next };
}

function eventsBefore(workspace: Workspace, filter: TimelineFilter, seq: number, limit: number): Promise<Row[]> {
  const conditions: Condition[] = [['seq < ?', seq], [OF_KIND[filter.kind]]];
  for (const column of ['run', 'pid', 'call'] as const) {
    const value = filter[column];
    if (value !== undefined) conditions.push([`${column} = ?`, value]);
  }
  if (filter.path !== undefined) conditions.push(concerning(filter.path));
  return select(
    workspace,
    `SELECT seq AS id, time, op, outcome, agent, run, call, pid, detail,
       CAST(path AS BLOB) AS path, CAST(process AS BLOB) AS process,
       (SELECT substr(name, 1, ${MAX_TEXT}) FROM tool_calls WHERE tool_calls.id = call AND run IS NULL) AS tool,
       CASE WHEN ${IS_DENIAL} THEN 'denial' WHEN ${IS_RUN} THEN 'run' WHEN ${IS_WRITE} THEN 'write' ELSE 'other' END AS kind
     FROM sluice_audit WHERE ${conditions.map(([sql]) => `(${sql})`).join(' AND ')} ORDER BY seq DESC LIMIT ?`,
    ...conditions.flatMap(([, ...parameters]) => parameters),
    limit,
  );
}

/** A file also comes to a path when it, or a directory above it, is renamed. Hex carries bytes that aren't UTF-8. */
function concerning(path: string): Condition {
  return [
    `path = CAST(unhex(?) AS TEXT) OR (op = 'rename' AND detail ->> 'to' IN (SELECT value FROM json_each(?)))`,
    Buffer.from(encodeName(path)).toString('hex'),
    JSON.stringify([path, ...ancestorsOf(path)]),
  ];
}

async function callsBefore(workspace: Workspace, filter: TimelineFilter, id: number, limit: number): Promise<Row[]> {
  const { kind, path, run, pid, call } = filter;
  if ((kind !== 'all' && kind !== 'calls') || (path ?? run ?? pid) !== undefined) return [];
  // The owner's call of `run` is a run, which has events of its own.
  return select(
    workspace,
    `SELECT id, coalesce(started_ms, started_at * 1000) AS time, 'call' AS kind, 'call' AS op, NULL AS path,
       status AS outcome, agent, NULL AS run, id AS call, NULL AS process, NULL AS pid,
       substr(name, 1, ${MAX_TEXT}) AS tool,
       substr(coalesce(error || ' ', '') || coalesce(parameters, ''), 1, ${MAX_TEXT}) AS detail
     FROM tool_calls LEFT JOIN sluice_call USING (id)
     WHERE id < ? AND id BETWEEN ? AND ? AND NOT (name = 'run' AND agent IS NULL) ORDER BY id DESC LIMIT ?`,
    id,
    call ?? 0,
    call ?? id,
    limit,
  );
}

function inWords(detail: string | null): string {
  const fields = Object.entries(JSON.parse(detail ?? '{}') as object);
  const words = fields.map(([name, value]) => {
    if (name === 'command' && Array.isArray(value)) return value.join(' ');
    return `${name.replace(/[A-Z]/g, ' $&').toLowerCase()}: ${typeof value === 'string' ? value : JSON.stringify(value)}`;
  });
  return words.join(', ').slice(0, MAX_TEXT);
}

/** The whole log, counted in equal steps of time. */
export async function readActivity(workspace: Workspace): Promise<Activity> {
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
