import { closeSync, openSync, readSync } from 'node:fs';
import { FsError } from '../../base/errors.js';
import { READ_NO_LINK } from '../../platform/files.js';
import { nextData } from '../../platform/linux/file-calls.js';
import type { RunDirectory } from './run-directory.js';
import type { Found } from './survey.js';

export const PIECE_BYTES = 2 ** 20;

/** Reads the files that a run left, a piece at a time. */
export class TreeReader {
  private readonly buffer = Buffer.allocUnsafe(PIECE_BYTES);

  constructor(private readonly directory: RunDirectory) {}

  /** The pieces share one buffer. */
  pieceAt({ path, attr, contents }: Found, offset: number): Buffer {
    if (contents) return contents.subarray(offset);
    const piece = this.buffer.subarray(0, attr.size - offset);
    const fd = this.open(path);
    try {
      for (let filled = 0, count = 0; filled < piece.length; filled += count) {
        count = readSync(fd, piece, filled, piece.length - filled, offset + filled);
        if (count === 0) throw new FsError('EBUSY', 'the file is still being changed');
      }
      return piece;
    } finally {
      closeSync(fd);
    }
  }

  /** Where the pieces start that aren't all hole. */
  *dataOffsets({ path, attr }: Found): Generator<number> {
    const fd = this.open(path);
    try {
      for (let data = nextData(fd, 0); data !== undefined && data < attr.size; ) {
        const offset = data - (data % PIECE_BYTES);
        yield offset;
        data = nextData(fd, offset + PIECE_BYTES);
      }
    } finally {
      closeSync(fd);
    }
  }

  private open(path: string): number {
    return openSync(this.directory.locate(path), READ_NO_LINK);
  }
}
