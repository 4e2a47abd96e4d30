import { errorCode, FsError } from '../../base/errors.js';
import type { BlobReader } from '../../fs/store/tree/blob-links.js';
import type { BlobStore } from './blob-store.js';

const BLOCK_BYTES = 2 ** 20;
const KEPT_BLOCKS = 16;

const lost = (): FsError => new FsError('EIO', "the file's contents are missing from the blob store");

/** Reads whole blocks and keeps the latest, since a file is read in far smaller pieces than are worth a request. */
export class BlockReader implements BlobReader {
  private readonly blocks = new Map<string, Uint8Array>();

  constructor(private readonly blobs: BlobStore) {}

  async read(key: string, offset: number, into: Uint8Array): Promise<void> {
    if (into.length >= BLOCK_BYTES) {
      if ((await this.fill(key, offset, into)) < into.length) throw lost();
      return;
    }
    for (let filled = 0; filled < into.length; ) {
      const within = (offset + filled) % BLOCK_BYTES;
      const block = await this.block(key, offset + filled - within);
      const piece = block.subarray(within, within + into.length - filled);
      if (piece.length === 0) throw lost();
      into.set(piece, filled);
      filled += piece.length;
    }
  }

  private async block(key: string, start: number): Promise<Uint8Array> {
    const name = `${start} ${key}`;
    let block = this.blocks.get(name);
    if (!block) {
      block = Buffer.allocUnsafe(BLOCK_BYTES);
      block = block.subarray(0, await this.fill(key, start, block));
    }
    this.blocks.delete(name);
    this.blocks.set(name, block);
    if (this.blocks.size > KEPT_BLOCKS) this.blocks.delete(this.blocks.keys().next().value as string);
    return block;
  }

  private async fill(key: string, start: number, into: Uint8Array): Promise<number> {
    let filled = 0;
    try {
      for await (const piece of this.blobs.read(key, { start, end: start + into.length - 1 })) {
        into.set(piece, filled);
        filled += piece.length;
      }
    } catch (error) {
      // The file itself does exist.
      throw errorCode(error) === 'ENOENT' ? lost() : error;
    }
    return filled;
  }
}
