// Keys, tool calls and the audit log.
import { table } from './define.js';

export interface KeyValue {
  readonly key: string;
  readonly value: string;
  readonly createdAt: number | null;
  readonly updatedAt: number | null;
}

export const KEY_VALUES = table<KeyValue>('kv_store', 1, false, {
  key: 'text',
  value: 'text',
  createdAt: 'integer',
  updatedAt: 'integer',
});

export interface ToolCallRow {
  readonly id: number;
  readonly name: string;
  readonly parameters: string | null;
  readonly result: string | null;
  readonly error: string | null;
  readonly status: 'pending' | 'success' | 'error';
  /** Unix seconds. */
  readonly startedAt: number;
  readonly completedAt: number | null;
  readonly durationMs: number | null;
}

export const TOOL_CALLS = table<ToolCallRow>('tool_calls', 1, false, {
  id: 'integer',
  name: 'text',
  parameters: 'text',
  result: 'text',
  error: 'text',
  status: 'text',
  startedAt: 'integer',
  completedAt: 'integer',
  durationMs: 'integer',
});

/** What `tool_calls` has no column for. The owner's calls have one only if they were ever pending. */
export const CALL_NOTES = table<{ id: number; agent: string | null; startedMs: number }>('sluice_call', 1, false, {
  id: 'integer',
  agent: 'text',
  startedMs: 'integer',
});

export interface AuditRow {
  readonly seq: number;
  /** Unix milliseconds. */
  readonly time: number;
  readonly op: string;
  readonly path: string | null;
  readonly outcome: string;
  readonly agent: string | null;
  readonly session: string | null;
  readonly run: string | null;
  readonly call: number | null;
  readonly process: string | null;
  readonly pid: number | null;
  readonly size: number | null;
  readonly sha256: string | null;
  readonly priority: string;
  /** A JSON object of whatever else this kind of event has to say. */
  readonly detail: string | null;
  /** Covers this row and the hash of the one before. */
  readonly hash: string;
}

export const AUDIT = table<AuditRow>('sluice_audit', 1, false, {
  seq: 'integer',
  time: 'integer',
  op: 'text',
  path: 'name',
  outcome: 'text',
  agent: 'text',
  session: 'text',
  run: 'text',
  call: 'integer',
  process: 'name',
  pid: 'integer',
  size: 'integer',
  sha256: 'text',
  priority: 'text',
  detail: 'text',
  hash: 'text',
});

export interface AgentStateRow {
  readonly path: string;
  readonly index: number;
  readonly mode: number;
  readonly modifiedMs: number;
  readonly data: Uint8Array;
}

/** Coding agents' files, in chunks. Only runs use it, so a workspace in a database server has no such table. */
export const AGENT_STATE = table<AgentStateRow>('sluice_agent_state', 2, false, {
  path: 'name',
  index: ['integer', 'chunk_index'],
  mode: 'integer',
  modifiedMs: 'integer',
  data: 'blob',
});
