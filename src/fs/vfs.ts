// The filesystem's interface. A front end (a mount, the SDK, the gateway) gets a `Volume`, and inside one of the
// volume's transactions calls a `Vfs`. Each `Vfs` is a layer that wraps the next:
//
// - The gate (`gate/`) logs each call, and checks an agent's calls against the policy.
// - The overlay (`overlay/`), if there is a project, shows the stored tree above that directory of the host. It only
//   reads the project: a file is copied up into the tree before it changes, and a whiteout hides a deleted one.
// - The tree (`store/`) keeps inodes, entries and contents as rows in a database.
//
// An inode is a file of any type, an entry is a name for one in a directory, and a handle is an open file. The owner
// is whoever opened the workspace; an agent is a named caller, to whom the policy applies.

import type { FileTimes, Timestamp } from '../base/clock.js';

export type { Timestamp };

/** An inode number. It survives copy-up, rename and restart. */
export type Ino = number;

/** One path component: any bytes but `/` and NUL, spelled as `names.ts` describes. */
export type Name = string;

export const ROOT: Ino = 1;

export interface Attr extends FileTimes {
  readonly ino: Ino;
  readonly mode: number;
  readonly nlink: number;
  readonly uid: number;
  readonly gid: number;
  readonly size: number;
  readonly rdev: number;
  readonly ctime: number;
  readonly ctimeNsec: number;
}

export interface AttrChange {
  mode?: number;
  uid?: number;
  gid?: number;
  size?: number;
  atime?: Timestamp;
  mtime?: Timestamp;
}

export interface ProcessInfo {
  readonly pid: number;
  readonly name: string;
}

/** Who makes a call. New inodes belong to `uid` and `gid`; the rest goes into the audit log. */
export interface Caller {
  readonly uid: number;
  readonly gid: number;
  readonly agent?: string | undefined;
  readonly run?: string | undefined;
  /** The tool call that this is part of. */
  readonly call?: number | undefined;
  /** The URL at which this caller reaches the workspace. */
  readonly endpoint?: string | undefined;
  /** A remote mount is sending the bytes of a file whose open has been logged already. */
  readonly isStoringOpenFile?: boolean | undefined;
  /** Asked only when an event is recorded, since finding out takes a system call. */
  process?(): ProcessInfo | undefined;
  /** A key that stays the same for one process, and that no other can guess. */
  maker?(): string | undefined;
  /** Told when a listing leaves out what other processes made, for a caller whose person is on another machine. */
  onShortListing?(directory: string): void;
  /** Whether a call that is waiting should be dropped, as when its process is being killed. */
  hasGivenUp?(): boolean;
  /** Called when a walk by path has followed links, and throws if this caller must not be led there. */
  readonly checkLinks?: ((followed: FollowedLinks) => Promise<void>) | undefined;
}

export interface NewNode {
  /** The type and the permissions, with the umask already applied. */
  readonly mode: number;
  readonly rdev?: number;
  /** What a symbolic link points to. */
  readonly target?: string;
}

export interface Access {
  readonly read: boolean;
  readonly write: boolean;
  readonly truncate?: boolean;
  /** O_EXCL. It matters only where a new file takes its name later, at `Volume.flush`. */
  readonly exclusive?: boolean;
  /** Open for one read or write of many. Such a write is logged as one event, without the whole file's hash. */
  readonly isBrief?: boolean;
}

/** An open file. It outlives the file's last name, and keeps the rights that were checked when it was opened. */
export interface Handle {
  readonly ino: Ino;
  readonly access: Access;
  /** The file changed behind the Vfs since it was last seen, so cached pages and attributes are wrong. */
  readonly outdated?: boolean;
  /** Why its file is unfinished, if that is known before its release. */
  cutShort?: string | undefined;
}

export interface Created {
  readonly attr: Attr;
  readonly handle: Handle;
}

export interface Entry {
  readonly parent: Ino;
  readonly name: Name;
}

export type RenameMode = 'replace' | 'noreplace' | 'exchange';
export type XattrMode = 'any' | 'create' | 'replace';

export interface Space {
  readonly bytes: number;
  readonly freeBytes: number;
  readonly inodes: number;
  readonly freeInodes: number;
}

/**
 * A POSIX tree, by inode. It is only used inside `Volume.transact`.
 * Methods reject with an `FsError`; an inode that is gone gives `ESTALE`.
 * Mode bits are stored but not enforced here: on a mount the kernel checks them, at open.
 */
export interface Vfs {
  /** A miss is common and throwing is slow, so it resolves to nothing. */
  lookup(caller: Caller, parent: Ino, name: Name): Promise<Attr | undefined>;
  getattr(caller: Caller, ino: Ino): Promise<Attr>;
  /** `handle` is given when the change comes through an open file, as with ftruncate(2). */
  setattr(caller: Caller, ino: Ino, change: AttrChange, handle?: Handle): Promise<Attr>;
  /** In no particular order, without `.` and `..`. `DirectoryPager` turns this into stable cursors. */
  readdir(caller: Caller, ino: Ino): Promise<Name[]>;
  readlink(caller: Caller, ino: Ino): Promise<string>;
  /** Every path that the inode has now; none once it is unlinked. */
  paths(ino: Ino): Promise<string[]>;

  /** Makes a node of any type: directory, symbolic link, FIFO, socket, device or empty file. */
  mknod(caller: Caller, parent: Ino, name: Name, node: NewNode): Promise<Attr>;
  /** Makes a regular file and opens it. The name must be free. */
  create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created>;
  /** Opens a new file that is meant for `entry` but has no name yet, to write and read back. Released unpublished, it is gone. */
  draft(caller: Caller, entry: Entry, mode: number): Promise<Handle>;
  /** Gives a draft its name, in place of any file that has it. */
  publish(caller: Caller, handle: Handle, entry: Entry): Promise<Attr>;
  link(caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr>;
  unlink(caller: Caller, parent: Ino, name: Name): Promise<void>;
  rmdir(caller: Caller, parent: Ino, name: Name): Promise<void>;
  rename(caller: Caller, from: Entry, to: Entry, mode: RenameMode): Promise<void>;

  open(caller: Caller, ino: Ino, access: Access): Promise<Handle>;
  /** Fills `into`, and resolves to the count, which is short only at the end of the file. */
  read(handle: Handle, offset: number, into: Uint8Array): Promise<number>;
  /** Copies all of `data`, and resolves to the offset that it went to. */
  write(handle: Handle, offset: number | 'end', data: Uint8Array): Promise<number>;
  release(handle: Handle): Promise<void>;

  getxattr(caller: Caller, ino: Ino, name: string): Promise<Uint8Array | undefined>;
  listxattr(caller: Caller, ino: Ino): Promise<string[]>;
  setxattr(caller: Caller, ino: Ino, name: string, value: Uint8Array, mode: XattrMode): Promise<void>;
  removexattr(caller: Caller, ino: Ino, name: string): Promise<void>;

  statfs(caller: Caller, ino: Ino): Promise<Space>;
}

/**
 * - `read` changes nothing.
 * - `grouped-read` is cheaper, but may miss what other processes did in the last 50 ms.
 * - `write` is committed before it resolves.
 * - `grouped-write` is as atomic, but shares a commit that follows within 250 ms. It holds one Vfs call.
 */
export type TransactionMode = 'read' | 'grouped-read' | 'write' | 'grouped-write';

/** What somebody else changed. `everything` stands in when the list would be long or is not known. */
export type Invalidation = 'everything' | { readonly inodes: readonly Ino[]; readonly entries: readonly Entry[] };

/** A Vfs together with its transactions: all that a front end needs. */
export interface Volume {
  /** Runs `work` alone and atomically. It may run again after a wait, so it must do nothing outside `vfs`. */
  transact<T>(caller: Caller, mode: TransactionMode, work: (vfs: Vfs) => Promise<T>): Promise<T>;
  /** For the time between two requests: does a little of the work that was put off, or returns nothing if there is none. */
  catchUp?(): Promise<void> | undefined;
  /** Resolves once all that was written is on the disk. */
  sync(): Promise<void>;
  /**
   * For a volume that holds writes back until a file is closed: stores them, or rejects with the reason. Called at each
   * fsync, and each close of a handle that can write. Such a volume has other writers, so a missing name is never cached.
   */
  flush?(handle: Handle): Promise<void>;
  /** Reports changes made other than through this volume, until the returned function is called. */
  watch(listener: (change: Invalidation) => void): () => void;
  /** False when some changes can go unreported, so that caches must expire instead. */
  readonly reportsAllChanges: boolean;
  /** What a listing shows depends on the process, and it matters how a writer ends. */
  readonly tellsProcessesApart?: boolean;
  /** The front end no longer refers to this inode. */
  forget(ino: Ino): void;
}

/** The links that a walk followed, and where it ended. At least one of `entry` and `attr` is set. */
export interface FollowedLinks {
  readonly links: readonly Entry[];
  readonly entry: Entry | undefined;
  readonly attr: Attr | undefined;
}
