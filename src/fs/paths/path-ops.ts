import { FsError } from '../../base/errors.js';
import { compareNames } from '../../base/names.js';
import { childPath } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, S_IFDIR, S_IFLNK } from '../mode.js';
import {
  type Access,
  type Attr,
  type AttrChange,
  type Caller,
  type Entry,
  type Handle,
  type Ino,
  type Name,
  ROOT,
  type Vfs,
} from '../vfs.js';
import { checkReadSize, type WriteHow } from './arguments.js';
import { checkEditable, replaceText } from './edit.js';
import type { FileOps } from './file-ops.js';
import { namedEntry, newEntry, type Resolved, type ResolveOptions, resolve, writableEntry } from './resolve.js';
import { type DirEntry, type Stats, toStats } from './stats.js';

const COPY_BYTES = 2 ** 20;
export const READ: Access = { read: true, write: false };

/** File operations by path, inside one transaction. Every front end but a mount goes through them. */
export class PathOps implements FileOps {
  constructor(
    readonly vfs: Vfs,
    readonly caller: Caller,
    /** The directories from the root down to the one that paths start from. */
    private readonly ancestors: readonly Ino[] = [ROOT],
  ) {}

  resolve(path: string, options: ResolveOptions): Promise<Resolved> {
    return resolve(this.vfs, this.caller, path, options, [...this.ancestors]);
  }

  /** The same operations, for paths from a directory. A walk down a tree then needn't start over at each level. */
  private async inside(path: string): Promise<PathOps> {
    const ancestors = [...this.ancestors];
    const { entry, attr } = await resolve(this.vfs, this.caller, path, { follow: true }, ancestors);
    return new PathOps(this.vfs, this.caller, entry && attr ? [...ancestors, attr.ino] : ancestors);
  }

  async stat(path: string, follow = true): Promise<Attr> {
    const { attr } = await this.resolve(path, { follow: follow || path?.endsWith?.('/') });
    if (!attr) throw new FsError('ENOENT');
    return attr;
  }

  async stats(path: string, follow: boolean): Promise<Stats> {
    return toStats(await this.stat(path, follow));
  }

  async readlink(path: string): Promise<string> {
    return this.vfs.readlink(this.caller, (await this.stat(path, false)).ino);
  }

  async readdir(path: string): Promise<Name[]> {
    return this.names((await this.stat(path)).ino);
  }

  async readdirPlus(path: string): Promise<DirEntry[]> {
    const children = await this.children((await this.stat(path)).ino);
    return children.map(({ name, attr }) => ({ name, stats: toStats(attr) }));
  }

  async realpath(path: string): Promise<string> {
    const { entry, attr } = await this.resolve(path, { follow: true });
    if (!attr) throw new FsError('ENOENT');
    const [directory] = await this.vfs.paths(entry?.parent ?? attr.ino);
    return entry ? childPath(directory as string, entry.name) : (directory as string);
  }

  /** Sorted by bytes. */
  async names(directory: Ino): Promise<Name[]> {
    return (await this.vfs.readdir(this.caller, directory)).sort(compareNames);
  }

  async children(directory: Ino): Promise<{ name: Name; attr: Attr }[]> {
    const children: { name: Name; attr: Attr }[] = [];
    for (const name of await this.names(directory)) {
      const attr = await this.vfs.lookup(this.caller, directory, name);
      if (attr) children.push({ name, attr });
    }
    return children;
  }

  /** Closes the handle after `work`. If `work` fails, the transaction's rollback undoes the open. */
  async using<T>(handle: Handle, work: (handle: Handle) => Promise<T>): Promise<T> {
    const result = await work(handle);
    await this.vfs.release(handle);
    return result;
  }

  async readFile<Bytes extends Uint8Array>(path: string, allocate: (size: number) => Bytes): Promise<Bytes> {
    const { ino, size } = await this.stat(path);
    return this.using(await this.vfs.open(this.caller, ino, READ), async (handle) => {
      checkReadSize(size);
      const bytes = allocate(size);
      return bytes.subarray(0, await this.vfs.read(handle, 0, bytes)) as Bytes;
    });
  }

  async placeToWrite(
    path: string,
    { existing, makeParents }: WriteHow,
  ): Promise<{ entry: Entry; attr: Attr | undefined }> {
    const resolved = await this.resolve(path, { follow: existing !== 'refuse', makeParents });
    return { entry: writableEntry(resolved, existing), attr: resolved.attr };
  }

  async openForWriting(path: string, how: WriteHow): Promise<Handle> {
    const { existing, mode = 0o644 } = how;
    const { entry, attr } = await this.placeToWrite(path, how);
    if (attr)
      return this.vfs.open(this.caller, attr.ino, { read: false, write: true, truncate: existing === 'truncate' });
    return (await this.vfs.create(this.caller, entry.parent, entry.name, mode, { read: false, write: true })).handle;
  }

  async writeFile(path: string, data: Uint8Array, how: WriteHow): Promise<void> {
    await this.using(await this.openForWriting(path, how), (handle) => this.vfs.write(handle, 'end', data));
  }

  async edit(path: string, oldText: string, newText: string, all: boolean): Promise<number> {
    if (oldText === '') throw new FsError('EINVAL', 'the text to replace is empty');
    checkEditable((await this.stat(path)).size);
    const { edited, count } = replaceText(await this.readFile(path, Buffer.allocUnsafe), oldText, newText, all);
    await this.writeFile(path, edited, { existing: 'truncate', makeParents: false });
    return count;
  }

  /** `to` is resolved by `there`, which may start from another directory. */
  async copyFile(
    from: string,
    to: string,
    existing: WriteHow['existing'] = 'truncate',
    there: PathOps = this,
  ): Promise<void> {
    const source = await this.stat(from);
    if ((await there.resolve(to, { follow: true })).attr?.ino === source.ino && !isDirectory(source)) {
      throw new FsError('EINVAL', 'a file cannot be copied onto itself');
    }
    const how = { existing, makeParents: false, mode: source.mode & PERMISSIONS };
    await this.using(await this.vfs.open(this.caller, source.ino, READ), (reader) =>
      there.copyFromHandle(reader, to, how),
    );
  }

  /** Writes all of an open file to a path. */
  async copyFromHandle(reader: Handle, to: string, how: WriteHow): Promise<void> {
    const { size } = await this.vfs.getattr(this.caller, reader.ino);
    await this.using(await this.openForWriting(to, how), async (writer) => {
      const buffer = new Uint8Array(Math.min(size, COPY_BYTES));
      for (let offset = 0, count = 1; count > 0 && offset < size; offset += count) {
        count = await this.vfs.read(reader, offset, buffer);
        await this.vfs.write(writer, 'end', buffer.subarray(0, count));
      }
    });
  }

  async cp(from: string, to: string, recursive: boolean, overwrite: boolean): Promise<void> {
    if (!recursive && isDirectory(await this.stat(from, false))) throw new FsError('EISDIR');
    await this.copyTree(from, to, overwrite);
  }

  /** Merges into what is there. Links stay links, and special files are left out. */
  async copyTree(from: string, to: string, overwrite: boolean, there: PathOps = this): Promise<void> {
    const source = await this.stat(from, false);
    const { attr: target } = await there.resolve(to, { follow: false, makeParents: true });
    if (target && !overwrite && !isDirectory(source)) throw new FsError('EEXIST');
    if (target?.ino === source.ino) throw new FsError('EINVAL', 'nothing can be copied onto itself');
    if (target && (isSymlink(source) || isSymlink(target)) && !isDirectory(source)) await there.unlink(to);
    if (isSymlink(source)) await there.symlink(await this.vfs.readlink(this.caller, source.ino), to);
    if (isFile(source)) await this.copyFile(from, to, 'truncate', there);
    if (!isDirectory(source)) return;
    await there.mkdir(to, true, source.mode);
    const [sources, targets] = [await this.inside(from), await there.inside(to)];
    if (targets.ancestors.includes(source.ino)) throw new FsError('EINVAL', 'a directory cannot be copied into itself');
    for (const name of await this.names(source.ino)) await sources.copyTree(name, name, overwrite, targets);
  }

  async mkdir(path: string, recursive: boolean, mode = 0o755): Promise<void> {
    const { entry, attr } = await this.resolve(path, { follow: recursive, makeParents: recursive });
    if (recursive && isDirectory(attr)) return;
    if (!entry || attr) throw new FsError('EEXIST');
    await this.vfs.mknod(this.caller, entry.parent, entry.name, { mode: S_IFDIR | (mode & PERMISSIONS) });
  }

  async symlink(target: string, path: string): Promise<void> {
    const { parent, name } = newEntry(await this.resolve(path, { follow: false }));
    await this.vfs.mknod(this.caller, parent, name, { mode: S_IFLNK | 0o777, target });
  }

  async link(existing: string, path: string): Promise<void> {
    const { ino } = await this.stat(existing, false);
    const { parent, name } = newEntry(await this.resolve(path, { follow: false }));
    await this.vfs.link(this.caller, ino, parent, name);
  }

  async unlink(path: string): Promise<void> {
    const { parent, name } = await this.entry(path);
    await this.vfs.unlink(this.caller, parent, name);
  }

  async rmdir(path: string): Promise<void> {
    const { parent, name } = await this.entry(path);
    await this.vfs.rmdir(this.caller, parent, name);
  }

  async remove(path: string, recursive: boolean): Promise<void> {
    return recursive ? this.removeTree(await this.entry(path)) : this.unlink(path);
  }

  async removeTree({ parent, name }: Entry): Promise<void> {
    const attr = await this.vfs.lookup(this.caller, parent, name);
    if (!attr || !isDirectory(attr)) return this.vfs.unlink(this.caller, parent, name);
    for (const child of await this.vfs.readdir(this.caller, attr.ino)) {
      await this.removeTree({ parent: attr.ino, name: child });
    }
    await this.vfs.rmdir(this.caller, parent, name);
  }

  async rename(from: string, to: string, overwrite = true): Promise<void> {
    const source = await this.entry(from);
    if (to?.endsWith?.('/') && !isDirectory(await this.stat(from, false))) throw new FsError('ENOTDIR');
    await this.vfs.rename(this.caller, source, await this.entry(to), overwrite ? 'replace' : 'noreplace');
  }

  async setattr(path: string, change: AttrChange): Promise<void> {
    await this.vfs.setattr(this.caller, (await this.stat(path)).ino, change);
  }

  /** The name itself, never what it links to. */
  async entry(path: string): Promise<Entry> {
    return namedEntry(await this.resolve(path, { follow: false }));
  }
}
