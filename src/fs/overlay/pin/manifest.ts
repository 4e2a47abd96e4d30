// A pin as it is stored. It lists only what the checkouts' indexes don't tell.
import type { ObjectFormat } from '../../../platform/git.js';
import type { Checkout } from '../git/checkouts.js';

export interface PinnedCheckout extends Checkout {
  /** The contents of the index that lists its unchanged files. Absent before anything was staged. */
  readonly index?: string | undefined;
  readonly objectFormat: ObjectFormat;
  /** The ignore rules from outside its working files. */
  readonly excludes: string;
  /** Absent on a detached HEAD. */
  readonly branch?: string | undefined;
  /** Absent before the first commit. */
  readonly commit?: string | undefined;
}

export interface PinnedFile {
  /** As `formatStat` writes it. */
  readonly stat: string;
  /** The id of its stored contents. Without one, it can be read only while the host's file is unchanged. */
  readonly content?: string | undefined;
}

/** A path marked `follows` is not pinned: it shows the host's current entry, with all below it. */
export type PinnedEntry = PinnedFile | 'directory' | 'absent' | 'follows';

export interface Manifest {
  /** The project's own comes first. */
  readonly checkouts: readonly PinnedCheckout[];
  readonly entries: readonly (readonly [path: string, entry: PinnedEntry])[];
  /** Git keeps only whether a file is executable. These are the permissions that `umask` doesn't explain. */
  readonly modes?: readonly (readonly [path: string, permissions: number])[];
  readonly umask?: number;
}

/** What a checkout gives a file or a directory. */
export const usualPermissions = (isExecutable: boolean, umask = 0o022): number =>
  (isExecutable ? 0o777 : 0o666) & ~umask;
