// `sluicefs` under the `browser` condition.

export { SluiceError } from '../../base/errors.js';
export type { ApprovalRequest } from '../../fs/approval-request.js';
export type { FileHandle } from '../../fs/paths/file-handle.js';
export type { FilesystemStats, ReadOptions, WriteOptions } from '../../fs/paths/filesystem.js';
export type { DirEntry, Stats } from '../../fs/paths/stats.js';
export type { ToolCall, ToolCallStats } from '../../fs/paths/tool-calls.js';
export type { AuditEvent } from '../../fs/store/audit-log.js';
export type { EventFilter } from '../../workspace/events.js';
export type { PolicyInput } from '../../workspace/policy/input.js';
export type { Snapshot } from '../../workspace/snapshot.js';
export type { AgentFSOptions } from '../agentfs/agentfs.js';
export { AgentFS } from '../agentfs/connected.js';
export type { Agent } from '../portable.js';
export { type FileSystem, Filesystem, KvStore, ToolCalls } from '../workspace-api.js';
export type { LoadOptions, OpenOptions } from './opening.js';
export { Workspace } from './workspace.js';
