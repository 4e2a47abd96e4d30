import { createReadStream } from 'node:fs';

export const PIECE_BYTES = 2 ** 20;

/** `end` is the last byte. */
export interface ByteRange {
  readonly start: number;
  readonly end: number;
}

/** How a blob directory keeps contents in a file. `key` names the blob that they are, or are a part of. */
export interface FileCoding {
  encode(key: string, content: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array>;
  read(key: string, file: string, range?: ByteRange): AsyncIterable<Uint8Array>;
  contentSize(fileSize: number): number;
  /** The key that signs URLs, from the random bytes that the directory keeps for it. */
  signingKey(stored: Buffer): Buffer;
}

export const PLAIN: FileCoding = {
  encode: (_key, content) => content,
  read: (_key, file, range) => createReadStream(file, { ...range, highWaterMark: PIECE_BYTES }),
  contentSize: (fileSize) => fileSize,
  signingKey: (stored) => stored,
};
