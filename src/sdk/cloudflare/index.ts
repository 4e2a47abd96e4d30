// `sluicefs/cloudflare`.

export { SluiceError } from '../../base/errors.js';
export type { FileHandle } from '../../fs/paths/file-handle.js';
export type { FilesystemStats } from '../../fs/paths/filesystem.js';
export type { DirEntry, Stats } from '../../fs/paths/stats.js';
export type { CloudflareStorage } from '../../storage/durable-object/storage.js';
export type { Agent } from '../portable.js';
export type { FileSystem } from '../workspace-api.js';
export { AgentFS } from './agentfs.js';
export type { OpenOptions } from './opening.js';
export { Workspace } from './workspace.js';
