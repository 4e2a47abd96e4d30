import type { ToolCall } from '../../../fs/paths/tool-calls.js';
import { gistOf } from '../../../run/agents/prompts.js';
import { isRecord } from '../../../run/secrets/scrub.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { withWorkspace } from '../../open.js';
import { notice, printJsonArray, printTable } from '../../terminal/output.js';
import { localTime } from '../../terminal/words.js';

const MATCHING = `SELECT id FROM tool_calls WHERE name = coalesce(?, name) AND status = coalesce(?, status)
  ORDER BY started_at DESC, id DESC LIMIT ?`;
/** An agent may record any number as a time. */
const LAST_SECOND = Date.UTC(9999, 0) / 1000;
const MAX_DETAIL_LENGTH = 100;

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
      ['ID', 'TOOL', 'STATUS', 'DURATION', 'STARTED', 'WHAT'],
      byPrompt(calls).map(({ call, isBelow }) => [
        String(call.id),
        isBelow ? `  ${call.name}` : call.name,
        call.status,
        call.duration_ms === undefined ? '-' : `${call.duration_ms} ms`,
        call.started_at >= 0 && call.started_at < LAST_SECOND ? localTime(call.started_at * 1000) : '?',
        detailOf(call),
      ]),
    );
  });
}

/** Still the latest first, but with each prompt's calls below it, in the order in which they were made. */
function byPrompt(calls: readonly ToolCall[]): { call: ToolCall; isBelow: boolean }[] {
  const groups: ToolCall[][] = [];
  for (const call of calls.toReversed()) {
    const group = groups.at(-1);
    if (group?.[0]?.name === 'prompt' && !['prompt', 'run'].includes(call.name)) group.push(call);
    else groups.push([call]);
  }
  return groups.toReversed().flatMap((group) => group.map((call, index) => ({ call, isBelow: index > 0 })));
}

function detailOf({ name, parameters }: ToolCall): string {
  if (!isRecord(parameters)) return '';
  const text =
    name === 'prompt' ? `${parameters.snapshot}: ${parameters.prompt}`.replace(/\s+/g, ' ') : gistOf(parameters);
  return text.length > MAX_DETAIL_LENGTH ? `${text.slice(0, MAX_DETAIL_LENGTH - 1)}…` : text;
}
