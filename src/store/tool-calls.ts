import { FsError, SluiceError } from '../vfs/errors.js';
import { longerThan } from '../vfs/names.js';
import type { Range } from './driver.js';
import type { Rows } from './rows.js';
import { CALL_NOTES, TOOL_CALLS, type ToolCallRow } from './tables.js';
import type { Transactor } from './transactor.js';

const MAX_FIELD_BYTES = 64 * 2 ** 20;
/** Like the log, an agent's records count towards no quota, so each is kept small. */
const MAX_AGENT_FIELD_BYTES = 2 ** 20;

/** `result` is JSON text. A call with an `error` has failed. */
export interface Ending {
  readonly atMs: number;
  readonly result?: string | undefined;
  readonly error?: string | undefined;
}

const seconds = (ms: number): number => Math.floor(ms / 1000);

function ended(call: ToolCallRow, startedMs: number, { atMs, result, error }: Ending): ToolCallRow {
  return {
    ...call,
    status: error === undefined ? 'success' : 'error',
    result: result ?? null,
    error: error ?? null,
    completedAt: seconds(atMs),
    durationMs: Math.round(atMs - startedMs),
  };
}

/** The record of tool calls. The owner, for whom `agent` is absent, sees all of them; an agent sees only its own. */
export class ToolCallLog {
  private readonly rows: Rows;
  private lastId: number | undefined;

  constructor(private readonly transactor: Transactor) {
    this.rows = transactor.rows;
    this.rows.onReset(() => {
      this.lastId = undefined;
    });
  }

  async add(
    agent: string | undefined,
    name: string,
    parameters: string | undefined,
    startedMs: number,
    ending?: Ending,
  ): Promise<number> {
    const bytes = this.weigh(agent, name, parameters, ending?.result, ending?.error);
    this.lastId ??= (await this.rows.scan(TOOL_CALLS, { descending: true, limit: 1 }))[0]?.id ?? 0;
    const id = ++this.lastId;
    const call: ToolCallRow = {
      id,
      name,
      parameters: parameters ?? null,
      result: null,
      error: null,
      status: 'pending',
      startedAt: seconds(startedMs),
      completedAt: null,
      durationMs: null,
    };
    this.rows.insert(TOOL_CALLS, ending ? ended(call, startedMs, ending) : call, bytes);
    if (agent !== undefined || !ending)
      this.rows.insert(CALL_NOTES, { id, agent: agent ?? null, startedMs: Math.round(startedMs) });
    return id;
  }

  async end(agent: string | undefined, id: number, ending: Ending): Promise<void> {
    const call = await this.get(agent, id);
    if (!call) throw new SluiceError('ENOENT', `Tool call with ID ${id} not found`);
    if (call.status !== 'pending')
      throw new SluiceError('EINVAL', `Tool call ${id} has already ended, with ${call.status}.`);
    const startedMs = (await this.rows.get(CALL_NOTES, id))?.startedMs ?? call.startedAt * 1000;
    this.rows.replace(TOOL_CALLS, call, ended(call, startedMs, ending), this.weigh(agent, ending.result, ending.error));
  }

  async get(agent: string | undefined, id: number): Promise<ToolCallRow | undefined> {
    return (await this.isVisible(agent, id)) ? this.rows.get(TOOL_CALLS, id) : undefined;
  }

  /** Latest first. */
  async find(
    agent: string | undefined,
    by: { name: string } | { since: number },
    limit?: number,
  ): Promise<ToolCallRow[]> {
    const range: Range =
      'name' in by
        ? { by: ['name', 'startedAt', 'id'], equal: [by.name] }
        : { by: ['startedAt', 'id'], above: by.since };
    const found = await this.rows.scan(TOOL_CALLS, {
      ...range,
      descending: true,
      limit: agent === undefined ? limit : undefined,
    });
    const visible: ToolCallRow[] = [];
    for (const call of found)
      if (visible.length !== limit && (await this.isVisible(agent, call.id))) visible.push(call);
    return visible;
  }

  /** Oldest first, a page at a time. */
  async *all(agent: string | undefined): AsyncGenerator<ToolCallRow> {
    for await (const call of this.rows.walk(TOOL_CALLS)) if (await this.isVisible(agent, call.id)) yield call;
  }

  private async isVisible(agent: string | undefined, id: number): Promise<boolean> {
    return agent === undefined || (await this.rows.get(CALL_NOTES, id))?.agent === agent;
  }

  private weigh(agent: string | undefined, ...fields: (string | undefined)[]): number {
    const limit = agent === undefined ? MAX_FIELD_BYTES : MAX_AGENT_FIELD_BYTES;
    if (fields.some((field = '') => longerThan(field, limit))) {
      throw new FsError('EFBIG', `a tool call's parameters and result can each have at most ${limit / 2 ** 20} MiB`);
    }
    const bytes = fields.reduce((sum, field) => sum + (field?.length ?? 0), 0);
    this.transactor.reserve(bytes);
    return bytes;
  }
}
