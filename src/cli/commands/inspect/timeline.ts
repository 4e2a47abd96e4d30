import type { ToolCall } from '../../../fs/paths/tool-calls.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { withWorkspace } from '../../open.js';
import { notice, printJsonArray, printTable } from '../../terminal/output.js';
import { localTime } from '../../terminal/words.js';

const MATCHING = `SELECT id FROM tool_calls WHERE name = coalesce(?, name) AND status = coalesce(?, status)
  ORDER BY started_at DESC, id DESC LIMIT ?`;
/** An agent may record any number as a time. */
const LAST_SECOND = Date.UTC(9999, 0) / 1000;

interface Options {
  limit: number;
  filter?: string;
  status?: ToolCall['status'];
  format: 'table' | 'json';
}

export function timeline(reference: string | undefined, { limit, filter, status, format }: Options): Promise<void> {
  return withWorkspace(findWorkspace(reference), async (workspace) => {
    const { rows } = await workspace.sql(MATCHING, filter ?? null, status ?? null, limit);
    const calls: ToolCall[] = [];
    for (const [id] of rows) {
      const call = await workspace.tools.get(id as number);
      if (call) calls.push(call);
    }
    if (format === 'json') return printJsonArray(calls);
    if (calls.length === 0) return notice(`No ${filter || status ? 'such ' : ''}tool calls in ${workspace.id}.`);
    return printTable(
      ['ID', 'TOOL', 'STATUS', 'DURATION', 'STARTED'],
      calls.map((call) => [
        String(call.id),
        call.name,
        call.status,
        call.duration_ms === undefined ? '-' : `${call.duration_ms} ms`,
        call.started_at >= 0 && call.started_at < LAST_SECOND ? localTime(call.started_at * 1000) : '?',
      ]),
    );
  });
}
