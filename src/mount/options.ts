import type { Attr } from '../fs/vfs.js';
import type { JoinedRuns } from './joined-runs.js';

export interface MountOptions {
  /** `fuse` by default on Linux, where `nfs` needs root. On macOS there is only `nfs`. */
  readonly backend?: 'fuse' | 'nfs' | undefined;
  /** Whose calls these are, in the audit log. */
  readonly agent?: string | undefined;
  /** Lets other users in, subject to each file's permissions. */
  readonly allowOther?: boolean | undefined;
  readonly allowRoot?: boolean | undefined;
  /** Unmounts even if this process is killed. */
  readonly autoUnmount?: boolean | undefined;
  /** Shown as the owner of every file. */
  readonly uid?: number | undefined;
  readonly gid?: number | undefined;
  /** Hears of failures that programs on the mount see only as an errno, such as a damaged workspace. */
  readonly onFault?: ((error: unknown) => void) | undefined;
  /** Hears of waiting approvals, soft limits and unusual behaviour. The text can hold an agent's names. */
  readonly onNotice?: ((text: string) => void) | undefined;
  /** @internal */
  readonly kind?: 'mount' | 'exec' | undefined;
}

/** What a FUSE server and an NFS server are both given. */
export interface ServingOptions extends Pick<MountOptions, 'uid' | 'gid' | 'onFault'> {
  /** With `run` and `call`, whose calls these are in the audit log. */
  readonly agent: string;
  readonly run?: string | undefined;
  readonly call?: (() => number) | undefined;
  /** Their processes' calls have their own `run` and `call`. Only FUSE knows processes. */
  readonly joinedRuns?: JoinedRuns | undefined;
  /** Whether git ignores a directory, if that is known. */
  readonly isIgnored?: ((path: string) => boolean | undefined) | undefined;
  /** Gives the attributes that are shown for those that are stored. */
  readonly show?: ((attr: Attr) => Attr) | undefined;
}
