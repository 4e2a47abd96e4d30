export { FsError, SluiceError } from '../base/errors.js';
export type { AnswerOptions, ApprovalRequest } from '../fs/approval-request.js';
export type { Snapshot, SnapshotReference } from '../workspace/snapshot.js';
export type { DownloadOptions } from './download.js';
export type { RemoteStats } from './file-ops.js';
export type { RemoteFilesystem, RemoteWriteOptions } from './filesystem.js';
export { Gateway, type NewWorkspace, type WorkspaceSummary } from './gateway.js';
export type { RemoteKvStore } from './kv-store.js';
export type { RemoteToolCalls } from './tool-calls.js';
export type { ClientOptions } from './transport.js';
export {
  connect,
  type GrantedToken,
  type RemoteWorkspace,
  type TokenRequest,
  type WorkspaceInfo,
} from './workspace.js';
