// `sluicefs` under the `browser` condition.
export type { FileHandle } from '../files/file-handle.js';
export type { FilesystemStats, ReadOptions, WriteOptions } from '../files/filesystem.js';
export type { DirEntry, Stats } from '../files/stats.js';
export type { ToolCall, ToolCallStats } from '../files/tool-calls.js';
export type { ApprovalRequest } from '../gate/approvals.js';
export type { AgentFSOptions } from '../sdk/agentfs.js';
export { AgentFS } from '../sdk/connected-agentfs.js';
export { type FileSystem, Filesystem, KvStore, ToolCalls } from '../sdk/faces.js';
export type { Agent } from '../sdk/portable.js';
export type { Snapshot } from '../sdk/snapshot.js';
export type { AuditEvent } from '../store/audit-log.js';
export { SluiceError } from '../vfs/errors.js';
export type { EventFilter } from '../workspace/events.js';
export type { PolicyInput } from '../workspace/policy-input.js';
export type { LoadOptions, OpenOptions } from './opening.js';
export { Workspace } from './workspace.js';
