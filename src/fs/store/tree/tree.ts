import { clampTime, now } from '../../../base/clock.js';
import { FsError } from '../../../base/errors.js';
import { checkNewName, encodeName, longerThan, NAME_MAX } from '../../../base/names.js';
import { checkRemovable, checkTarget, planRename, requireFile } from '../../checks.js';
import { isDirectory, isPossibleMode, isSymlink, PERMISSIONS, S_IFREG, S_ISGID, typeOf } from '../../mode.js';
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
} from '../../vfs.js';
import type { Transactor } from '../transactions/transactor.js';
import { checkDepth, checkMove } from './depth.js';
import type { Entries } from './entries.js';
import { blankAttr, changedAt, type Inodes, modifiedAt } from './inodes.js';

export const MAX_LINKS = 65_000;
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

  async getattr(_caller: Caller, ino: Ino): Promise<Attr> {
    return this.inodes.get(ino);
  }

  async setattr(_caller: Caller, ino: Ino, change: AttrChange): Promise<Attr> {
    const old = this.inodes.peek(ino) ?? (await this.inodes.get(ino));
    const { mode, uid = old.uid, gid = old.gid, size, atime, mtime } = change;
    if (size !== undefined) {
      requireFile(old);
      await this.inodes.content.resize(old, size);
      await this.entries.chargeGrowth(old, size - old.size);
    }
    const attr: { -readonly [Field in keyof Attr]: number } =
      size === undefined ? changedAt(old, now()) : modifiedAt(old, now(), size);
    attr.uid = uid;
    attr.gid = gid;
    if (mode !== undefined) attr.mode = typeOf(old) | (mode & PERMISSIONS);
    if (atime) [attr.atime, attr.atimeNsec] = clampTime(atime);
    if (mtime) [attr.mtime, attr.mtimeNsec] = clampTime(mtime);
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
    const known = this.entries.knownPath(ino);
    return known !== undefined ? [known] : this.entries.pathsOf(await this.inodes.get(ino));
  }

  async mknod(caller: Caller, parent: Ino, name: Name, node: NewNode): Promise<Attr> {
    const directory = await this.requireFreeName(parent, name);
    if (isDirectory(node)) checkDepth(await this.entries.pathOf({ parent, name }));
    const attr = await this.newInode(caller, directory, node, isDirectory(node) ? 2 : 1);
    await this.entries.add(parent, name, attr);
    await this.touch(parent, subdirectories(attr));
    return attr;
  }

  async draft(caller: Caller, entry: Entry, mode: number): Promise<Handle> {
    checkNewName(entry.name);
    const attr = await this.newInode(
      caller,
      await this.directory(entry.parent),
      { mode: S_IFREG | (mode & PERMISSIONS) },
      0,
    );
    await this.entries.addOrphan(attr, await this.entries.pathOf(entry));
    this.inodes.holds.acquire(attr.ino, true);
    return { ino: attr.ino, access: { read: true, write: true } };
  }

  async publish(caller: Caller, { ino }: Handle, { parent, name }: Entry): Promise<Attr> {
    const draft = await this.inodes.get(ino);
    if (draft.nlink > 0) throw new FsError('EINVAL');
    if (await this.lookup(caller, parent, name)) await this.unlink(caller, parent, name);
    await this.entries.removeOrphan(draft);
    return this.addName(draft, parent, name);
  }

  async create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    const attr = await this.mknod(caller, parent, name, { mode: S_IFREG | (mode & PERMISSIONS) });
    this.inodes.holds.acquire(attr.ino, access.write);
    return { attr, handle: { ino: attr.ino, access } };
  }

  async link(_caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr> {
    const old = this.inodes.peek(ino) ?? (await this.inodes.get(ino));
    await this.requireFreeName(parent, name);
    if (isDirectory(old)) throw new FsError('EPERM');
    if (old.nlink === 0) throw new FsError('ENOENT');
    if (old.nlink >= MAX_LINKS) throw new FsError('EMLINK');
    return this.addName(old, parent, name);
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
    const [fromPath, toPath] = [await this.entries.pathOf(from), await this.entries.pathOf(to)];
    const moves = [{ attr: source, from, to, fromPath, toPath }];
    if (target && mode === 'exchange')
      moves.push({ attr: target, from: to, to: from, fromPath: toPath, toPath: fromPath });
    else if (target) await this.detach(to.parent, to.name, target);
    const directories = moves.filter(({ attr }) => isDirectory(attr));
    for (const move of directories) await checkMove(this, move.attr, move.fromPath, move.toPath);
    const recounted = directories.length > 0 && (await this.entries.crossesQuota(fromPath, toPath)) ? directories : [];
    // All leave before any arrives, so that a move within a full quota goes through.
    for (const move of recounted) await this.entries.chargeBelow(move.attr.ino, move.fromPath, -1);
    for (const move of moves) await this.entries.remove(move.from.parent, move.from.name, move.attr);
    for (const move of moves) await this.entries.add(move.to.parent, move.to.name, move.attr);
    for (const move of recounted) await this.entries.chargeBelow(move.attr.ino, move.toPath, 1);
    for (const { attr } of moves) this.inodes.update(attr, changedAt(attr, now()));
    if (directories.length > 0) this.entries.directoryMoved();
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
    return this.inodes.content.read(this.inodes.peek(handle.ino) ?? (await this.inodes.get(handle.ino)), offset, into);
  }

  // git creates its objects read-only and then writes them, so a write trusts the handle, not the mode.
  async write(handle: Handle, offset: number | 'end', data: Uint8Array): Promise<number> {
    const file = this.inodes.peek(handle.ino) ?? (await this.inodes.get(handle.ino));
    const start = offset === 'end' ? file.size : offset;
    if (data.length === 0) return start;
    const size = Math.max(file.size, start + data.length);
    if (this.entries.usage.mayCount) await this.entries.chargeGrowth(file, size - file.size);
    await this.inodes.write(file, start, data);
    this.inodes.update(file, modifiedAt(file, now(), size));
    return start;
  }

  async release(handle: Handle): Promise<void> {
    this.inodes.holds.release(handle.ino, handle.access.write);
    if (!this.inodes.peek(handle.ino)?.nlink) await this.collect(handle.ino);
  }

  /** Removes an inode if it has neither a name nor an open handle. */
  async collect(ino: Ino): Promise<void> {
    const attr = await this.inodes.find(ino);
    if (attr?.nlink !== 0 || (await this.inodes.holds.isOpen(ino))) return;
    await this.entries.removeOrphan(attr);
    await this.inodes.destroy(attr);
  }

  getxattr(_caller: Caller, ino: Ino, name: string): Promise<Uint8Array | undefined> {
    return this.inodes.xattrs.get(ino, name);
  }

  listxattr(_caller: Caller, ino: Ino): Promise<string[]> {
    return this.inodes.xattrs.list(ino);
  }

  async setxattr(caller: Caller, ino: Ino, name: string, value: Uint8Array, mode: XattrMode): Promise<void> {
    this.transactor.reserve(value.length);
    await this.changeXattrs(caller, ino, () => this.inodes.xattrs.set(ino, name, value, mode));
  }

  async removexattr(caller: Caller, ino: Ino, name: string): Promise<void> {
    if (!(await this.inodes.find(ino))) throw new FsError('ENODATA');
    await this.changeXattrs(caller, ino, () => this.inodes.xattrs.remove(ino, name));
  }

  async statfs(): Promise<Space> {
    const freeBytes = Math.max(0, this.transactor.measureFreeBytes());
    const freeInodes = Math.floor(freeBytes / BYTES_PER_INODE);
    return { bytes: freeBytes, freeBytes, inodes: freeInodes, freeInodes };
  }

  /** Takes a name away without touching its directory. A directory must be empty. */
  async detach(parent: Ino, name: Name, old: Attr): Promise<void> {
    await this.entries.remove(parent, name, old);
    const nlink = isDirectory(old) ? 0 : Math.max(0, old.nlink - 1);
    const attr = this.inodes.update(old, changedAt(old, now(), nlink));
    if (nlink > 0) return;
    if (await this.inodes.holds.isOpen(attr.ino))
      await this.entries.addOrphan(attr, await this.entries.pathOf({ parent, name }));
    else await this.inodes.destroy(attr);
  }

  /** Records that a directory's entries changed. A link count of 1 means "not counted", as on ext4 and btrfs. */
  async touch(ino: Ino, moreSubdirectories = 0): Promise<void> {
    const old = this.inodes.peek(ino) ?? (await this.inodes.get(ino));
    const nlink = old.nlink < 2 ? old.nlink : Math.max(2, old.nlink + moreSubdirectories);
    this.inodes.update(old, modifiedAt(old, now(), old.size, nlink));
  }

  private async newInode(caller: Caller, directory: Attr, node: NewNode, nlink: number): Promise<Attr> {
    if (!isPossibleMode(node.mode)) throw new FsError('EINVAL');
    const target = isSymlink(node) ? checkTarget(node.target ?? '') : undefined;
    const inherits = (directory.mode & S_ISGID) !== 0;
    const attr = blankAttr({
      ino: await this.inodes.allocate(),
      mode: inherits && isDirectory(node) ? node.mode | S_ISGID : node.mode,
      nlink,
      uid: caller.uid,
      gid: inherits ? directory.gid : caller.gid,
      size: target === undefined ? 0 : encodeName(target).length,
      rdev: node.rdev ?? 0,
    });
    this.inodes.add(attr, target);
    return attr;
  }

  private async addName(old: Attr, parent: Ino, name: Name): Promise<Attr> {
    await this.entries.add(parent, name, old);
    await this.touch(parent);
    return this.inodes.update(old, changedAt(old, now(), old.nlink + 1));
  }

  private async changeXattrs(caller: Caller, ino: Ino, change: () => Promise<void>): Promise<void> {
    const before = await this.inodes.xattrs.bytes(ino);
    const attr = await this.setattr(caller, ino, {});
    await change();
    await this.entries.chargeGrowth(attr, (await this.inodes.xattrs.bytes(ino)) - before);
  }

  private async directory(ino: Ino): Promise<Attr> {
    const attr = await this.inodes.get(ino);
    if (!isDirectory(attr)) throw new FsError('ENOTDIR');
    return attr;
  }

  private async requireFreeName(parent: Ino, name: Name): Promise<Attr> {
    const directory = await this.directory(parent);
    checkNewName(name);
    if (await this.entries.child(parent, name)) throw new FsError('EEXIST');
    return directory;
  }
}

const subdirectories = (attr: Attr | undefined): number => (isDirectory(attr) ? 1 : 0);
