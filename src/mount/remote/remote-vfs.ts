import { FsError } from '../../base/errors.js';
import { childPath, isWithin } from '../../base/paths.js';
import type { FileRoutes } from '../../client/file-routes.js';
import type { RunLease } from '../../client/run-lease.js';
import { sourceOf } from '../../client/sources.js';
import { type RemoteStat, toAttr, toMs } from '../../client/wire.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, S_IFREG, typeOf } from '../../fs/mode.js';
import { CHANNEL } from '../../fs/policy/policy.js';
import { WRITE_REFUSED } from '../../fs/store/tree/output-marks.js';
import type * as vfs from '../../fs/vfs.js';
import type { Attr, Caller, Entry, Handle, Ino, Name } from '../../fs/vfs.js';
import type { Contents } from './contents.js';
import type { Node, Nodes } from './nodes.js';
import type { OpenFiles } from './open-files.js';

const FRESH_MS = 500;
/** A long listing takes the kernel longer to read. */
const FRESH_MS_PER_NAME = 0.1;

export interface MountInfo {
  /** The gateway keeps no owners, so every file has this one. */
  readonly uid: number;
  readonly gid: number;
  space(): Promise<vfs.Space>;
}

const unsupported = (): Promise<never> => Promise.reject(new FsError('ENOTSUP'));

/** Turns calls on inodes into the gateway's calls on paths. It applies no policy: the gateway does. */
export class RemoteVfs implements vfs.Vfs {
  constructor(
    private readonly lease: RunLease,
    private readonly nodes: Nodes,
    private readonly contents: Contents,
    private readonly files: OpenFiles,
    private readonly mountInfo: MountInfo,
  ) {}

  async lookup(caller: Caller, parent: Ino, name: Name): Promise<Attr | undefined> {
    const directory = this.nodes.get(parent);
    const { listing } = directory;
    const listed = listing?.stats.get(name);
    const node =
      listing && listed
        ? this.nodes.update(directory, name, listed, listing.requestedAt)
        : await this.files.refresh(caller, directory, name);
    return node && this.attrOf(node);
  }

  async getattr(caller: Caller, ino: Ino): Promise<Attr> {
    const node = this.nodes.get(ino);
    const isKept = node.handles > 0 || node.isUnlinked || performance.now() - node.knownAt < FRESH_MS;
    if (isKept || !node.parent) return this.attrOf(node);
    if ((await this.files.refresh(caller, node.parent, node.name)) !== node) throw new FsError('ESTALE');
    return this.attrOf(node);
  }

  async setattr(caller: Caller, ino: Ino, change: vfs.AttrChange, handle?: Handle): Promise<Attr> {
    const node = this.nodes.get(ino);
    const { size, mode, uid = this.mountInfo.uid, gid = this.mountInfo.gid, atime, mtime } = change;
    if (uid !== this.mountInfo.uid || gid !== this.mountInfo.gid) throw new FsError('EPERM');
    await node.withLock(async () => {
      const send = async (op: string, details: object): Promise<void> => {
        if (node.pendingCreate || node.isUnlinked) return;
        await this.files.change(caller, node, () => this.routes(caller).op(op, node.path, details));
      };
      if (size !== undefined && handle?.access.write && !node.isCutOnGateway(size))
        await this.contents.truncate(node, size).catch((error: unknown) => {
          node.cutShort ??= WRITE_REFUSED;
          throw error;
        });
      else if (size !== undefined) await this.files.truncateByName(caller, node, size);
      if (mode !== undefined && (mode & PERMISSIONS) !== (node.stat.mode & PERMISSIONS)) {
        await send('chmod', { mode: mode & PERMISSIONS });
        node.setStat({ ...node.stat, mode: typeOf(node.stat) | (mode & PERMISSIONS) });
      }
      // The gateway would set the times of what a link points to.
      if (!mtime || size !== undefined || isSymlink(node.stat)) return;
      const times = { atimeMs: toMs(atime ?? mtime), mtimeMs: toMs(mtime) };
      if (node.isDirty) node.times = times;
      else await send('utimes', times);
      node.setStat({ ...node.stat, mtimeMs: times.mtimeMs });
    });
    return this.attrOf(node);
  }

  async readdir(caller: Caller, ino: Ino): Promise<Name[]> {
    const directory = this.nodes.get(ino);
    await this.files.storeNewOutput(directory.path);
    const listing = { requestedAt: performance.now(), stats: new Map<Name, RemoteStat>() };
    for await (const entry of this.routes(caller).list(directory.path)) listing.stats.set(entry.name, entry);
    if (isWithin(directory.path, CHANNEL.output)) this.lease.listedOutput();
    directory.listing = listing;
    const expire = (): void => {
      if (directory.listing === listing) directory.listing = undefined;
    };
    setTimeout(expire, FRESH_MS + FRESH_MS_PER_NAME * listing.stats.size).unref();
    const pending = [...directory.children.values()].filter((child) => child.pendingCreate).map(({ name }) => name);
    return [...new Set([...listing.stats.keys(), ...pending])];
  }

  async readlink(_caller: Caller, ino: Ino): Promise<string> {
    const { target } = this.nodes.get(ino).stat;
    if (target === undefined) throw new FsError('EACCES');
    return target;
  }

  async paths(ino: Ino): Promise<string[]> {
    const node = this.nodes.get(ino);
    return node.isUnlinked ? [] : [node.path];
  }

  mknod(caller: Caller, parent: Ino, name: Name, node: vfs.NewNode): Promise<Attr> {
    const mode = node.mode & PERMISSIONS;
    return this.make(parent, name, (path) => {
      if (isDirectory(node)) return this.routes(caller).op('mkdir', path, { mode });
      if (isSymlink(node)) return this.routes(caller).op('symlink', path, { target: node.target });
      if (isFile(node)) return this.routes(caller).write(path, sourceOf(new Uint8Array()), { mode, exclusive: true });
      return unsupported();
    });
  }

  async create(caller: Caller, parent: Ino, name: Name, mode: number, access: vfs.Access): Promise<vfs.Created> {
    const handle = await this.files.create(
      caller,
      this.nodes.get(parent),
      name,
      S_IFREG | (mode & PERMISSIONS),
      access,
    );
    return { attr: this.attrOf(this.nodes.get(handle.ino)), handle };
  }

  async link(caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr> {
    const node = this.nodes.get(ino);
    return node.withLock(async () => {
      await this.contents.store(node);
      return this.make(parent, name, (to) =>
        this.files.change(caller, node, () => this.routes(caller).op('link', to, { target: node.path })),
      );
    });
  }

  async unlink(caller: Caller, parent: Ino, name: Name): Promise<void> {
    const directory = this.nodes.get(parent);
    const path = childPath(directory.path, name);
    const { makers } = directory.children.get(name) ?? {};
    if (!(makers?.size === 1 && makers.has(caller.maker?.()))) await this.files.storeNewOutput(path);
    await this.withOpenFilesAt([path], async () => {
      const node = directory.children.get(name);
      await this.files.keepForReaders(node);
      if (!node?.pendingCreate) await this.routes(caller).remove(path, false);
      this.removed(directory, name);
    });
  }

  async rmdir(caller: Caller, parent: Ino, name: Name): Promise<void> {
    const directory = this.nodes.get(parent);
    const inside = [...(directory.children.get(name)?.children.values() ?? [])];
    if (inside.some((child) => child.pendingCreate)) throw new FsError('ENOTEMPTY');
    await this.routes(caller).rmdir(childPath(directory.path, name));
    this.removed(directory, name);
  }

  async rename(caller: Caller, from: Entry, to: Entry, mode: vfs.RenameMode): Promise<void> {
    if (mode === 'exchange') throw new FsError('EINVAL');
    const [source, target] = [this.nodes.get(from.parent), this.nodes.get(to.parent)];
    const [path, toPath] = [childPath(source.path, from.name), childPath(target.path, to.name)];
    await this.withOpenFilesAt([path, toPath], async (open) => {
      // The gateway must check the rename with the data in place, or a later close could put that data anywhere.
      for (const node of open) if (isWithin(node.path, path)) await this.contents.store(node);
      const moved = source.children.get(from.name);
      await this.files.keepForReaders(target.children.get(to.name));
      const move = (): Promise<RemoteStat> =>
        this.routes(caller).op('rename', path, { to: toPath, overwrite: mode === 'replace' });
      await (moved ? this.files.change(caller, moved, move) : move());
      this.removed(target, to.name);
      if (moved) this.nodes.place(moved, target, to.name);
      this.nodes.drop(source, from.name);
    });
  }

  async open(caller: Caller, ino: Ino, access: vfs.Access): Promise<Handle> {
    return { ...(await this.files.open(caller, this.nodes.get(ino), access)), outdated: true };
  }

  read({ ino }: Handle, offset: number, into: Uint8Array): Promise<number> {
    return this.contents.read(this.nodes.get(ino), offset, into);
  }

  write({ ino }: Handle, offset: number | 'end', data: Uint8Array): Promise<number> {
    return this.files.write(this.nodes.get(ino), offset, data);
  }

  release(handle: Handle): Promise<void> {
    return this.files.release(handle);
  }

  async getxattr(): Promise<undefined> {}

  async listxattr(): Promise<string[]> {
    return [];
  }

  readonly setxattr = unsupported;
  readonly removexattr = unsupported;
  readonly draft = unsupported;
  readonly publish = unsupported;

  statfs(): Promise<vfs.Space> {
    return this.mountInfo.space();
  }

  private routes(caller: Caller): FileRoutes {
    return this.lease.routesFor(caller.maker?.());
  }

  private async make(parent: Ino, name: Name, request: (path: string) => Promise<RemoteStat>): Promise<Attr> {
    const directory = this.nodes.get(parent);
    return this.attrOf(this.nodes.add(directory, name, await request(childPath(directory.path, name))));
  }

  private removed(directory: Node, name: Name): void {
    const node = directory.children.get(name);
    if (node) node.isUnlinked = true;
    this.nodes.drop(directory, name);
  }

  /** Keeps open files from being stored under a name that is going away. Locking in inode order avoids deadlock. */
  private withOpenFilesAt(paths: readonly string[], work: (open: Node[]) => Promise<void>): Promise<void> {
    const open = [...this.nodes.open.values()]
      .filter((node) => paths.some((path) => isWithin(node.path, path)))
      .sort((a, b) => a.ino - b.ino);
    const from = (index: number): Promise<void> => open[index]?.withLock(() => from(index + 1)) ?? work(open);
    return from(0);
  }

  private attrOf({ ino, stat, spool, isUnlinked }: Node): Attr {
    const { uid, gid } = this.mountInfo;
    return { ...toAttr(stat), ino, uid, gid, nlink: isUnlinked ? 0 : stat.nlink, size: spool?.size ?? stat.size };
  }
}
