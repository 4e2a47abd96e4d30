import { FsError } from '../../base/errors.js';
import { decodeName, isPossibleName, longerThan, NAME_MAX } from '../../base/names.js';
import { baseName, childPath, OUTSIDE } from '../../base/paths.js';
import { checkRemovable, planRename, requireFile } from '../checks.js';
import { isDirectory, isSymlink, S_IFDIR } from '../mode.js';
import type { Awaitable } from '../store/transactions/driver.js';
import type { Tree } from '../store/tree/tree.js';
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
} from '../vfs.js';
import type { Layers } from './layers.js';
import { linkCount, toAttr } from './project.js';
import type { ProjectNode } from './project-nodes.js';
import type { ProjectWatcher } from './project-watcher.js';

interface OverlayHandle extends Handle {
  /** Set if the file was the project's when it was opened. */
  readonly node?: ProjectNode;
}

/** The project seen through the workspace's changes. The project is only ever read. */
export class Overlay implements Vfs {
  private readonly watcher: ProjectWatcher;
  private readonly tree: Tree;

  constructor(readonly layers: Layers) {
    this.tree = layers.tree;
    this.watcher = layers.watcher;
  }

  async lookup(_caller: Caller, parent: Ino, name: Name): Promise<Attr | undefined> {
    const storedPath = this.tree.entries.knownDirectoryPath(parent);
    const directory = storedPath ?? (await this.directoryPath(parent));
    const mayBeInProject = this.watcher.observe(directory, parent);
    const stored =
      storedPath !== undefined || (await this.isStored(parent))
        ? await this.tree.entries.child(parent, name)
        : undefined;
    if (stored) return stored;
    if (longerThan(name, NAME_MAX)) throw new FsError('ENAMETOOLONG');
    // The host would resolve a name such as `..`, which leads out of the project.
    if (!mayBeInProject || !isPossibleName(name)) return undefined;
    return this.layers.projectEntry(childPath(directory, name));
  }

  async getattr(_caller: Caller, ino: Ino): Promise<Attr> {
    const stored = await this.layers.stored(ino);
    if (stored) return stored;
    const stat = this.layers.nodes.get(ino)?.file?.stat() ?? (await this.layers.liveNode(ino)).stat;
    return toAttr(ino, stat, linkCount(stat));
  }

  async setattr(caller: Caller, ino: Ino, change: AttrChange): Promise<Attr> {
    if (!this.tree.inodes.peek(ino)?.nlink) await this.layers.copyUp(ino, change.size === 0 ? 'empty' : 'change');
    if (change.size !== undefined) await this.noteOverwrite(ino);
    return this.tree.setattr(caller, ino, change);
  }

  async readdir(caller: Caller, ino: Ino): Promise<Name[]> {
    const path = await this.directoryPath(ino);
    const below = this.watcher.observe(path, ino) ? await this.layers.projectNames(path) : [];
    if (!(await this.isStored(ino))) return below;
    const stored = await this.tree.readdir(caller, ino);
    const names = below.length === 0 ? stored : [...new Set([...stored, ...below])];
    return path === '/' ? names.filter((name) => name !== baseName(OUTSIDE)) : names;
  }

  async readlink(caller: Caller, ino: Ino): Promise<string> {
    if (await this.isStored(ino)) return this.tree.readlink(caller, ino);
    const { node, stat } = await this.layers.liveNode(ino);
    if (!isSymlink(stat)) throw new FsError('EINVAL');
    return decodeName(this.layers.project.readlink(node.path));
  }

  async paths(ino: Ino): Promise<string[]> {
    const known = this.tree.entries.knownPath(ino);
    if (known !== undefined) return [known];
    const stored = await this.layers.stored(ino);
    return stored ? this.tree.entries.pathsOf(stored) : [this.node(ino).path];
  }

  async mknod(caller: Caller, parent: Ino, name: Name, node: NewNode): Promise<Attr> {
    const path = await this.requireFreeName(caller, parent, name);
    const attr = await this.tree.mknod(caller, parent, name, node);
    await this.layers.cover(path, attr);
    return attr;
  }

  async create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    const path = await this.requireFreeName(caller, parent, name);
    const created = await this.tree.create(caller, parent, name, mode, access);
    await this.layers.cover(path, created.attr);
    return created;
  }

  async draft(caller: Caller, entry: Entry, mode: number): Promise<Handle> {
    await this.layers.copyUp(entry.parent);
    return this.tree.draft(caller, entry, mode);
  }

  async publish(caller: Caller, handle: Handle, entry: Entry): Promise<Attr> {
    if (await this.lookup(caller, entry.parent, entry.name)) await this.unlink(caller, entry.parent, entry.name);
    const path = await this.requireFreeName(caller, entry.parent, entry.name);
    const attr = await this.tree.publish(caller, handle, entry);
    await this.layers.cover(path, attr);
    return attr;
  }

  async link(caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr> {
    const path = await this.requireFreeName(caller, parent, name);
    await this.layers.copyUp(ino);
    const attr = await this.tree.link(caller, ino, parent, name);
    await this.layers.cover(path, attr);
    return attr;
  }

  unlink(caller: Caller, parent: Ino, name: Name): Promise<void> {
    return this.remove(caller, parent, name, false);
  }

  rmdir(caller: Caller, parent: Ino, name: Name): Promise<void> {
    return this.remove(caller, parent, name, true);
  }

  async rename(caller: Caller, from: Entry, to: Entry, mode: RenameMode): Promise<void> {
    const plan = await planRename(this, caller, from, to, mode);
    if (!plan) return;
    const { source, target } = plan;
    const fromPath = childPath(await this.directoryPath(from.parent), from.name);
    const toPath = childPath(await this.directoryPath(to.parent), to.name);
    await this.layers.copyUp(to.parent);
    await this.layers.copyUpTree(fromPath, toPath, source);
    if (target && mode === 'exchange') await this.layers.copyUpTree(toPath, fromPath, target);
    else if (target) await this.displace(toPath, target.ino, 'replace');
    await this.tree.rename(caller, from, to, mode);
    await this.layers.moves.rename(fromPath, toPath, isDirectory(source) || isDirectory(target), mode === 'exchange');
    await this.layers.cover(toPath, source);
    if (target && mode === 'exchange') await this.layers.cover(fromPath, target);
  }

  /** Opening for writing copies nothing yet: many programs open that way and only read. */
  async open(caller: Caller, ino: Ino, access: Access): Promise<OverlayHandle> {
    if (access.truncate) await this.layers.copyUp(ino, 'empty');
    if (this.tree.inodes.peek(ino)?.nlink || (await this.isStored(ino))) {
      if (access.truncate) await this.noteOverwrite(ino);
      else if (access.read && !access.write) await this.noteStoredRead(ino);
      return this.tree.open(caller, ino, access);
    }
    const { node, stat } = await this.layers.liveNode(ino);
    requireFile(stat);
    this.layers.nodes.openFile(node, this.layers.project, stat);
    this.layers.store.rows.onUndo(() => this.layers.nodes.closeFile(node));
    this.tree.inodes.holds.acquire(ino, access.write);
    const outdated = node.stamp !== stat.stamp;
    node.stamp = stat.stamp;
    // The kernel may answer the reads itself. A file that is open for writing too is often not read at all.
    if (access.read && !access.write) {
      this.layers.originals.noteRead(node.path, stat);
      await this.noteStoredRead(ino);
    }
    return { ino, access, node, outdated };
  }

  async read(handle: OverlayHandle, offset: number, into: Uint8Array): Promise<number> {
    const { node, access } = handle;
    if (!node?.file || (await this.isStored(handle.ino))) return this.tree.read(handle, offset, into);
    if (access.write) this.layers.originals.noteRead(node.path, node.file.stat());
    return node.file.read(offset, into);
  }

  write(handle: OverlayHandle, offset: number | 'end', data: Uint8Array): Promise<number> {
    if (!handle.node && !this.layers.originals.tracksStoredFiles) return this.tree.write(handle, offset, data);
    return this.prepareWrite(handle.ino, offset).then(() => this.tree.write(handle, offset, data));
  }

  async release(handle: OverlayHandle): Promise<void> {
    await this.tree.release(handle);
    if (handle.node) this.layers.nodes.closeFile(handle.node);
  }

  getxattr(caller: Caller, ino: Ino, name: string): Promise<Uint8Array | undefined> {
    return this.tree.getxattr(caller, ino, name);
  }

  listxattr(caller: Caller, ino: Ino): Promise<string[]> {
    return this.tree.listxattr(caller, ino);
  }

  async setxattr(caller: Caller, ino: Ino, name: string, value: Uint8Array, mode: XattrMode): Promise<void> {
    await this.layers.copyUp(ino);
    await this.tree.setxattr(caller, ino, name, value, mode);
  }

  removexattr(caller: Caller, ino: Ino, name: string): Promise<void> {
    return this.tree.removexattr(caller, ino, name);
  }

  statfs(): Promise<Space> {
    return this.tree.statfs();
  }

  private async prepareWrite(ino: Ino, offset: number | 'end'): Promise<void> {
    await this.layers.copyUp(ino);
    if (offset !== 'end') await this.noteOverwrite(ino);
  }

  private async noteOverwrite(ino: Ino): Promise<void> {
    const { originals } = this.layers;
    if (originals.tracksStoredFiles) for (const path of await this.paths(ino)) await originals.noteOverwrite(path);
  }

  private async noteStoredRead(ino: Ino): Promise<void> {
    const { originals } = this.layers;
    if (originals.tracksStoredFiles) for (const path of await this.paths(ino)) await originals.noteStoredRead(path);
  }

  private isStored(ino: Ino): Awaitable<Attr | undefined> {
    return this.layers.stored(ino);
  }

  private node(ino: Ino): ProjectNode {
    const node = this.layers.nodes.get(ino);
    if (!node) throw new FsError('ESTALE');
    return node;
  }

  private async directoryPath(ino: Ino): Promise<string> {
    const stored = await this.tree.inodes.find(ino);
    if (stored ? !isDirectory(stored) : this.node(ino).type !== S_IFDIR) throw new FsError('ENOTDIR');
    if (stored) return this.tree.entries.directoryPath(ino);
    const { path } = this.node(ino);
    // The directory was deleted or replaced, and is still the caller's working directory.
    if (await this.layers.originals.get(path)) throw new FsError('ESTALE');
    return path;
  }

  private async requireFreeName(caller: Caller, parent: Ino, name: Name): Promise<string> {
    if (await this.lookup(caller, parent, name)) throw new FsError('EEXIST');
    if (!this.tree.inodes.peek(parent)) await this.layers.copyUp(parent);
    return await this.tree.entries.pathOf({ parent, name });
  }

  /** Prepares to remove a project's entry. An open file is copied up, since only a stored file can outlive its name. */
  private async displace(path: string, ino: Ino, how: 'delete' | 'replace'): Promise<void> {
    if (await this.isStored(ino)) return;
    if (await this.tree.inodes.holds.isOpen(ino)) await this.layers.copyUp(ino, 'move');
    else await this.layers.takeOver(path, how);
  }

  private async remove(caller: Caller, parent: Ino, name: Name, asDirectory: boolean): Promise<void> {
    const victim = await this.lookup(caller, parent, name);
    checkRemovable(victim, asDirectory);
    if (asDirectory && (await this.readdir(caller, victim.ino)).length > 0) throw new FsError('ENOTEMPTY');
    if (!this.tree.inodes.peek(parent)) await this.layers.copyUp(parent);
    const path = await this.tree.entries.pathOf({ parent, name });
    await this.displace(path, victim.ino, 'delete');
    if (this.layers.originals.tracksStoredFiles) await this.layers.originals.noteOverwrite(path);
    await this.layers.moves.forget(path);
    if (await this.isStored(victim.ino)) {
      await (asDirectory ? this.tree.rmdir(caller, parent, name) : this.tree.unlink(caller, parent, name));
    } else {
      await this.tree.touch(parent);
      this.tree.entries.announce({ parent, name });
    }
    await this.layers.whiteout(path);
  }
}
