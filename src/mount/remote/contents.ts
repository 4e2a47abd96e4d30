// The bytes of a mount's files: fetched by range from one version, and written back whole at close.

import { errorCode, FsError } from '../../base/errors.js';
import type { FileRoutes } from '../../client/file-routes.js';
import type { RunLease } from '../../client/run-lease.js';
import { PERMISSIONS } from '../../fs/mode.js';
import type { Node } from './nodes.js';
import type { Reservations } from './reservations.js';
import { Spool, type SpoolBudget } from './spool.js';

/** Each block is a request. */
const BLOCK_BYTES = 2 * 2 ** 20;
const CACHED_BLOCKS = 16;

/** A method that changes a spool must be called with its node's mutex held. */
export class Contents {
  /** The least recently used block comes first. */
  private readonly blocks = new Map<string, Promise<Uint8Array>>();
  private readonly budget: SpoolBudget = { used: 0 };

  constructor(
    private readonly lease: RunLease,
    private readonly reservations: Reservations,
  ) {}

  /** At an open, so that the file's beginning outlasts a newer version. ESTALE means that there is one already. */
  async fetchFirstBlock(node: Node, known: Uint8Array | undefined): Promise<void> {
    this.cache(keyOf(node, 0), Promise.resolve(known ?? (await this.fetchBlock(node, 0))));
  }

  async read(node: Node, offset: number, into: Uint8Array): Promise<number> {
    if (node.spool) {
      const count = await node.withLock(async () => {
        if (node.spool && offset < node.spool.unfetched) await this.fetchWhole(node);
        return node.spool?.read(offset, into);
      });
      if (count !== undefined) return count;
    }
    const count = Math.max(0, Math.min(into.length, node.stat.size - offset));
    for (let done = 0; done < count; ) {
      const [index, start] = [Math.floor((offset + done) / BLOCK_BYTES), (offset + done) % BLOCK_BYTES];
      const piece = (await this.block(node, index)).subarray(start, start + count - done);
      if (piece.length === 0) return done;
      into.set(piece, done);
      done += piece.length;
    }
    return count;
  }

  async spool(node: Node): Promise<Spool> {
    node.spool ??= await Spool.open(this.budget, node.stat.size);
    return node.spool;
  }

  async write(node: Node, offset: number | 'end', data: Uint8Array): Promise<number> {
    const spool = await this.spool(node);
    if (offset !== 'end' && offset < spool.unfetched) await this.fetchWhole(node);
    const from = offset === 'end' ? spool.size : offset;
    await this.reservations.cover(node, Math.max(spool.size, from + data.length), offset === 'end');
    const start = await spool.write(offset, data);
    this.touch(node);
    return start;
  }

  async truncate(node: Node, size: number): Promise<void> {
    const spool = await this.spool(node);
    if (size > 0 && size < spool.unfetched) await this.fetchWhole(node);
    await this.reservations.cover(node, size, false);
    await spool.truncate(size);
    node.wasEmptied ||= size === 0;
    this.touch(node);
  }

  async fetchWhole(node: Node): Promise<void> {
    const spool = await this.spool(node);
    if (spool.unfetched === 0) return;
    const reader = [...node.leased].find(({ access }) => access.read);
    if (reader) node.makers.add(reader.maker);
    const first =
      reader && spool.unfetched <= BLOCK_BYTES && (await this.blocks.get(keyOf(node, 0))?.catch(() => undefined));
    const range = { end: spool.unfetched - 1, ifMatch: node.stat.etag };
    await spool.fill(first ? [first.subarray(0, spool.unfetched)] : this.forReading(node).read(node.path, range));
  }

  /** Resolves once the gateway has all that was written. */
  async store(node: Node): Promise<void> {
    const { spool, path } = node;
    if (!spool || !node.isDirty || node.isUnlinked) return;
    if (!(await this.storeTail(node, spool))) {
      await this.fetchWhole(node);
      const how = { mode: node.stat.mode & PERMISSIONS, exclusive: node.pendingCreate?.exclusive };
      node.setStat(await this.forStoring(node).write(path, spool.from(0), how));
    }
    this.reservations.spent(node);
    node.pendingCreate = undefined;
    spool.stored();
    const { times } = node;
    node.times = undefined;
    if (!times) return;
    const stat = await this.forStoring(node).op('utimes', path, times);
    if (stat.ino === node.stat.ino && stat.size === spool.size) node.setStat(stat);
  }

  async close(node: Node): Promise<void> {
    const { spool } = node;
    node.spool = undefined;
    await spool?.close();
  }

  /** A file that only grew is appended to, which needs no read permission, and spares sending a whole log each time. */
  private async storeTail(node: Node, spool: Spool): Promise<boolean> {
    const { dirtyFrom = 0, onlyAppends, unfetched, size } = spool;
    if (node.pendingCreate || dirtyFrom < node.stat.size || (dirtyFrom === 0 && !onlyAppends)) return false;
    const isOneStep = size - dirtyFrom <= (await this.forStoring(node).largeFileBytes());
    if (!isOneStep && (unfetched === 0 || !onlyAppends)) return false;
    try {
      const ifMatch = onlyAppends ? undefined : node.stat.etag;
      const stat = await this.forStoring(node).write(node.path, spool.from(dirtyFrom), { append: true, ifMatch });
      // If others have appended too, the spool matches no version. The old ETag gives the next open a new inode.
      node.setStat(stat.size === size ? stat : { ...node.stat, size });
      return true;
    } catch (error) {
      // The append may have arrived all the same, so a retry must name the version that it adds to.
      spool.onlyAppends = false;
      if (errorCode(error) === 'ESTALE' && unfetched === 0) return false;
      throw error;
    }
  }

  private forReading({ leased }: Node): FileRoutes {
    const readers = [...leased].filter(({ access }) => access.read);
    return this.lease.routesFor((readers[0] ?? [...leased][0])?.maker, readers);
  }

  /** What several processes wrote is the own of none. The readers are named too, since they see the new version. */
  private forStoring({ makers, leased, leasedWriters }: Node): FileRoutes {
    const files = leasedWriters.length > 0 ? [...new Set([...leasedWriters, ...leased])] : [];
    return this.lease.routesFor(makers.size > 1 ? undefined : leasedWriters[0]?.maker, files);
  }

  private touch(node: Node): void {
    node.setStat({ ...node.stat, mtimeMs: Date.now() });
    node.times = undefined;
    node.isRefused = false;
  }

  private block(node: Node, index: number): Promise<Uint8Array> {
    const key = keyOf(node, index);
    const block = this.blocks.get(key) ?? this.fetchBlock(node, index);
    this.cache(key, block);
    block.catch(() => this.blocks.delete(key));
    return block;
  }

  private cache(key: string, block: Promise<Uint8Array>): void {
    this.blocks.delete(key);
    this.blocks.set(key, block);
    if (this.blocks.size > CACHED_BLOCKS) this.blocks.delete(this.blocks.keys().next().value as string);
  }

  private async fetchBlock(node: Node, index: number): Promise<Uint8Array> {
    const { path, stat } = node;
    const start = index * BLOCK_BYTES;
    const block = new Uint8Array(Math.min(BLOCK_BYTES, stat.size - start));
    const range = stat.size > BLOCK_BYTES ? { start, end: start + block.length - 1 } : {};
    let filled = 0;
    for await (const piece of this.forReading(node).read(path, { ...range, ifMatch: stat.etag })) {
      if (filled + piece.length > block.length) throw new FsError('ESTALE');
      block.set(piece, filled);
      filled += piece.length;
    }
    return block.subarray(0, filled);
  }
}

const keyOf = ({ ino, stat }: Node, index: number): string => `${ino} ${index} ${stat.etag}`;
