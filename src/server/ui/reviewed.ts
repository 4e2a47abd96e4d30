import type { Comparing, PatchOptions, Workspace } from '../../sdk/node/workspace.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import type { Listing, Waiting } from './protocol.js';

type Identity = 'id' | 'path' | 'base' | 'isChannel';
type Changes = 'difference' | 'stamps' | 'version' | 'unextracted' | 'planDiscard' | 'discard';
type OnProject = 'apply' | 'undoApply' | 'update' | 'conflict';
type Records = 'sql' | 'quotaUse' | 'snapshots' | 'snapshot' | 'restore' | 'approvals' | 'approve' | 'deny';

/** What the page needs of a workspace. A local `Workspace` is one as it is, and `remote/` makes one of a gateway's. */
export interface Reviewed extends Pick<Workspace, Identity | Changes | OnProject | Records> {
  /** For its project, which a gateway's workspace doesn't have. */
  readonly core?: WorkspaceCore;
  status(): Promise<{ readonly inUse: boolean }>;
  changes(span?: Omit<Comparing, 'paths'>): ReturnType<Workspace['changes']>;
  review(span: Omit<Comparing, 'paths'>): ReturnType<Workspace['review']>;
  patch(options: Pick<PatchOptions, 'from' | 'to'> & { paths: [string] }): AsyncIterable<Uint8Array>;
}

/** The workspaces that a page may use. */
export interface ReviewedPool {
  /** Always quick: the page takes it as a sign of life. */
  list(): Listing;
  waiting(): Promise<Waiting>;
  use<T>(path: string, work: (workspace: Reviewed) => Promise<T>): Promise<T>;
}
