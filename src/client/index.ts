export { FsError, SluiceError } from '../base/errors.js';
export type { AnswerOptions, ApprovalRequest } from '../fs/approval-request.js';
export type { Snapshot, SnapshotReference } from '../workspace/snapshot.js';
export type { DownloadOptions } from './download.js';
export type { RemoteStats } from './file-ops.js';
export type { RemoteFilesystem, RemoteWriteOptions } from './filesystem.js';
export { Gateway, type WorkspaceFilter } from './gateway.js';
export type { RemoteKvStore } from './kv-store.js';
export type { TenantEvent, TenantEventType } from './tenant-events.js';
export type { Period, Tenant, TenantLimits, Tenants, TenantToken, Usage } from './tenants.js';
export type { RemoteToolCalls } from './tool-calls.js';
export type { ClientOptions } from './transport.js';
export type { Webhook, Webhooks } from './webhooks.js';
export {
  connect,
  type RemoteWorkspace,
} from './workspace.js';
export type {
  Fork,
  GrantedToken,
  Link,
  LinkRequest,
  NewWorkspace,
  TokenRequest,
  WorkspaceChange,
  WorkspaceInfo,
  WorkspaceSummary,
} from './workspace-terms.js';
