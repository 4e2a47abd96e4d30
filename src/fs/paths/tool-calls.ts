import { errorMessage, invalidArgument } from '../../base/errors.js';
import type { ToolCallRow } from '../store/tables.js';
import type { Ending, ToolCallLog } from '../store/tool-calls.js';
import { MAX_LISTED_BYTES } from '../store/tree/listing.js';
import type { Actor } from './actor.js';

/** AgentFS types stored values loosely, and its users' programs read their fields without a cast. */
export type StoredValue = ReturnType<typeof JSON.parse>;

export interface ToolCall {
  id: number;
  name: string;
  parameters?: StoredValue;
  result?: StoredValue;
  error?: string;
  status: 'pending' | 'success' | 'error';
  /** Unix seconds. */
  started_at: number;
  completed_at?: number;
  duration_ms?: number;
}

export interface ToolCallStats {
  name: string;
  total_calls: number;
  successful: number;
  failed: number;
  avg_duration_ms: number;
}

export interface WrapOptions<T> {
  readonly parameters?: unknown;
  /** What to record in place of a result that is large or private. */
  readonly summarize?: ((result: T) => unknown) | undefined;
  /** @internal Once it aborts, a call of `work` that waits for approval is refused. */
  readonly signal?: AbortSignal | undefined;
}

const toJson = (value: unknown): string | undefined => JSON.stringify(value) as string | undefined;

function check(isRight: boolean, expected: string): void {
  if (!isRight) throw invalidArgument(`${expected}.`);
}

const checkName = (name: string): void =>
  check(typeof name === 'string' && name.isWellFormed(), "A tool's name must be a string");
const checkId = (id: number): void => check(Number.isInteger(id), "A tool call's id must be a whole number");

/** AgentFS's Rust side stores an empty string for what is absent. */
function toToolCall(row: ToolCallRow): ToolCall {
  return {
    id: row.id,
    name: row.name,
    parameters: row.parameters ? JSON.parse(row.parameters) : undefined,
    result: row.result ? JSON.parse(row.result) : undefined,
    error: row.error || (row.status === 'error' ? '' : undefined),
    status: row.status,
    started_at: row.startedAt,
    completed_at: row.completedAt ?? undefined,
    duration_ms: row.durationMs ?? undefined,
  };
}

/** A workspace's record of tool calls. An agent sees only its own. */
export class ToolCalls {
  /** @internal */
  constructor(
    private readonly actor: Actor,
    private readonly maxListedBytes = MAX_LISTED_BYTES,
  ) {}

  /** Runs `work` as one recorded call, and settles as it does. The file events that it causes carry the call's id. */
  async wrap<T>(name: string, work: (id: number) => T | Promise<T>, options: WrapOptions<T> = {}): Promise<T> {
    check(typeof work === 'function', 'wrap() takes the function to run');
    const id = await this.start(name, options.parameters);
    let result: T;
    try {
      result = await this.actor.during(id, async () => work(id), options.signal);
    } catch (error) {
      await this.error(id, errorMessage(error).slice(0, 10_000));
      throw error;
    }
    // The work is done, so a result that can't be recorded must not pass for its failure.
    const record = async (): Promise<void> => this.success(id, options.summarize ? options.summarize(result) : result);
    await record().catch(() => this.success(id));
    return result;
  }

  async start(name: string, parameters?: unknown): Promise<number> {
    checkName(name);
    const [json, startedMs] = [toJson(parameters), Date.now()];
    return this.call('write', (log, agent) => log.add(agent, name, json, startedMs));
  }

  async success(id: number, result?: unknown): Promise<void> {
    await this.end(id, { atMs: Date.now(), result: toJson(result) });
  }

  async error(id: number, error: string): Promise<void> {
    await this.end(id, { atMs: Date.now(), error: errorMessage(error) });
  }

  /** A call that has already ended. Times are Unix seconds, and may have fractions. */
  async record(
    name: string,
    startedAt: number,
    completedAt: number,
    parameters?: unknown,
    result?: unknown,
    error?: string,
  ): Promise<number> {
    checkName(name);
    check(Number.isFinite(startedAt) && Number.isFinite(completedAt), "A tool call's times must be Unix seconds");
    const json = toJson(parameters);
    const ending = { atMs: completedAt * 1000, result: toJson(result), error: error ? errorMessage(error) : undefined };
    return this.call('write', (log, agent) => log.add(agent, name, json, startedAt * 1000, ending));
  }

  async get(id: number): Promise<ToolCall | undefined> {
    checkId(id);
    const row = await this.call('read', (log, agent) => log.get(agent, id));
    return row && toToolCall(row);
  }

  /** Latest first. */
  async getByName(name: string, limit?: number): Promise<ToolCall[]> {
    checkName(name);
    return this.find({ name }, limit);
  }

  /** Those that started after `since`, in Unix seconds. Latest first. */
  async getRecent(since: number, limit?: number): Promise<ToolCall[]> {
    check(Number.isFinite(since), 'A time must be Unix seconds');
    return this.find({ since: Math.floor(since) }, limit);
  }

  /** Of the calls that have ended. Busiest tool first. */
  getStats(): Promise<ToolCallStats[]> {
    return this.call('read', async (log, agent) => {
      const tools = new Map<string, { successful: number; failed: number; ms: number }>();
      for await (const { name, status, durationMs } of log.all(agent)) {
        if (status === 'pending') continue;
        const sums = tools.get(name) ?? { successful: 0, failed: 0, ms: 0 };
        sums[status === 'success' ? 'successful' : 'failed']++;
        sums.ms += durationMs ?? 0;
        tools.set(name, sums);
      }
      return Array.from(tools, ([name, { successful, failed, ms }]) => {
        const total = successful + failed;
        return { name, total_calls: total, successful, failed, avg_duration_ms: ms / total };
      }).sort((a, b) => b.total_calls - a.total_calls);
    });
  }

  private async find(by: { name: string } | { since: number }, limit: number | undefined): Promise<ToolCall[]> {
    check(limit === undefined || (Number.isInteger(limit) && limit >= 0), 'A limit must be a whole number');
    return (await this.call('read', (log, agent) => log.find(agent, by, this.maxListedBytes, limit))).map(toToolCall);
  }

  /** A call that has begun can be ended even if its agent has been shut out since. */
  private end(id: number, ending: Ending): Promise<void> {
    checkId(id);
    return this.actor.transact('write', () => this.actor.store.toolCalls.end(this.actor.agent, id, ending));
  }

  private call<T>(
    mode: 'read' | 'write',
    work: (log: ToolCallLog, agent: string | undefined) => Promise<T>,
  ): Promise<T> {
    return this.actor.transact(mode, () => {
      this.actor.admit();
      return work(this.actor.store.toolCalls, this.actor.agent);
    });
  }
}
