import { FsError, SluiceError } from '../../base/errors.js';
import { encodeName, longerThan } from '../../base/names.js';
import { CALL_NOTES, META, TOOL_CALLS, type ToolCallRow } from './tables.js';
import type { Range } from './transactions/driver.js';
import type { Rows } from './transactions/rows.js';
import type { Transactor } from './transactions/transactor.js';
import { PAGE_ROWS, tooMuchToList } from './tree/listing.js';
import { QuotaExceeded } from './usage.js';

const MAX_FIELD_BYTES = 64 * 2 ** 20;
const MAX_AGENT_FIELD_BYTES = 2 ** 20;
const AGENT_BYTES_KEY = 'agent_call_bytes';
const ALL_BYTES_KEY = 'call_bytes';
/** What a call counts for besides its text. So much of an error is kept even past the quota. */
const CALL_BYTES = 256;

/** `result` is JSON text. A call with an `error` has failed. */
export interface Ending {
  readonly atMs: number;
  readonly result?: string | undefined;
  readonly error?: string | undefined;
}

const seconds = (ms: number): number => Math.floor(ms / 1000);

const bytesOf = (...fields: (string | null | undefined)[]): number =>
  fields.reduce((sum, field) => sum + (field ? encodeName(field).length : 0), 0);
const lengthOf = ({ name, parameters, result, error }: ToolCallRow): number =>
  CALL_BYTES + name.length + (parameters?.length ?? 0) + (result?.length ?? 0) + (error?.length ?? 0);
const latestFirst = (a: ToolCallRow, b: ToolCallRow): number => b.startedAt - a.startedAt || b.id - a.id;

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
  /** What all agents' calls may come to. It is apart from the files' quota, so a full workspace can still be tidied. */
  agentQuota: number | undefined;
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
    await this.count(CALL_BYTES + bytesOf(name, parameters, ending?.result, ending?.error));
    if (!(await this.charge(agent, CALL_BYTES, name, parameters, ending?.result, ending?.error))) throw this.usedUp();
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
    const bytes = this.weigh(agent, ending.result, ending.error);
    const fits = await this.charge(agent, 0, ending.result, ending.error);
    if (!fits && ending.result !== undefined) throw this.usedUp();
    const error = fits ? ending.error : ending.error?.slice(0, CALL_BYTES).toWellFormed();
    await this.count(bytesOf(ending.result, error));
    this.rows.replace(TOOL_CALLS, call, ended(call, startedMs, { ...ending, error }), bytes);
  }

  /** What all calls come to, the owner's too. It is counted only while agents have a quota, as in every channel. */
  async storedBytes(): Promise<number> {
    const all = await this.rows.get(META, ALL_BYTES_KEY);
    // Earlier releases counted only the agents' calls.
    return Number((all ?? (await this.rows.get(META, AGENT_BYTES_KEY)))?.value ?? 0);
  }

  /** What counts towards `agentQuota`. */
  async agentBytes(): Promise<number> {
    return Number((await this.rows.get(META, AGENT_BYTES_KEY))?.value ?? 0);
  }

  /** Keeps of each call only its name, its outcome and its times. */
  async dropTexts(): Promise<void> {
    let bytes = 0;
    for await (const call of this.rows.walk(TOOL_CALLS, {}, PAGE_ROWS)) {
      const bare = { ...call, parameters: null, result: null, error: call.error && 'erased' };
      this.rows.replace(TOOL_CALLS, call, bare);
      bytes += lengthOf(bare);
      await this.rows.relieve();
    }
    await this.rows.put(META, { key: ALL_BYTES_KEY, value: String(bytes) });
  }

  async get(agent: string | undefined, id: number): Promise<ToolCallRow | undefined> {
    return (await this.isVisible(agent, id)) ? this.rows.get(TOOL_CALLS, id) : undefined;
  }

  /** Latest first. */
  async find(
    agent: string | undefined,
    by: { name: string } | { since: number },
    maxBytes: number,
    limit = Infinity,
  ): Promise<ToolCallRow[]> {
    let [found, bytes]: [ToolCallRow[], number] = [[], 0];
    for await (const call of this.matching(by)) {
      if ('since' in by && found.length === limit) break;
      if (!(await this.isVisible(agent, call.id))) continue;
      found.push(call);
      bytes += lengthOf(call);
      if (found.length <= 2 * limit && bytes <= maxBytes) continue;
      found = found.sort(latestFirst).slice(0, limit);
      bytes = found.reduce((sum, each) => sum + lengthOf(each), 0);
      if (bytes > maxBytes) throw tooMuchToList('tool calls', maxBytes, 'Give a lower limit.');
    }
    return found.sort(latestFirst).slice(0, limit);
  }

  /** Oldest first, a page at a time. */
  async *all(agent: string | undefined): AsyncGenerator<ToolCallRow> {
    for await (const call of this.rows.walk(TOOL_CALLS, {}, PAGE_ROWS))
      if (await this.isVisible(agent, call.id)) yield call;
  }

  /** By name in the order of their ids, which an index gives. By time, latest first. */
  private async *matching(by: { name: string } | { since: number }): AsyncGenerator<ToolCallRow> {
    if ('name' in by) return yield* this.rows.walk(TOOL_CALLS, { by: ['name', 'id'], equal: [by.name] }, PAGE_ROWS);
    const page = (range: Range): Promise<ToolCallRow[]> =>
      this.rows.scan(TOOL_CALLS, { ...range, by: ['startedAt', 'id'], descending: true, limit: PAGE_ROWS });
    for (let below: number | undefined; ; ) {
      let calls = await page({ above: by.since, below });
      yield* calls;
      if (calls.length < PAGE_ROWS) return;
      below = (calls.at(-1) as ToolCallRow).startedAt;
      // The rest of the second in which the page ended.
      while (calls.length === PAGE_ROWS) {
        calls = await page({ equal: [below], below: calls.at(-1)?.id });
        yield* calls;
      }
    }
  }

  private async count(bytes: number): Promise<void> {
    if (this.agentQuota === undefined) return;
    await this.rows.put(META, { key: ALL_BYTES_KEY, value: String((await this.storedBytes()) + bytes) });
  }

  /** Counts an agent's text if it fits, and resolves to whether it did. */
  private async charge(agent: string | undefined, more: number, ...fields: (string | undefined)[]): Promise<boolean> {
    if (agent === undefined || this.agentQuota === undefined) return true;
    const old = await this.rows.get(META, AGENT_BYTES_KEY);
    const used = Number(old?.value ?? 0) + more + bytesOf(...fields);
    if (used <= this.agentQuota) this.rows.replace(META, old, { key: AGENT_BYTES_KEY, value: String(used) });
    return used <= this.agentQuota;
  }

  private usedUp(): QuotaExceeded {
    const limit = this.agentQuota as number;
    return new QuotaExceeded({ path: '/', prefix: '/', resource: 'toolCallBytes', limit, op: 'tool-call' });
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
