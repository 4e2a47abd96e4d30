// Git's index doesn't have a file's permissions, and to read them all would make pinning a large checkout slow.
import { isFile, PERMISSIONS } from '../../mode.js';
import type { GitIndex, IndexEntry } from '../git/git-index.js';
import type { HostStat } from '../project.js';

const ALL_MODES_READ = 10_000;
const OWNER = 0o700;

/** The files whose modes a pin reads. In a large checkout, those are the ones that may have had a chmod. */
export const filesWithModeRead = (index: GitIndex): Iterable<string> =>
  index.count <= ALL_MODES_READ ? [...index.entries()].map(({ name }) => name) : index.changedAfterWrite();

/** The permissions of a checkout's other files, for when the host no longer has them as they were pinned. */
export class UnreadModes {
  /** By position in the index. Zero until a file has been seen. */
  private readonly seen: Uint16Array;

  private constructor(private readonly index: GitIndex) {
    this.seen = new Uint16Array(index.count);
  }

  /** Nothing if the pin read every mode. */
  static of(index: GitIndex): UnreadModes | undefined {
    return index.count <= ALL_MODES_READ ? undefined : new UnreadModes(index);
  }

  /** The host's file is still the pinned one. */
  note({ position }: IndexEntry, { mode }: HostStat): void {
    this.seen[position] = mode;
  }

  /** A file that was never seen may have been private, so others get only what they have on the file now in its place. */
  permissionsOf({ position }: IndexEntry, recorded: number, successor: HostStat | undefined): number {
    if (this.index.isChangedAfterWrite(position)) return recorded;
    const seen = this.seen[position];
    if (seen) return seen & PERMISSIONS;
    return recorded & (successor && isFile(successor) ? OWNER | successor.mode : OWNER);
  }
}
