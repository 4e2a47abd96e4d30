import { write } from 'node:fs';
import { encodeName } from '../../base/names.js';
import { isDirectory, isFile } from '../../fs/mode.js';
import { type Attr, type Entry, type Handle, type Ino, type Invalidation, ROOT, type Volume } from '../../fs/vfs.js';
import type { Channel } from './channel.js';
import { FUSE_EXPIRE_ONLY, FUSE_NOTIFY_INVAL_ENTRY, FUSE_NOTIFY_INVAL_INODE, FUSE_NOTIFY_STORE } from './protocol.js';
import { Reply } from './wire.js';

const NOTIFICATION_SIZE = 512;
const MAX_GIVEN_BYTES = 65_536;

interface KernelNode {
  lookups: number;
  parent: Ino;
  name: string;
  /** The other names of a file with hard links. */
  aliases: Entry[] | undefined;
  /** Kept for directories and FIFOs, which can be open without our knowing and so outlive their inode. */
  attr: Attr | undefined;
  /** How many handles are open on it. */
  handles: number;
  /** It has been read since it was last written, so the kernel likely has its pages. */
  isRead: boolean;
  /** It was written after the kernel last got its attributes. The next ones will make the kernel drop its pages. */
  isWritten: boolean;
}

/** What the kernel holds of this mount, and telling it when that is out of date. */
export class KernelCache {
  /**
   * From Linux 6.2 on. Older kernels can only drop an entry, which for a directory also ends the mounts below it and
   * breaks getcwd(3) there. So their directories time out instead, unless they are known to have changed.
   */
  canExpireEntries = true;
  private readonly nodes = new Map<Ino, KernelNode>();
  private readonly staleInodes = new Set<Ino>();
  private readonly staleEntries = new Map<string, Entry>();
  private everythingIsStale = false;
  private sending: Promise<void> | undefined;
  private closed = false;
  private readonly immediate = new Reply(NOTIFICATION_SIZE);
  private readonly pages = new Reply(NOTIFICATION_SIZE + MAX_GIVEN_BYTES);
  private readonly queued = new Reply(NOTIFICATION_SIZE);

  constructor(
    private readonly channel: Channel,
    private readonly volume: Volume,
  ) {}

  /** The kernel is being given this entry, and will send a FORGET for it. */
  remember(parent: Ino, name: string, attr: Attr): void {
    const node = this.nodes.get(attr.ino);
    const kept = isFile(attr) ? undefined : attr;
    if (!node) {
      this.nodes.set(attr.ino, {
        lookups: 1,
        parent,
        name,
        aliases: undefined,
        attr: kept,
        handles: 0,
        isRead: false,
        isWritten: false,
      });
      return;
    }
    node.lookups++;
    node.isWritten = false;
    node.attr = kept;
    if (isFile(attr) && attr.nlink > 1) this.addAlias(node, { parent, name });
    else Object.assign(node, { parent, name });
  }

  moved(attr: Attr, to: Entry): void {
    const node = this.nodes.get(attr.ino);
    if (node && isFile(attr) && attr.nlink > 1) this.addAlias(node, to);
    else if (node) Object.assign(node, to);
  }

  forget(ino: Ino, lookups: number): void {
    const node = this.nodes.get(ino);
    if (!node) return;
    node.lookups -= lookups;
    if (node.lookups > 0) return;
    this.nodes.delete(ino);
    this.volume.forget(ino);
  }

  holds(ino: Ino): boolean {
    return ino === ROOT || this.nodes.has(ino);
  }

  opened({ ino, access }: Handle): void {
    const node = this.nodes.get(ino);
    if (!node) return;
    node.handles++;
    node.isRead = !access.write;
  }

  noteWritten(ino: Ino, isWritten: boolean): void {
    const node = this.nodes.get(ino);
    if (node) node.isWritten = isWritten;
  }

  released({ ino }: Handle): void {
    const node = this.nodes.get(ino);
    if (node && node.handles > 0) node.handles--;
  }

  /**
   * Whether to give the kernel a file's pages unasked, which saves the READ, and the GETATTR that follows any READ.
   * With no handle open no page is locked, so that can't block.
   */
  wantsPages(ino: Ino): boolean {
    const node = this.nodes.get(ino);
    return node !== undefined && node.handles === 0 && !node.isRead && !node.isWritten && !this.sending;
  }

  /** `read` fills the buffer with the whole file, and resolves to its length. */
  async givePages(ino: Ino, size: number, read: (into: Uint8Array) => Promise<number>): Promise<void> {
    if (size === 0 || size > MAX_GIVEN_BYTES) return;
    const { pages } = this;
    const count = await read(pages.clear().u64(ino).u64(0).u32(size).u32(0).space(size));
    if (count !== size || !this.wantsPages(ino)) return;
    pages.length += size;
    pages.seal(FUSE_NOTIFY_STORE);
    this.channel.send(pages);
    (this.nodes.get(ino) as KernelNode).isRead = true;
  }

  lastAttr(ino: Ino): Attr | undefined {
    return this.nodes.get(ino)?.attr;
  }

  parentOf(ino: Ino): Ino {
    return this.nodes.get(ino)?.parent ?? ROOT;
  }

  /** Takes effect before the request in hand is answered. Leaving the pages alone, it can't block. */
  expireAttributes(ino: Ino): void {
    if (this.closed) return;
    this.immediate.clear().u64(ino).u64(-1).u64(0).seal(FUSE_NOTIFY_INVAL_INODE);
    this.channel.send(this.immediate);
  }

  invalidate(change: Invalidation): void {
    if (change === 'everything') {
      this.everythingIsStale = true;
    } else {
      for (const ino of change.inodes) this.staleInodes.add(ino);
      for (const entry of change.entries) {
        this.staleEntries.set(`${entry.parent}/${entry.name}`, entry);
        this.staleInodes.add(entry.parent);
      }
    }
    this.sending ??= this.sendAll();
  }

  /** Resolves once the kernel has been told. */
  async expire(entries: readonly (Entry & { readonly attr: Attr })[]): Promise<void> {
    this.invalidate({ entries, inodes: entries.map(({ attr }) => attr.ino) });
    await this.sending;
  }

  /** Resolves once no notification is on its way, so that the descriptor can be closed. */
  async close(): Promise<void> {
    this.closed = true;
    await this.sending;
  }

  private addAlias(node: KernelNode, entry: Entry): void {
    node.aliases ??= [];
    const isKnown = ({ parent, name }: Entry): boolean => parent === entry.parent && name === entry.name;
    if (!isKnown(node) && !node.aliases.some(isKnown)) node.aliases.push(entry);
  }

  private async sendAll(): Promise<void> {
    // Lets the caller finish first, and a burst of changes accumulate.
    await Promise.resolve();
    while (!this.closed && (this.everythingIsStale || this.staleInodes.size > 0)) {
      const entries = [...this.staleEntries.values()];
      let inodes = [...this.staleInodes];
      if (this.everythingIsStale) {
        inodes = [ROOT, ...this.nodes.keys()];
        for (const node of this.nodes.values()) {
          if (this.canExpireEntries || !isDirectory(node.attr)) entries.push(node, ...(node.aliases ?? []));
        }
      }
      this.everythingIsStale = false;
      this.staleEntries.clear();
      this.staleInodes.clear();
      for (const { parent, name } of entries) {
        const bytes = encodeName(name);
        if (!this.isKnown(parent) || bytes.length > 255) continue;
        // Expiring, unlike dropping, leaves a directory usable as somebody's working directory.
        this.queued.clear().u64(parent).u32(bytes.length).u32(FUSE_EXPIRE_ONLY).bytes(bytes).zeros(1);
        await this.notify(FUSE_NOTIFY_INVAL_ENTRY);
      }
      for (const ino of inodes) {
        if (!this.isKnown(ino)) continue;
        this.queued.clear().u64(ino).u64(0).u64(0);
        await this.notify(FUSE_NOTIFY_INVAL_INODE);
      }
    }
    this.sending = undefined;
  }

  private isKnown(ino: Ino): boolean {
    return !this.closed && this.holds(ino);
  }

  /** The kernel holds a notification until requests on that inode are answered, so another thread sends it. */
  private notify(code: number): Promise<void> {
    this.queued.seal(code);
    // ENOENT only means that the kernel had nothing cached.
    return new Promise((resolve) =>
      write(this.channel.fd, this.queued.buffer, 0, this.queued.length, null, () => resolve()),
    );
  }
}
