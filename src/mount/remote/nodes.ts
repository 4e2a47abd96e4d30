// The gateway takes paths and the kernel gives inode numbers, so each mount numbers the files that it has seen.

import { FsError } from '../../base/errors.js';
import { mutex } from '../../base/mutex.js';
import { childPath } from '../../base/paths.js';
import type { LeasedFile } from '../../client/run-lease.js';
import type { RemoteStat } from '../../client/wire.js';
import { isFile, S_IFDIR, typeOf } from '../../fs/mode.js';
import { type Ino, type Name, ROOT } from '../../fs/vfs.js';
import type { Spool } from './spool.js';

export class Node {
  readonly children = new Map<Name, Node>();
  /** A directory's last listing, kept just long enough to answer the lookups that follow it. */
  listing: { readonly requestedAt: number; readonly stats: Map<Name, RemoteStat> } | undefined;
  /** When `stat` was last known to be right. The answer to an earlier request must not replace `stat`. */
  knownAt = performance.now();
  handles = 0;
  writers = 0;
  /** The handles that the gateway knows of. */
  readonly leased = new Set<LeasedFile>();
  spool: Spool | undefined;
  /** Set until the gateway has the file. */
  pendingCreate: { readonly exclusive: boolean } | undefined;
  /** Times that were set while the file was dirty. They are sent after its contents, which would reset them. */
  times: { atimeMs: number; mtimeMs: number } | undefined;
  /** The gateway refused the file's contents, and that has been reported. */
  isRefused = false;
  /** Why the file lacks something that its writers meant it to have, until the last of them has closed it. */
  cutShort: string | undefined;
  /** Its writers have truncated it to nothing, or made it. */
  wasEmptied = false;
  /** The keys of the processes whose writes or reads have gone into its spool. */
  readonly makers = new Set<string | undefined>();
  /** Removed through this mount, so later writes are never stored. */
  isUnlinked = false;
  /** The file's mutex. Calls on other files go on meanwhile. */
  readonly withLock = mutex();

  constructor(
    readonly ino: Ino,
    public parent: Node | undefined,
    public name: Name,
    public stat: RemoteStat,
  ) {}

  get path(): string {
    return this.parent ? childPath(this.parent.path, this.name) : '/';
  }

  /** The file has changes that the gateway has yet to get. */
  get isDirty(): boolean {
    return this.pendingCreate !== undefined || this.spool?.dirtyFrom !== undefined;
  }

  get leasedWriters(): LeasedFile[] {
    return [...this.leased].filter(({ access }) => access.write);
  }

  /** Whether a truncate is left to the gateway, since the bytes that stay are not here and may be unreadable. */
  isCutOnGateway(size: number): boolean {
    const isRead = [...this.leased].some(({ access }) => access.read);
    return size > 0 && size < (this.spool?.unfetched ?? this.stat.size) && !this.isDirty && !this.isUnlinked && !isRead;
  }

  setStat(stat: RemoteStat): void {
    this.stat = stat;
    this.knownAt = performance.now();
  }
}

export class Nodes {
  /** The nodes with open handles. */
  readonly open = new Map<Ino, Node>();
  private readonly byIno = new Map<Ino, Node>();
  private nextIno = ROOT + 1;

  constructor() {
    const stat = { ino: ROOT, mode: S_IFDIR | 0o755, nlink: 1, size: 0, mtimeMs: Date.now(), etag: '' };
    this.byIno.set(ROOT, new Node(ROOT, undefined, '', stat));
  }

  get(ino: Ino): Node {
    const node = this.byIno.get(ino);
    if (!node) throw new FsError('ESTALE');
    return node;
  }

  add(parent: Node, name: Name, stat: RemoteStat): Node {
    const node = new Node(this.nextIno++, parent, name, stat);
    this.byIno.set(node.ino, node);
    this.place(node, parent, name);
    return node;
  }

  /**
   * Records the gateway's stat of a name. An open file keeps its version, and a newer version gets another inode,
   * since the kernel would mix the pages of the two.
   */
  update(parent: Node, name: Name, stat: RemoteStat | undefined, requestedAt: number): Node | undefined {
    const node = parent.children.get(name);
    if (node && (node.isDirty || node.knownAt > requestedAt)) return node;
    if (!stat) return void this.drop(parent, name);
    const isSame =
      node &&
      typeOf(node.stat) === typeOf(stat) &&
      node.stat.target === stat.target &&
      !(isFile(stat) && node.handles > 0 && node.stat.etag !== stat.etag);
    const found = isSame ? node : this.add(parent, name, stat);
    return Object.assign(found, { stat, knownAt: requestedAt });
  }

  place(node: Node, parent: Node, name: Name): void {
    if (node.parent?.children.get(node.name) === node) this.drop(node.parent, node.name);
    Object.assign(node, { parent, name });
    parent.children.set(name, node);
  }

  drop(parent: Node, name: Name): void {
    parent.children.delete(name);
    parent.listing?.stats.delete(name);
  }

  forget(ino: Ino): void {
    const node = this.byIno.get(ino);
    if (!node?.parent) return;
    this.byIno.delete(ino);
    if (node.parent.children.get(node.name) === node) this.drop(node.parent, node.name);
  }
}
