import type { GatedVolume } from '../../fs/gate/gated-volume.js';
import type { Attr, Caller } from '../../fs/vfs.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import type { Credentials } from './rpc.js';

/** What is served. */
export interface Export {
  readonly volume: GatedVolume;
  readonly workspace: WorkspaceCore;
}

export interface SessionOptions {
  /** The path that clients mount. Any but `/` is kept secret. */
  readonly exportPath: string;
  /** Whose calls these are, in the audit log. */
  readonly agent: string;
  readonly run?: string | undefined;
  readonly call?: number | undefined;
  /** Shown as the owner of every file. */
  readonly uid?: number | undefined;
  readonly gid?: number | undefined;
  /** Gives the attributes that are shown for those that are stored. */
  readonly show?: ((attr: Attr) => Attr) | undefined;
  /** Hears once of each failure that a status can't explain, such as a damaged workspace. */
  readonly onFault?: ((error: unknown) => void) | undefined;
  /** Asked at each MNT and each call on a file. A no gives EACCES. */
  readonly admits?: ((call: { isMount: boolean; uid: number }) => boolean) | undefined;
  /** Every change waits for the disk, as RFC 1813 asks. Clients that die with this machine can do without. */
  readonly syncsChanges?: boolean | undefined;
  /** How many of the project's entries stay in memory. */
  readonly nodesKept?: number | undefined;
}

export type NfsCaller = Caller & Credentials;
