// Close-to-open: each open asks the gateway for the file's version and for leave, and each close stores what was written.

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
    /** Hears of writes that were given up, since many programs never look at what `close` returns. */
    private readonly onLoss: (error: SluiceError) => void,
  ) {}

  async refresh(parent: Node, name: Name): Promise<Node | undefined> {
    const known = parent.children.get(name);
    if (known?.isDirty) return known;
    const askedAt = performance.now();
    const stat = await this.routes.stat(childPath(parent.path, name), false).catch((error: unknown) => {
      if (!MISSING.has(errorCode(error) ?? '')) throw error;
      return undefined;
    });
    return this.nodes.observe(parent, name, stat, askedAt);
  }

  /** Nobody else sees the file before it is first closed. */
  async create(parent: Node, name: Name, mode: number, access: Access): Promise<Node> {
    await this.routes.checkWritable(childPath(parent.path, name));
    const node = this.nodes.add(parent, name, { ino: 0, mode, nlink: 1, size: 0, mtimeMs: Date.now(), etag: '' });
    node.unstored = { exclusive: access.exclusive === true };
    try {
      await this.contents.spool(node);
      // Closing such a handle sends no flush.
      if (!access.write) await this.contents.store(node);
    } catch (error) {
      this.nodes.drop(parent, name);
      await this.contents.close(node);
      throw error;
    }
    this.opened(node, access);
    return node;
  }

  /** ESTALE has the kernel look the name up again, and open what it then finds. */
  open(node: Node, access: Access): Promise<void> {
    return node.exclusively(async () => {
      const { write, truncate } = access;
      const isOnlyHere = node.unstored || node.isUnlinked;
      if (!isOnlyHere) await this.checkVersion(node, access.read && !(write && truncate));
      if (!isOnlyHere && (write || truncate)) await this.routes.checkWritable(node.path);
      if (truncate) await (write ? this.contents.truncate(node, 0) : this.truncateByName(node, 0));
      this.opened(node, access);
    });
  }

  flush(node: Node): Promise<void> {
    return node.exclusively(() => this.store(node));
  }

  /** What came through a mapping arrives after the last flush. */
  async release(ino: Ino, access: Access): Promise<void> {
    const node = this.nodes.open.get(ino);
    await node?.exclusively(async () => {
      if (access.write && --node.writers === 0) {
        if (!node.isRefused) await this.store(node).catch(() => {});
        if (!node.isUnlinked) await this.letGo(node);
      }
      if (--node.handles > 0) return;
      this.nodes.open.delete(ino);
      await this.contents.close(node);
    });
  }

  /** Under the node's mutex. */
  async truncateByName(node: Node, size: number): Promise<void> {
    if (node.writers > 0 || node.isUnlinked) {
      await this.contents.truncate(node, size);
      return this.store(node);
    }
    node.learn(await this.routes.op('truncate', node.path, { size }));
  }

  /** A change of name, mode or time can change a file's tag, which an open file's reads are tied to. */
  async change(node: Node, ask: () => Promise<RemoteStat>): Promise<RemoteStat> {
    const isCurrent = node.handles === 0 || (await this.routes.stat(node.path, false)).etag === node.stat.etag;
    const stat = await ask();
    if (isCurrent) node.learn(stat);
    return stat;
  }

  /** Under the node's mutex. If this fails, later reads do. */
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
        // The refusal came from the version that is being overwritten here, so only the rules are left to ask.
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

  /** After a refusal, the name means the gateway's version again. */
  private async letGo(node: Node): Promise<void> {
    const { parent, name, isDirty } = node;
    if (isDirty && parent?.children.get(name) === node) this.nodes.drop(parent, name);
    if (isDirty) Object.assign(node, { unstored: undefined, knownAt: 0 });
    await this.contents.close(node);
  }
}
