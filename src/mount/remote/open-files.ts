// Close-to-open consistency: an open checks version and permission with the gateway, and a close stores the writes.

import { errorCode, errorMessage, FsError, SluiceError } from '../../base/errors.js';
import { childPath } from '../../base/paths.js';
import type { FileRoutes } from '../../client/file-routes.js';
import type { RemoteStat } from '../../client/wire.js';
import type { Access, Ino, Name } from '../../fs/vfs.js';
import type { Contents } from './contents.js';
import type { Node, Nodes } from './nodes.js';

/** An open file up to this size stays readable after this mount removes it. */
const MAX_KEPT_BYTES = 64 * 2 ** 20;
const VERSIONS_TRIED = 5;
const MISSING = new Set(['ENOENT', 'ENOTDIR']);

export class OpenFiles {
  constructor(
    private readonly routes: FileRoutes,
    private readonly nodes: Nodes,
    private readonly contents: Contents,
    /** Told of writes that could not be stored, since many programs never look at what `close` returns. */
    private readonly onLoss: (error: SluiceError) => void,
  ) {}

  async refresh(parent: Node, name: Name): Promise<Node | undefined> {
    const known = parent.children.get(name);
    if (known?.isDirty) return known;
    const requestedAt = performance.now();
    const stat = await this.routes.stat(childPath(parent.path, name), false).catch((error: unknown) => {
      if (!MISSING.has(errorCode(error) ?? '')) throw error;
      return undefined;
    });
    return this.nodes.update(parent, name, stat, requestedAt);
  }

  /** Nobody else sees the file before it is first closed. */
  async create(parent: Node, name: Name, mode: number, access: Access): Promise<Node> {
    await this.routes.checkWritable(childPath(parent.path, name));
    const node = this.nodes.add(parent, name, { ino: 0, mode, nlink: 1, size: 0, mtimeMs: Date.now(), etag: '' });
    node.pendingCreate = { exclusive: access.exclusive === true };
    try {
      await this.contents.spool(node);
      // The kernel sends no flush when a read-only handle is closed.
      if (!access.write) await this.contents.store(node);
    } catch (error) {
      this.nodes.drop(parent, name);
      await this.contents.close(node);
      throw error;
    }
    this.opened(node, access);
    return node;
  }

  /** On ESTALE, the kernel looks the name up again and opens the new inode. */
  open(node: Node, access: Access): Promise<void> {
    return node.withLock(async () => {
      const { write, truncate } = access;
      const isLocalOnly = node.pendingCreate || node.isUnlinked;
      if (!isLocalOnly) await this.checkVersion(node, access.read && !(write && truncate));
      if (!isLocalOnly && (write || truncate)) await this.routes.checkWritable(node.path);
      if (truncate) await (write ? this.contents.truncate(node, 0) : this.truncateByName(node, 0));
      this.opened(node, access);
    });
  }

  flush(node: Node): Promise<void> {
    return node.withLock(() => this.store(node));
  }

  /** Stores once more, since writes through mmap arrive after the last flush. */
  async release(ino: Ino, access: Access): Promise<void> {
    const node = this.nodes.open.get(ino);
    await node?.withLock(async () => {
      if (access.write && --node.writers === 0) {
        if (!node.isRefused) await this.store(node).catch(() => {});
        if (!node.isUnlinked) await this.closeSpool(node);
      }
      if (--node.handles > 0) return;
      this.nodes.open.delete(ino);
      await this.contents.close(node);
    });
  }

  /** The caller holds the node's mutex. */
  async truncateByName(node: Node, size: number): Promise<void> {
    if (node.writers > 0 || node.isUnlinked) {
      await this.contents.truncate(node, size);
      return this.store(node);
    }
    node.setStat(await this.routes.op('truncate', node.path, { size }));
  }

  /** A change of name, mode or time can change a file's ETag, which an open file's reads must match. */
  async change(node: Node, request: () => Promise<RemoteStat>): Promise<RemoteStat> {
    const isCurrent = node.handles === 0 || (await this.routes.stat(node.path, false)).etag === node.stat.etag;
    const stat = await request();
    if (isCurrent) node.setStat(stat);
    return stat;
  }

  /** Downloads an open file before its removal, or later reads fail. The caller holds the node's mutex. */
  async keepForReaders(node: Node | undefined): Promise<void> {
    if (node && node.handles > node.writers && node.stat.size <= MAX_KEPT_BYTES)
      await this.contents.fetchWhole(node).catch(() => {});
  }

  private async checkVersion(node: Node, reads: boolean): Promise<void> {
    for (let attempt = 0; ; attempt++) {
      if (attempt > 0 || !reads) {
        if (!node.parent || (await this.refresh(node.parent, node.name)) !== node) throw new FsError('ESTALE');
        if (!reads) return;
      }
      try {
        return await this.contents.checkReadable(node);
      } catch (error) {
        const code = errorCode(error) ?? '';
        if ((code !== 'ESTALE' && code !== 'EISDIR' && !MISSING.has(code)) || attempt === VERSIONS_TRIED) throw error;
        // This mount is overwriting the file, so the gateway's version doesn't matter. Only the permission does.
        if (node.isDirty) return this.routes.checkReadable(node.path);
      }
    }
  }

  private opened(node: Node, access: Access): void {
    node.handles++;
    if (access.write) node.writers++;
    this.nodes.open.set(node.ino, node);
  }

  private async store(node: Node): Promise<void> {
    try {
      await this.contents.store(node);
    } catch (error) {
      const cause = `${node.path} was not stored: ${errorMessage(error)}`;
      if (!node.isRefused) this.onLoss(new SluiceError(errorCode(error) ?? 'EIO', cause));
      node.isRefused = true;
      throw error;
    }
  }

  /** Writes that were refused are dropped, so the name leads to the gateway's version again. */
  private async closeSpool(node: Node): Promise<void> {
    const { parent, name, isDirty } = node;
    if (isDirty && parent?.children.get(name) === node) this.nodes.drop(parent, name);
    if (isDirty) Object.assign(node, { pendingCreate: undefined, knownAt: 0 });
    await this.contents.close(node);
  }
}
