// Events and tool calls, as rows of one shape.

import type { Moment } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { runNames } from './runs.js';
import { type Condition, fieldsOf, IS_DENIAL, IS_WRITE, select } from './sql.js';

const MAX_TEXT = 500;

export const IS_RUN = `op IN ('run', 'prompt', 'exit', 'timeout')`;

export type Row = Omit<Moment, 'key' | 'detail' | 'runName'> & { readonly id: number; readonly detail: string | null };

export function selectEvents(
  workspace: Reviewed,
  [where, ...parameters]: Condition,
  order: 'ASC' | 'DESC',
  limit: number,
): Promise<Row[]> {
  return select(
    workspace,
    `SELECT seq AS id, time, op, outcome, agent, run, call, pid, detail,
       CAST(path AS BLOB) AS path, CAST(process AS BLOB) AS process,
       (SELECT substr(name, 1, ${MAX_TEXT}) FROM tool_calls WHERE tool_calls.id = call AND run IS NULL) AS tool,
       CASE WHEN ${IS_DENIAL} THEN 'denial' WHEN ${IS_RUN} THEN 'run' WHEN ${IS_WRITE} THEN 'write' ELSE 'other' END AS kind
     FROM sluice_audit WHERE ${where} ORDER BY seq ${order} LIMIT ?`,
    ...parameters,
    limit,
  );
}

/** Newest first. The owner's call of `run` is left out: it is a run, which has events of its own. */
export function selectCalls(workspace: Reviewed, [where, ...parameters]: Condition, limit: number): Promise<Row[]> {
  return select(
    workspace,
    `SELECT id, coalesce(started_ms, started_at * 1000) AS time, 'call' AS kind, 'call' AS op, NULL AS path,
       status AS outcome, agent, NULL AS run, id AS call, NULL AS process, NULL AS pid,
       substr(name, 1, ${MAX_TEXT}) AS tool,
       substr(coalesce(error || ' ', '') || coalesce(parameters, ''), 1, ${MAX_TEXT}) AS detail
     FROM tool_calls LEFT JOIN sluice_call USING (id)
     WHERE (${where}) AND NOT (name = 'run' AND agent IS NULL) ORDER BY id DESC LIMIT ?`,
    ...parameters,
    limit,
  );
}

export async function toMoments(workspace: Reviewed, rows: readonly Row[]): Promise<Moment[]> {
  const runs = rows.some(({ run }) => run !== null) ? await runNames(workspace) : [];
  const names = new Map(runs.map(({ id, name }) => [id, name]));
  return rows.map(({ id, detail, ...row }) => ({
    ...row,
    key: `${row.kind}-${id}`,
    runName: row.run === null ? null : (names.get(row.run) ?? `Run ${row.run}`),
    detail: row.kind === 'call' ? (detail ?? '') : inWords(row.op, fieldsOf(detail)).slice(0, MAX_TEXT),
  }));
}

function inWords(op: string, fields: Record<string, unknown>): string {
  if (op === 'prompt') return `${fields.snapshot}: ${fields.prompt}`;
  if (op === 'tool') return `${fields.tool}: ${fields.input}`;
  const words = Object.entries(fields).map(([name, value]) => {
    if (name === 'command' && Array.isArray(value)) return value.join(' ');
    return `${name.replace(/[A-Z]/g, ' $&').toLowerCase()}: ${typeof value === 'string' ? value : JSON.stringify(value)}`;
  });
  return words.join(', ');
}
