import type { ToolCallRow } from '../store/tables.js';
import type { ToolCallLog } from '../store/tool-calls.js';
import { MAX_LISTED_BYTES } from '../store/tree/listing.js';
import type { Actor } from './actor.js';
import { BaseToolCalls, type NewCall, type Outcome, type ToolCall, type ToolCallStats } from './base-tool-calls.js';
import { AS_VALUES, type JsonCodec } from './stored-json.js';

export type { ToolCall, ToolCallStats };

/** AgentFS's Rust side stores an empty string for what is absent. */
function toToolCall(row: ToolCallRow, codec: JsonCodec): ToolCall {
  return {
    id: row.id,
    name: row.name,
    parameters: row.parameters ? codec.parse(row.parameters) : undefined,
    result: row.result ? codec.parse(row.result) : undefined,
    error: row.error || (row.status === 'error' ? '' : undefined),
    status: row.status,
    started_at: row.startedAt,
    completed_at: row.completedAt ?? undefined,
    duration_ms: row.durationMs ?? undefined,
  };
}

/** A local workspace's tool calls. The file events that `wrap`'s work causes carry the call's id. */
export class ToolCalls extends BaseToolCalls {
  /** @internal */
  constructor(
    private readonly actor: Actor,
    private readonly maxListedBytes = MAX_LISTED_BYTES,
    private readonly codec = AS_VALUES,
  ) {
    super();
  }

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

  protected override during<T>(id: number, work: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    return this.actor.during(id, work, signal);
  }

  protected add({ name, parameters, startedAt, completedAt, result, error }: NewCall): Promise<number> {
    const [json, startedMs] = [
      this.codec.stringify(parameters),
      startedAt === undefined ? Date.now() : startedAt * 1000,
    ];
    const ending =
      completedAt === undefined ? undefined : { atMs: completedAt * 1000, result: this.codec.stringify(result), error };
    return this.call('write', (log, agent) => log.add(agent, name, json, startedMs, ending));
  }

  /** A call that has begun can be ended even if its agent has been shut out since. */
  protected end(id: number, { result, error }: Outcome): Promise<void> {
    const ending = { atMs: Date.now(), result: this.codec.stringify(result), error };
    return this.actor.transact('write', () => this.actor.store.toolCalls.end(this.actor.agent, id, ending));
  }

  protected async findById(id: number): Promise<ToolCall | undefined> {
    const row = await this.call('read', (log, agent) => log.get(agent, id));
    return row && toToolCall(row, this.codec);
  }

  protected async find(by: { name: string } | { since: number }, limit: number | undefined): Promise<ToolCall[]> {
    const rows = await this.call('read', (log, agent) => log.find(agent, by, this.maxListedBytes, limit));
    return rows.map((row) => toToolCall(row, this.codec));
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
