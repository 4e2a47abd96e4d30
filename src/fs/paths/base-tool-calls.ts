import { errorMessage, invalidArgument } from '../../base/errors.js';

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

export interface Outcome {
  readonly result?: unknown;
  readonly error?: string | undefined;
}

/** With both times, which are Unix seconds, a call that has already ended. */
export interface NewCall extends Outcome {
  readonly name: string;
  readonly parameters: unknown;
  readonly startedAt?: number;
  readonly completedAt?: number;
}

const MAX_ERROR_LENGTH = 10_000;

function check(isRight: boolean, expected: string): void {
  if (!isRight) throw invalidArgument(`${expected}.`);
}

const checkName = (name: string): void =>
  check(typeof name === 'string' && name.isWellFormed(), "A tool's name must be a string");
const checkId = (id: number): void => check(Number.isInteger(id), "A tool call's id must be a whole number");
const checkLimit = (limit: number | undefined): void =>
  check(limit === undefined || (Number.isInteger(limit) && limit >= 0), 'A limit must be a whole number');

/** The interface of `tools`, local or remote: a workspace's record of tool calls. An agent sees only its own. */
export abstract class BaseToolCalls {
  protected abstract add(call: NewCall): Promise<number>;
  protected abstract end(id: number, outcome: Outcome): Promise<void>;
  protected abstract findById(id: number): Promise<ToolCall | undefined>;
  protected abstract find(by: { name: string } | { since: number }, limit: number | undefined): Promise<ToolCall[]>;

  /** Counts the calls that have ended. Busiest tool first. */
  abstract getStats(): Promise<ToolCallStats[]>;

  /** Runs `work` as one recorded call, and resolves or rejects as `work` does. */
  async wrap<T>(name: string, work: (id: number) => T | Promise<T>, options: WrapOptions<T> = {}): Promise<T> {
    check(typeof work === 'function', 'wrap() takes the function to run');
    const id = await this.start(name, options.parameters);
    let result: T;
    try {
      result = await this.during(id, async () => work(id), options.signal);
    } catch (error) {
      await this.error(id, errorMessage(error).slice(0, MAX_ERROR_LENGTH));
      throw error;
    }
    // The work is done, so a result that can't be recorded must not pass for its failure.
    const record = async (): Promise<void> => this.success(id, options.summarize ? options.summarize(result) : result);
    await record().catch(() => this.success(id));
    return result;
  }

  async start(name: string, parameters?: unknown): Promise<number> {
    checkName(name);
    return this.add({ name, parameters });
  }

  async success(id: number, result?: unknown): Promise<void> {
    checkId(id);
    await this.end(id, { result });
  }

  async error(id: number, error: string): Promise<void> {
    checkId(id);
    await this.end(id, { error: errorMessage(error) });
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
    return this.add({
      name,
      parameters,
      startedAt,
      completedAt,
      result,
      error: error ? errorMessage(error) : undefined,
    });
  }

  async get(id: number): Promise<ToolCall | undefined> {
    checkId(id);
    return this.findById(id);
  }

  /** Latest first. */
  async getByName(name: string, limit?: number): Promise<ToolCall[]> {
    checkName(name);
    checkLimit(limit);
    return this.find({ name }, limit);
  }

  /** The calls that started after `since`, in Unix seconds. Latest first. */
  async getRecent(since: number, limit?: number): Promise<ToolCall[]> {
    check(Number.isFinite(since), 'A time must be Unix seconds');
    checkLimit(limit);
    return this.find({ since: Math.floor(since) }, limit);
  }

  /** Runs the work of `wrap`. */
  protected during<T>(_id: number, work: () => Promise<T>, _signal: AbortSignal | undefined): Promise<T> {
    return work();
  }
}
