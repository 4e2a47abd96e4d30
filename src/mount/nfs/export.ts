import type { GatedVolume } from '../../fs/gate/gated-volume.js';
import type { Caller } from '../../fs/vfs.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import type { ServingOptions } from '../options.js';
import type { Credentials } from './rpc.js';

/** What is served. */
export interface Export {
  readonly volume: GatedVolume;
  readonly workspace: WorkspaceCore;
}

export interface SessionOptions extends ServingOptions {
  /** The path that clients mount. Any but `/` is kept secret. */
  readonly exportPath: string;
  /** Asked at each MNT. A no gives EACCES. */
  readonly isMountable?: (() => boolean) | undefined;
  /** Every change waits for the disk, as RFC 1813 asks. Clients that die with this machine can do without. */
  readonly syncsChanges?: boolean | undefined;
  /** How many of the project's entries stay in memory. */
  readonly nodesKept?: number | undefined;
}

export type NfsCaller = Caller & Credentials;
