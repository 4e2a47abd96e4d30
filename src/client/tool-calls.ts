import {
  BaseToolCalls,
  type NewCall,
  type Outcome,
  type ToolCall,
  type ToolCallStats,
} from '../fs/paths/base-tool-calls.js';
import type { Transport } from './transport.js';
import { absentAsUndefined } from './wire.js';

/** The most that the gateway lists. */
const MAX_CALLS = 10_000;

/** The tool calls of a gateway's workspace. */
export class RemoteToolCalls extends BaseToolCalls {
  /** @internal */
  constructor(private readonly transport: Transport) {
    super();
  }

  async getStats(): Promise<ToolCallStats[]> {
    return (await this.transport.json<{ stats: ToolCallStats[] }>('GET', '/tools/stats')).stats;
  }

  protected async add(json: NewCall): Promise<number> {
    return (await this.transport.json<{ id: number }>('POST', '/tools', { json })).id;
  }

  protected async end(id: number, json: Outcome): Promise<void> {
    await this.transport.json('PATCH', `/tools/${id}`, { json });
  }

  protected async findById(id: number): Promise<ToolCall | undefined> {
    return id < 0 ? undefined : this.transport.json<ToolCall>('GET', `/tools/${id}`).catch(absentAsUndefined);
  }

  protected async find(by: { name: string } | { since: number }, limit = MAX_CALLS): Promise<ToolCall[]> {
    if (limit === 0) return [];
    const query = { ...by, limit: Math.min(limit, MAX_CALLS) };
    return (await this.transport.json<{ calls: ToolCall[] }>('GET', '/tools', { query })).calls;
  }
}
