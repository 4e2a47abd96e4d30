// The gateway speaks of paths and the kernel of inodes. These numbers are this mount's own.

import { FsError } from '../../base/errors.js';
import { mutex } from '../../base/mutex.js';
import { childPath } from '../../base/paths.js';
import type { RemoteStat } from '../../client/wire.js';
import { isFile, S_IFDIR, typeOf } from '../../fs/mode.js';
import { type Ino, type Name, ROOT } from '../../fs/vfs.js';
import type { Spool } from './spool.js';

export class Node {
  readonly children = new Map<Name, Node>();
  /** A directory's last listing, kept just long enough to answer the lookups that follow it. */
  listing: { readonly askedAt: number; readonly stats: Map<Name, RemoteStat> } | undefined;
  /** When `stat` was last known to be right. An answer to an earlier question must not replace it. */
  knownAt = performance.now();
  handles = 0;
  writers = 0;
  spool: Spool | undefined;
  /** Set until the gateway has the file. */
  unstored: { readonly exclusive: boolean } | undefined;
  /** Times that were set while writes were held back, and which storing those would undo. */
  times: { atimeMs: number; mtimeMs: number } | undefined;
  /** Its writer has been told that what it holds was refused. */
  isRefused = false;
  /** Removed through this mount, so what is written to it goes nowhere. */
  isUnlinked = false;
  /** Calls on one file take turns. Those on others go on meanwhile. */
  readonly exclusively = mutex();

  constructor(
    readonly ino: Ino,
    public parent: Node | undefined,
    public name: Name,
    public stat: RemoteStat,
  ) {}

  get path(): string {
    return this.parent ? childPath(this.parent.path, this.name) : '/';
  }

  /** It holds what the gateway has yet to get. */
  get isDirty(): boolean {
    return this.unstored !== undefined || this.spool?.dirtyFrom !== undefined;
  }

  learn(stat: RemoteStat): void {
    this.stat = stat;
    this.knownAt = performance.now();
  }
}

export class Nodes {
  /** Those with open handles. */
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
   * Takes in what the gateway said of a name. An open file keeps its version, and a newer one gets another inode, since
   * the kernel would mix the pages of the two.
   */
  observe(parent: Node, name: Name, stat: RemoteStat | undefined, askedAt: number): Node | undefined {
    const node = parent.children.get(name);
    if (node && (node.isDirty || node.knownAt > askedAt)) return node;
    if (!stat) return void this.drop(parent, name);
    const isSame =
      node &&
      typeOf(node.stat) === typeOf(stat) &&
      node.stat.target === stat.target &&
      !(isFile(stat) && node.handles > 0 && node.stat.etag !== stat.etag);
    const found = isSame ? node : this.add(parent, name, stat);
    return Object.assign(found, { stat, knownAt: askedAt });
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
