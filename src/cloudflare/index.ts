// `sluicefs/cloudflare`.
export type { CloudflareStorage } from '../drivers/durable-storage.js';
export type { FileHandle } from '../files/file-handle.js';
export type { FilesystemStats } from '../files/filesystem.js';
export type { DirEntry, Stats } from '../files/stats.js';
export type { FileSystem } from '../sdk/faces.js';
export type { Agent } from '../sdk/portable.js';
export { SluiceError } from '../vfs/errors.js';
export { AgentFS } from './agentfs.js';
export type { OpenOptions } from './opening.js';
export { Workspace } from './workspace.js';
