import { FsError } from '../../../base/errors.js';
import type { Attr, Ino } from '../../vfs.js';
import { CHUNKS, type Chunk } from '../tables.js';
import { Arena } from '../transactions/arena.js';
import type { Rows } from '../transactions/rows.js';
import type { BlobLinks } from './blob-links.js';

export const MAX_FILE_SIZE = 2 ** 44;
/** Deleting up to this many chunks by key is cheaper than a range, which writes out all that is pending. */
const FEW_CHUNKS = 2;
const NOTHING = new Uint8Array(0);

/**
 * File contents. Chunk `i` starts at `i * chunkSize`, absent bytes are zero and the inode holds the length.
 * A stored chunk is full unless it is the last. Callers update the inode.
 */
export class Content {
  private readonly arena = new Arena();

  constructor(
    private readonly rows: Rows,
    readonly chunkSize: number,
    readonly blobs: BlobLinks,
  ) {}

  async read(file: Pick<Attr, 'ino' | 'size'>, offset: number, into: Uint8Array): Promise<number> {
    const end = Math.min(file.size, offset + into.length);
    if (end <= offset) return 0;
    const blob = this.blobs.mayExist && (await this.blobs.of(file.ino));
    if (blob) await this.blobs.read(blob, offset, into.subarray(0, end - offset));
    let filled = offset;
    for (const { index, data } of await this.chunks(file.ino, this.indexAt(offset), this.countFor(end))) {
      const start = index * this.chunkSize;
      const from = Math.max(start, offset);
      const to = Math.min(start + data.length, start + this.chunkSize, end);
      if (to <= from) continue;
      if (!blob) into.fill(0, filled - offset, from - offset);
      into.set(data.subarray(from - start, to - start), from - offset);
      filled = to;
    }
    if (!blob) into.fill(0, filled - offset, end - offset);
    return end - offset;
  }

  async write(file: Attr, offset: number, data: Uint8Array): Promise<void> {
    const end = offset + data.length;
    if (end > MAX_FILE_SIZE) throw new FsError('EFBIG');
    const size = Math.max(file.size, end);
    const blob = this.blobs.mayExist && (await this.blobs.of(file.ino));
    if (blob) await this.blobs.changed(blob);
    if (this.indexAt(offset) > this.indexAt(file.size)) await this.fitLastChunk(file, size);
    for (let index = this.indexAt(offset); index * this.chunkSize < end; index++) {
      const start = index * this.chunkSize;
      const old =
        start < file.size
          ? (this.rows.peek(CHUNKS, file.ino, index) ?? (await this.rows.get(CHUNKS, file.ino, index)))
          : undefined;
      const below =
        !old && blob && start < blob.length
          ? await this.blobs.read(blob, start, new Uint8Array(this.chunkSize))
          : old?.data;
      const kept = below?.subarray(0, file.size - start) ?? NOTHING;
      const piece = data.subarray(Math.max(0, start - offset), start + this.chunkSize - offset);
      const length = Math.min(this.chunkSize, size - start);
      const merged = this.merge(kept, Math.max(0, offset - start), piece, length);
      this.rows.replace(
        CHUNKS,
        old,
        { ino: file.ino, index, data: merged },
        merged.byteOffset === kept.byteOffset && merged.buffer === kept.buffer ? piece.length : length,
      );
      const relief = this.rows.relieve();
      if (relief) await relief;
    }
  }

  async resize(file: Attr, size: number): Promise<void> {
    if (!Number.isInteger(size) || size < 0) throw new FsError('EINVAL');
    if (size > MAX_FILE_SIZE) throw new FsError('EFBIG');
    if (size === file.size) return;
    const blob = this.blobs.mayExist && (await this.blobs.of(file.ino));
    if (blob) await this.blobs.changed(blob, size);
    const [kept, had] = [this.countFor(size), this.countFor(file.size)];
    if (had - kept > FEW_CHUNKS) await this.rows.deleteRange(CHUNKS, { equal: [file.ino], from: kept });
    else for (let index = kept; index < had; index++) await this.rows.delete(CHUNKS, file.ino, index);
    await this.fitLastChunk(file, size);
  }

  /** For a file that is gone for good, and that no snapshot has. */
  async drop(file: Attr): Promise<void> {
    const count = this.countFor(file.size);
    if (count > FEW_CHUNKS) return this.rows.deleteRange(CHUNKS, { equal: [file.ino] });
    for (let index = 0; index < count; index++) this.rows.drop(CHUNKS, file.ino, index);
  }

  /** Where the first stored chunk from `offset` on begins; before that the file is a hole. */
  async nextData(file: Attr, offset: number): Promise<number> {
    if (offset < ((await this.blobs.of(file.ino))?.length ?? 0)) return offset;
    const [chunk] = await this.rows.scan(CHUNKS, { equal: [file.ino], from: this.indexAt(offset), limit: 1 });
    return chunk ? chunk.index * this.chunkSize : file.size;
  }

  private indexAt(offset: number): number {
    return Math.floor(offset / this.chunkSize);
  }

  private countFor(size: number): number {
    return Math.ceil(size / this.chunkSize);
  }

  private async chunks(ino: Ino, from: number, below: number): Promise<Chunk[]> {
    if (below - from > 1 && !this.rows.hasChanges(CHUNKS)) return this.rows.scan(CHUNKS, { equal: [ino], from, below });
    const chunks: Chunk[] = [];
    for (let index = from; index < below; index++) {
      const chunk = await this.rows.get(CHUNKS, ino, index);
      if (chunk) chunks.push(chunk);
    }
    return chunks;
  }

  /** Cuts or pads the chunk in which the shorter of the old and the new file ends. */
  private async fitLastChunk(file: Attr, size: number): Promise<void> {
    const boundary = Math.min(file.size, size);
    const index = this.indexAt(boundary);
    const start = index * this.chunkSize;
    const old = boundary > start ? await this.rows.get(CHUNKS, file.ino, index) : undefined;
    if (!old) return;
    const data = new Uint8Array(Math.min(this.chunkSize, size - start));
    data.set(old.data.subarray(0, boundary - start));
    this.rows.replace(CHUNKS, old, { ...old, data }, data.length);
  }

  private merge(kept: Uint8Array, at: number, piece: Uint8Array, length: number): Uint8Array {
    const { rows, arena } = this;
    // Until its operation ends, an undo list may hold chunks that have been written out.
    if (!rows.hasChanges(CHUNKS) && !rows.mayRestore(CHUNKS)) arena.reuse();
    let merged = at === kept.length && at + piece.length === length ? arena.extend(kept, length) : undefined;
    if (!merged) {
      merged = arena.allocate(length);
      if (piece.length < length) merged.fill(0, kept.length).set(kept.subarray(0, length));
    }
    merged.set(piece, at);
    return merged;
  }
}
