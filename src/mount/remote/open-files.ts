// Close-to-open consistency: an open checks version and permission with the gateway, and a close stores the writes.

import { errorCode, errorMessage, FsError, SluiceError } from '../../base/errors.js';
import { childPath, isWithin } from '../../base/paths.js';
import type { Ending, LeasedFile, RunLease } from '../../client/run-lease.js';
import type { RemoteStat } from '../../client/wire.js';
import { CHANNEL } from '../../fs/policy/policy.js';
import { WRITE_REFUSED } from '../../fs/store/tree/output-marks.js';
import type { Access, Caller, Handle, Name } from '../../fs/vfs.js';
import type { Contents } from './contents.js';
import type { Node, Nodes } from './nodes.js';
import { FIRST_AHEAD_BYTES } from './reservations.js';

/** An open file up to this size stays readable after this mount removes it. */
const MAX_KEPT_BYTES = 64 * 2 ** 20;
const VERSIONS_TRIED = 5;
const MISSING = new Set(['ENOENT', 'ENOTDIR']);

export interface RemoteHandle extends Handle {
  /** Absent for a file that only this mount has. */
  readonly file?: LeasedFile | undefined;
}

export class OpenFiles {
  constructor(
    private readonly lease: RunLease,
    private readonly nodes: Nodes,
    private readonly contents: Contents,
    /** Told of writes that could not be stored, since many programs never look at what `close` returns. */
    private readonly onLoss: (error: SluiceError) => void,
  ) {}

  async refresh(caller: Caller, parent: Node, name: Name): Promise<Node | undefined> {
    const known = parent.children.get(name);
    if (known?.isDirty) return known;
    const requestedAt = performance.now();
    const stat = await this.lease
      .routesFor(caller.maker?.())
      .stat(childPath(parent.path, name), false)
      .catch((error: unknown) => {
        if (!MISSING.has(errorCode(error) ?? '')) throw error;
        return undefined;
      });
    return this.nodes.update(parent, name, stat, requestedAt);
  }

  /** Nobody else sees the file before it is first closed. */
  async create(caller: Caller, parent: Node, name: Name, mode: number, access: Access): Promise<RemoteHandle> {
    const path = childPath(parent.path, name);
    // If another machine has made the file meanwhile, this one replaces it.
    const wanted = { ...access, write: true, truncate: true };
    const { file } = await this.lease.open(caller.maker?.(), path, wanted, { ahead: FIRST_AHEAD_BYTES });
    const node = this.nodes.add(parent, name, { ino: 0, mode, nlink: 1, size: 0, mtimeMs: Date.now(), etag: '' });
    node.pendingCreate = { exclusive: access.exclusive === true };
    node.wasEmptied = true;
    node.leased.add(file);
    try {
      await this.contents.spool(node);
      // The kernel sends no flush when a read-only handle is closed.
      if (!access.write) await this.contents.store(node);
    } catch (error) {
      this.nodes.drop(parent, name);
      await this.contents.close(node);
      await this.closeOnGateway(node, file);
      throw error;
    }
    return this.opened(node, access, file);
  }

  /** On ESTALE, the kernel looks the name up again and opens the new inode. */
  open(caller: Caller, node: Node, access: Access): Promise<RemoteHandle> {
    return node.withLock(async () => {
      // Only the gateway can say whether this caller may open the file, and it must have the file for that.
      // In `output/` that goes for an emptied file too, which has a new maker.
      if (node.pendingCreate || (node.wasEmptied && isWithin(node.path, CHANNEL.output))) await this.store(node);
      if (access.write) await this.leaveLapsedReaders(caller, node);
      const file = node.isUnlinked ? undefined : await this.openOnGateway(caller, node, access);
      try {
        if (access.truncate)
          await (access.write ? this.contents.truncate(node, 0) : this.truncateByName(caller, node, 0));
      } catch (error) {
        await this.closeOnGateway(node, file);
        throw error;
      }
      return this.opened(node, access, file);
    });
  }

  write(node: Node, offset: number | 'end', data: Uint8Array): Promise<number> {
    return node.withLock(() =>
      this.contents.write(node, offset, data).catch((error: unknown) => {
        node.cutShort ??= WRITE_REFUSED;
        throw error;
      }),
    );
  }

  flush(node: Node): Promise<void> {
    return node.withLock(() => this.store(node));
  }

  /** Stores once more, since writes through mmap arrive after the last flush. */
  async release(handle: RemoteHandle): Promise<void> {
    const { ino, access, file } = handle;
    const node = this.nodes.open.get(ino);
    await node?.withLock(async () => {
      const isLastWriter = access.write && --node.writers === 0;
      if (isLastWriter && !node.isRefused) await this.store(node).catch(() => {});
      if (access.write) node.cutShort ??= handle.cutShort ?? (node.isRefused ? WRITE_REFUSED : undefined);
      const ending = access.write ? { cutShort: node.cutShort, wasEmptied: node.wasEmptied } : {};
      if (isLastWriter) [node.cutShort, node.wasEmptied] = [undefined, false];
      if (isLastWriter) node.makers.clear();
      if (isLastWriter && !node.isUnlinked) await this.closeSpool(node);
      const closed = this.closeOnGateway(node, file, ending);
      if (--node.handles === 0) {
        this.nodes.open.delete(ino);
        await this.contents.close(node);
      }
      // A reader's close changes nothing that the file's next user must wait for.
      if (access.write) await closed;
    });
  }

  /** The caller holds the node's mutex. */
  async truncateByName(caller: Caller, node: Node, size: number): Promise<void> {
    if ((node.writers > 0 || node.isUnlinked) && !node.isCutOnGateway(size)) {
      await this.contents.truncate(node, size);
      return this.store(node);
    }
    await this.contents.close(node);
    node.setStat(await this.lease.routesFor(caller.maker?.()).op('truncate', node.path, { size }));
  }

  /** A change of name, mode or time can change a file's ETag, which an open file's reads must match. */
  async change(caller: Caller, node: Node, request: () => Promise<RemoteStat>): Promise<RemoteStat> {
    const routes = this.lease.routesFor(caller.maker?.());
    const isCurrent = node.handles === 0 || (await routes.stat(node.path, false)).etag === node.stat.etag;
    const stat = await request();
    if (isCurrent) node.setStat(stat);
    return stat;
  }

  /**
   * In `output/`, who may list or delete a file depends on who made it. The gateway must have the file to decide that,
   * so new files at or below `path` are stored now.
   */
  async storeNewOutput(path: string): Promise<void> {
    if (!isWithin(path, CHANNEL.output)) return;
    for (const node of [...this.nodes.open.values()])
      if (node.pendingCreate && isWithin(node.path, path)) await this.flush(node).catch(() => {});
  }

  /** Downloads an open file before its removal, or later reads fail. The caller holds the node's mutex. */
  async keepForReaders(node: Node | undefined): Promise<void> {
    if (node && node.handles > node.writers && node.stat.size <= MAX_KEPT_BYTES)
      await this.contents.fetchWhole(node).catch(() => {});
  }

  /** The gateway can't keep a write to `output/` from readers whose lease has lapsed, so the writer gets a new inode. */
  private async leaveLapsedReaders(caller: Caller, node: Node): Promise<void> {
    const { parent, name, leased } = node;
    const lapsed = [...leased].filter(({ run, access }) => access.read && run !== this.lease.id);
    if (!isWithin(node.path, CHANNEL.output) || lapsed.every(({ maker }) => maker === caller.maker?.())) return;
    await this.store(node);
    if (parent?.children.get(name) === node) this.nodes.drop(parent, name);
    throw new FsError('ESTALE');
  }

  private async openOnGateway(caller: Caller, node: Node, access: Access): Promise<LeasedFile> {
    const ahead = access.write ? FIRST_AHEAD_BYTES : 0;
    for (let attempt = 0; ; attempt++) {
      if (attempt > 0 && (!node.parent || (await this.refresh(caller, node.parent, node.name)) !== node))
        throw new FsError('ESTALE');
      // While this mount is overwriting the file, the gateway's version doesn't matter. Only the permission does.
      const etag = node.isDirty ? undefined : node.stat.etag;
      let file: LeasedFile | undefined;
      try {
        const opened = await this.lease.open(caller.maker?.(), node.path, access, { etag, ahead });
        file = opened.file;
        node.leased.add(file);
        if (etag !== undefined && access.read && !(access.write && access.truncate))
          await this.contents.fetchFirstBlock(node, opened.contents);
        return file;
      } catch (error) {
        await this.closeOnGateway(node, file);
        const code = errorCode(error) ?? '';
        if ((code !== 'ESTALE' && code !== 'EISDIR' && !MISSING.has(code)) || attempt === VERSIONS_TRIED) throw error;
      }
    }
  }

  private async closeOnGateway(node: Node, file: LeasedFile | undefined, ending: Ending = {}): Promise<void> {
    if (file && node.leased.delete(file)) await this.lease.close(file, ending);
  }

  private opened(node: Node, access: Access, file: LeasedFile | undefined): RemoteHandle {
    node.handles++;
    if (access.write) node.writers++;
    if (access.write) node.makers.add(file?.maker);
    this.nodes.open.set(node.ino, node);
    return { ino: node.ino, access, file };
  }

  private async store(node: Node): Promise<void> {
    try {
      await this.lease.retaking(() => this.contents.store(node));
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
