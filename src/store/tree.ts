import { now } from '../vfs/clock.js';
import { FsError } from '../vfs/errors.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, S_IFREG, S_ISGID, typeOf } from '../vfs/mode.js';
import { checkNewName, encodeName, longerThan, NAME_MAX, PATH_MAX } from '../vfs/names.js';
import { isWithin } from '../vfs/paths.js';
import type {
  Access,
  Attr,
  AttrChange,
  Caller,
  Created,
  Entry,
  Handle,
  Ino,
  Name,
  NewNode,
  RenameMode,
  Space,
  Vfs,
  XattrMode,
} from '../vfs/vfs.js';
import type { Entries } from './entries.js';
import { changedAt, type Inodes, modifiedAt } from './inodes.js';
import type { Transactor } from './transactor.js';

const MAX_LINKS = 65_000;
const BYTES_PER_INODE = 512;

/** The stored POSIX tree. */
export class Tree implements Vfs {
  constructor(
    readonly inodes: Inodes,
    readonly entries: Entries,
    private readonly transactor: Transactor,
  ) {}

  async lookup(_caller: Caller, parent: Ino, name: Name): Promise<Attr | undefined> {
    const child = await this.entries.child(parent, name);
    if (child) return child;
    await this.directory(parent);
    // Checked after the miss, since AgentFS stores longer names.
    if (longerThan(name, NAME_MAX)) throw new FsError('ENAMETOOLONG');
    return undefined;
  }

  getattr(_caller: Caller, ino: Ino): Promise<Attr> {
    return this.inodes.get(ino);
  }

  async setattr(_caller: Caller, ino: Ino, change: AttrChange): Promise<Attr> {
    const old = await this.inodes.get(ino);
    const time = now();
    let attr = changedAt(old, time);
    if (change.size !== undefined) {
      requireFile(old);
      await this.inodes.content.resize(old, change.size);
      attr = modifiedAt(attr, time, change.size);
    }
    const { mode, uid = old.uid, gid = old.gid, atime, mtime } = change;
    attr = { ...attr, uid, gid, mode: mode === undefined ? old.mode : typeOf(old) | (mode & PERMISSIONS) };
    if (atime) attr = { ...attr, atime: atime.sec, atimeNsec: atime.nsec };
    if (mtime) attr = { ...attr, mtime: mtime.sec, mtimeNsec: mtime.nsec };
    return this.inodes.update(old, attr);
  }

  async readdir(_caller: Caller, ino: Ino): Promise<Name[]> {
    await this.directory(ino);
    return (await this.entries.list(ino)).map((dentry) => dentry.name);
  }

  readlink(_caller: Caller, ino: Ino): Promise<string> {
    return this.inodes.target(ino);
  }

  async paths(ino: Ino): Promise<string[]> {
    return this.entries.pathsOf(await this.inodes.get(ino));
  }

  async mknod(caller: Caller, parent: Ino, name: Name, node: NewNode): Promise<Attr> {
    const directory = await this.vacancy(parent, name);
    const target = isSymlink(node) ? checkTarget(node.target ?? '') : undefined;
    const inherits = (directory.mode & S_ISGID) !== 0;
    const time = now();
    const attr: Attr = {
      ino: await this.inodes.allocate(),
      mode: inherits && isDirectory(node) ? node.mode | S_ISGID : node.mode,
      nlink: isDirectory(node) ? 2 : 1,
      uid: caller.uid,
      gid: inherits ? directory.gid : caller.gid,
      size: target === undefined ? 0 : encodeName(target).length,
      rdev: node.rdev ?? 0,
      atime: time.sec,
      atimeNsec: time.nsec,
      mtime: time.sec,
      mtimeNsec: time.nsec,
      ctime: time.sec,
      ctimeNsec: time.nsec,
    };
    this.inodes.add(attr, target);
    this.entries.add(parent, name, attr.ino);
    await this.touch(parent, subdirectories(attr));
    return attr;
  }

  async create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    const attr = await this.mknod(caller, parent, name, { mode: S_IFREG | (mode & PERMISSIONS) });
    this.inodes.holds.acquire(attr.ino, access.write);
    return { attr, handle: { ino: attr.ino, access } };
  }

  async link(_caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr> {
    const old = await this.inodes.get(ino);
    await this.vacancy(parent, name);
    if (isDirectory(old)) throw new FsError('EPERM');
    if (old.nlink === 0) throw new FsError('ENOENT');
    if (old.nlink >= MAX_LINKS) throw new FsError('EMLINK');
    this.entries.add(parent, name, ino);
    await this.touch(parent);
    return this.inodes.update(old, { ...changedAt(old, now()), nlink: old.nlink + 1 });
  }

  async unlink(caller: Caller, parent: Ino, name: Name): Promise<void> {
    const victim = await this.lookup(caller, parent, name);
    checkRemovable(victim, false);
    await this.detach(parent, name, victim);
    await this.touch(parent);
  }

  async rmdir(caller: Caller, parent: Ino, name: Name): Promise<void> {
    const victim = await this.lookup(caller, parent, name);
    checkRemovable(victim, true);
    if (!(await this.entries.isEmpty(victim.ino))) throw new FsError('ENOTEMPTY');
    await this.detach(parent, name, victim);
    await this.touch(parent, -1);
  }

  async rename(caller: Caller, from: Entry, to: Entry, mode: RenameMode): Promise<void> {
    const plan = await planRename(this, caller, from, to, mode);
    if (!plan) return;
    const { source, target } = plan;
    await this.entries.remove(from.parent, from.name, source.ino);
    if (target && mode === 'exchange') {
      await this.entries.remove(to.parent, to.name, target.ino);
      this.place(target, from);
    } else if (target) {
      await this.detach(to.parent, to.name, target);
    }
    this.place(source, to);
    await this.touch(from.parent, (mode === 'exchange' ? subdirectories(target) : 0) - subdirectories(source));
    await this.touch(to.parent, subdirectories(source) - subdirectories(target));
  }

  async open(caller: Caller, ino: Ino, access: Access): Promise<Handle> {
    requireFile(await this.inodes.get(ino));
    if (access.truncate) await this.setattr(caller, ino, { size: 0 });
    this.inodes.holds.acquire(ino, access.write);
    return { ino, access };
  }

  async read(handle: Handle, offset: number, into: Uint8Array): Promise<number> {
    return this.inodes.content.read(await this.inodes.get(handle.ino), offset, into);
  }

  // git creates its objects read-only and then writes them, so a write trusts the handle, not the mode.
  async write(handle: Handle, offset: number | 'end', data: Uint8Array): Promise<number> {
    const file = await this.inodes.get(handle.ino);
    const start = offset === 'end' ? file.size : offset;
    if (data.length === 0) return start;
    await this.inodes.write(file, start, data);
    this.inodes.update(file, modifiedAt(file, now(), Math.max(file.size, start + data.length)));
    return start;
  }

  async release(handle: Handle): Promise<void> {
    this.inodes.holds.release(handle.ino, handle.access.write);
    const attr = await this.inodes.find(handle.ino);
    if (attr?.nlink === 0) await this.inodes.collect(attr);
  }

  getxattr(_caller: Caller, ino: Ino, name: string): Promise<Uint8Array | undefined> {
    return this.inodes.xattrs.get(ino, name);
  }

  listxattr(_caller: Caller, ino: Ino): Promise<string[]> {
    return this.inodes.xattrs.list(ino);
  }

  async setxattr(caller: Caller, ino: Ino, name: string, value: Uint8Array, mode: XattrMode): Promise<void> {
    this.transactor.reserve(value.length);
    await this.setattr(caller, ino, {});
    await this.inodes.xattrs.set(ino, name, value, mode);
  }

  async removexattr(caller: Caller, ino: Ino, name: string): Promise<void> {
    await this.inodes.xattrs.remove(ino, name);
    await this.setattr(caller, ino, {});
  }

  async statfs(): Promise<Space> {
    const freeBytes = Math.max(0, this.transactor.driver.freeBytes());
    const freeInodes = Math.floor(freeBytes / BYTES_PER_INODE);
    return { bytes: freeBytes, freeBytes, inodes: freeInodes, freeInodes };
  }

  /** Takes a name away without touching its directory. A directory must be empty. */
  async detach(parent: Ino, name: Name, old: Attr): Promise<void> {
    await this.entries.remove(parent, name, old.ino);
    const nlink = isDirectory(old) ? 0 : Math.max(0, old.nlink - 1);
    await this.inodes.collect(this.inodes.update(old, { ...changedAt(old, now()), nlink }));
  }

  /** Records that a directory's entries changed. A link count of 1 means "not counted", as on ext4 and btrfs. */
  async touch(ino: Ino, moreSubdirectories = 0): Promise<void> {
    const old = await this.inodes.get(ino);
    const nlink = old.nlink < 2 ? old.nlink : Math.max(2, old.nlink + moreSubdirectories);
    this.inodes.update(old, modifiedAt(old, now(), old.size, nlink));
  }

  private place(attr: Attr, entry: Entry): void {
    this.entries.add(entry.parent, entry.name, attr.ino);
    this.inodes.update(attr, changedAt(attr, now()));
    if (isDirectory(attr)) this.entries.directoryMoved();
  }

  private async directory(ino: Ino): Promise<Attr> {
    const attr = await this.inodes.get(ino);
    if (!isDirectory(attr)) throw new FsError('ENOTDIR');
    return attr;
  }

  private async vacancy(parent: Ino, name: Name): Promise<Attr> {
    const directory = await this.directory(parent);
    checkNewName(name);
    if (await this.entries.child(parent, name)) throw new FsError('EEXIST');
    return directory;
  }
}

const subdirectories = (attr: Attr | undefined): number => (isDirectory(attr) ? 1 : 0);

function checkTarget(target: string): string {
  if (target === '') throw new FsError('ENOENT');
  if (target.includes('\0')) throw new FsError('EINVAL');
  if (longerThan(target, PATH_MAX)) throw new FsError('ENAMETOOLONG');
  return target;
}

export function requireFile(attr: { readonly mode: number }): void {
  if (!isFile(attr)) throw new FsError(isDirectory(attr) ? 'EISDIR' : 'EINVAL');
}

export function checkRemovable(victim: Attr | undefined, asDirectory: boolean): asserts victim is Attr {
  if (!victim) throw new FsError('ENOENT');
  if (isDirectory(victim) !== asDirectory) throw new FsError(asDirectory ? 'ENOTDIR' : 'EISDIR');
}

export interface RenamePlan {
  readonly source: Attr;
  readonly target: Attr | undefined;
}

/** Checks a rename against any layer's view of the tree. Resolves to nothing when there is nothing to do. */
export async function planRename(
  vfs: Vfs,
  caller: Caller,
  from: Entry,
  to: Entry,
  mode: RenameMode,
): Promise<RenamePlan | undefined> {
  const source = await vfs.lookup(caller, from.parent, from.name);
  if (!source) throw new FsError('ENOENT');
  const target = await vfs.lookup(caller, to.parent, to.name);
  if (target && mode === 'noreplace') throw new FsError('EEXIST');
  if (!target && mode === 'exchange') throw new FsError('ENOENT');
  if (!target) checkNewName(to.name);
  const contains = async (outer: Attr | undefined, directory: Ino): Promise<boolean> =>
    outer !== undefined &&
    isDirectory(outer) &&
    isWithin((await vfs.paths(directory))[0] as string, (await vfs.paths(outer.ino))[0] as string);
  if (await contains(source, to.parent)) throw new FsError('EINVAL');
  if (await contains(target, from.parent)) throw new FsError(mode === 'exchange' ? 'EINVAL' : 'ENOTEMPTY');
  if (source.ino === target?.ino) return undefined;
  if (target && mode !== 'exchange') {
    checkRemovable(target, isDirectory(source));
    if (isDirectory(target) && (await vfs.readdir(caller, target.ino)).length > 0) throw new FsError('ENOTEMPTY');
  }
  return { source, target };
}
