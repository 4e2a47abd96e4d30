// A file is MAGIC, a random salt, and then segments under AES-256-GCM, so that a range can be read by itself. Its key
// comes from the salt and the blob's name. A segment's nonce is its number and whether it is the last, so a file that
// was cut, reordered or put in another's place doesn't decrypt. Every segment is full but the last, which may be empty.

import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import { open } from 'node:fs/promises';
import { SluiceError } from '../../base/errors.js';
import { type ByteRange, type FileCoding, PIECE_BYTES } from './file-coding.js';

const CIPHER = 'aes-256-gcm';
const MAGIC = Buffer.from('SluiceB1');
const SALT_BYTES = 32;
const HEADER_BYTES = MAGIC.length + SALT_BYTES;
const SEGMENT_BYTES = 2 ** 16;
const TAG_BYTES = 16;
const STORED_SEGMENT_BYTES = SEGMENT_BYTES + TAG_BYTES;
const SEGMENTS_AT_ONCE = PIECE_BYTES / SEGMENT_BYTES;

const undecryptable = (): SluiceError =>
  new SluiceError(
    'EIO',
    "A large file can't be decrypted: it was altered, or stored with another key.",
    'Restore the blob directory from a backup.',
  );

function nonceOf(index: number, isLast: boolean): Buffer {
  const nonce = Buffer.alloc(12);
  nonce.writeUIntBE(index, 5, 6);
  nonce[11] = Number(isLast);
  return nonce;
}

function seal(fileKey: Buffer, nonce: Buffer, content: Uint8Array): Buffer[] {
  const cipher = createCipheriv(CIPHER, fileKey, nonce);
  return [cipher.update(content), cipher.final(), cipher.getAuthTag()];
}

function unseal(fileKey: Buffer, nonce: Buffer, stored: Buffer): Buffer {
  try {
    const decipher = createDecipheriv(CIPHER, fileKey, nonce, { authTagLength: TAG_BYTES });
    const content = decipher.setAuthTag(stored.subarray(-TAG_BYTES)).update(stored.subarray(0, -TAG_BYTES));
    decipher.final();
    return content;
  } catch {
    throw undecryptable();
  }
}

export class EncryptedCoding implements FileCoding {
  readonly #secret: Buffer;

  constructor(hexKey: string) {
    this.#secret = Buffer.from(hexKey, 'hex');
  }

  async *encode(key: string, content: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    const header = Buffer.concat([MAGIC, randomBytes(SALT_BYTES)]);
    const fileKey = this.derive(header, `blob ${key}`);
    yield header;
    const segment = Buffer.allocUnsafe(SEGMENT_BYTES);
    let [index, filled] = [0, 0];
    for await (const piece of content) {
      const sealed: Buffer[] = [];
      for (let taken = 0; taken < piece.length; ) {
        const part = piece.subarray(taken, taken + SEGMENT_BYTES - filled);
        segment.set(part, filled);
        taken += part.length;
        filled = (filled + part.length) % SEGMENT_BYTES;
        if (filled === 0) sealed.push(...seal(fileKey, nonceOf(index++, false), segment));
      }
      if (sealed.length > 0) yield Buffer.concat(sealed);
    }
    yield Buffer.concat(seal(fileKey, nonceOf(index, true), segment.subarray(0, filled)));
  }

  async *read(key: string, file: string, range?: ByteRange): AsyncGenerator<Uint8Array> {
    const handle = await open(file);
    const bytesAt = async (position: number, length: number): Promise<Buffer> => {
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, position);
      return buffer.subarray(0, bytesRead);
    };
    try {
      const size = this.contentSize((await handle.stat()).size);
      const fileKey = this.derive(await bytesAt(0, HEADER_BYTES), `blob ${key}`);
      const { start, end } = range ?? { start: 0, end: size };
      const last = Math.floor(size / SEGMENT_BYTES);
      const until = Math.min(last, Math.floor(end / SEGMENT_BYTES));
      for (let first = Math.floor(start / SEGMENT_BYTES); first <= until; first += SEGMENTS_AT_ONCE) {
        const length = Math.min(SEGMENTS_AT_ONCE, until - first + 1);
        const stored = await bytesAt(HEADER_BYTES + first * STORED_SEGMENT_BYTES, length * STORED_SEGMENT_BYTES);
        const segments = Array.from({ length }, (_, i) => {
          const segment = stored.subarray(i * STORED_SEGMENT_BYTES, (i + 1) * STORED_SEGMENT_BYTES);
          return unseal(fileKey, nonceOf(first + i, first + i === last), segment);
        });
        const offset = first * SEGMENT_BYTES;
        const piece = Buffer.concat(segments).subarray(Math.max(0, start - offset), end + 1 - offset);
        if (piece.length > 0) yield piece;
      }
    } finally {
      await handle.close();
    }
  }

  contentSize(fileSize: number): number {
    const withoutLastTag = Math.max(0, fileSize - HEADER_BYTES - TAG_BYTES);
    return withoutLastTag - Math.floor(withoutLastTag / STORED_SEGMENT_BYTES) * TAG_BYTES;
  }

  /** Otherwise a copy of the directory would be enough to sign a URL, and have the gateway decrypt any blob. */
  signingKey(stored: Buffer): Buffer {
    return this.derive(stored, 'signing');
  }

  private derive(salt: Buffer, purpose: string): Buffer {
    return Buffer.from(hkdfSync('sha256', this.#secret, salt, `sluice ${purpose}`, 32));
  }
}
