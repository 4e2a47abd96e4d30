import { errorMessage, invalidArgument } from '../base/errors.js';
import type { ToolCall, ToolCallStats, WrapOptions } from '../fs/paths/tool-calls.js';
import type { Transport } from './transport.js';
import { absentAsUndefined } from './wire.js';

/** The most that the gateway lists. */
const MAX_CALLS = 10_000;
const MAX_ERROR_LENGTH = 10_000;

function routeOf(id: number): string {
  if (!Number.isInteger(id)) throw invalidArgument("A tool call's id must be a whole number.");
  return `/tools/${id}`;
}

/** The tool calls of a gateway's workspace. An agent sees only its own. */
export class RemoteToolCalls {
  /** @internal */
  constructor(private readonly transport: Transport) {}

  /** Runs `work` as one recorded call, and settles as it does. */
  async wrap<T>(name: string, work: (id: number) => T | Promise<T>, options: WrapOptions<T> = {}): Promise<T> {
    if (typeof work !== 'function') throw invalidArgument('wrap() takes the function to run.');
    const id = await this.start(name, options.parameters);
    let result: T;
    try {
      result = await work(id);
    } catch (error) {
      await this.error(id, errorMessage(error).slice(0, MAX_ERROR_LENGTH));
      throw error;
    }
    // The work is done, so a result that can't be recorded must not pass for its failure.
    const record = async (): Promise<void> => this.success(id, options.summarize ? options.summarize(result) : result);
    await record().catch(() => this.success(id));
    return result;
  }

  start(name: string, parameters?: unknown): Promise<number> {
    return this.add({ name, parameters });
  }

  async success(id: number, result?: unknown): Promise<void> {
    await this.transport.json('PATCH', routeOf(id), { json: { result } });
  }

  async error(id: number, error: string): Promise<void> {
    await this.transport.json('PATCH', routeOf(id), { json: { error: errorMessage(error) } });
  }

  /** A call that has already ended. Times are Unix seconds, and may have fractions. */
  record(
    name: string,
    startedAt: number,
    completedAt: number,
    parameters?: unknown,
    result?: unknown,
    error?: string,
  ): Promise<number> {
    return this.add({ name, startedAt, completedAt, parameters, result, error });
  }

  async get(id: number): Promise<ToolCall | undefined> {
    return this.transport.json<ToolCall>('GET', routeOf(id)).catch(absentAsUndefined);
  }

  /** Latest first. */
  getByName(name: string, limit = MAX_CALLS): Promise<ToolCall[]> {
    return this.find({ name }, limit);
  }

  /** Those that started after `since`, in Unix seconds. Latest first. */
  getRecent(since: number, limit = MAX_CALLS): Promise<ToolCall[]> {
    return this.find({ since }, limit);
  }

  /** Of the calls that have ended. Busiest tool first. */
  async getStats(): Promise<ToolCallStats[]> {
    return (await this.transport.json<{ stats: ToolCallStats[] }>('GET', '/tools/stats')).stats;
  }

  private async add(json: object): Promise<number> {
    return (await this.transport.json<{ id: number }>('POST', '/tools', { json })).id;
  }

  private async find(by: { name: string } | { since: number }, limit: number): Promise<ToolCall[]> {
    if (limit === 0) return [];
    return (await this.transport.json<{ calls: ToolCall[] }>('GET', '/tools', { query: { ...by, limit } })).calls;
  }
}
