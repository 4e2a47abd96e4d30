// A message is two lengths of 8 bytes each, big-endian, and then that much JSON and that much raw content.
// `clients/python/src/sluicefs/agentfs/_wire.py` is the other end.
import type { Readable, Writable } from 'node:stream';
import { FsError } from '../../base/errors.js';

const PREFIX_BYTES = 16;
const MAX_JSON_BYTES = 256 * 2 ** 20;
const NOTHING = Buffer.alloc(0);

/** The other end has gone, perhaps in the middle of a message. */
export class Disconnected extends Error {}

/** Bytes that are still on their way, so that a large file is never in memory. */
export interface Content extends AsyncIterable<Buffer> {
  readonly size: number;
  whole(): Promise<Buffer>;
}

export class Wire {
  private readonly chunks: AsyncIterator<Buffer>;
  private buffered: Buffer = NOTHING;
  /** Of the current part of a message. */
  private unread = 0;

  constructor(
    input: Readable,
    private readonly output: Writable,
  ) {
    this.chunks = input[Symbol.asyncIterator]();
  }

  async receive(): Promise<{ json: unknown; content: Content }> {
    const prefix = await this.expect(PREFIX_BYTES).whole();
    const [jsonBytes, contentBytes] = [Number(prefix.readBigUInt64BE(0)), Number(prefix.readBigUInt64BE(8))];
    if (jsonBytes > MAX_JSON_BYTES) {
      this.expect(jsonBytes + contentBytes);
      throw new FsError('EFBIG', "a call's arguments can have at most 256 MiB; use a file");
    }
    const text = await this.expect(jsonBytes).whole();
    const content = this.expect(contentBytes);
    return { json: JSON.parse(text.toString()), content };
  }

  /** The other end reads nothing until it has sent its whole message, so what a failed call left of it is skipped. */
  async send(json: object, content: Uint8Array = NOTHING): Promise<void> {
    while (this.unread > 0) await this.nextPiece();
    const text = JSON.stringify(json);
    const head = Buffer.allocUnsafe(PREFIX_BYTES + Buffer.byteLength(text));
    head.writeBigUInt64BE(BigInt(head.write(text, PREFIX_BYTES)), 0);
    head.writeBigUInt64BE(BigInt(content.length), 8);
    await this.write(head);
    if (content.length > 0) await this.write(content);
  }

  private write(bytes: Uint8Array): Promise<void> {
    return new Promise((resolve, reject) => {
      this.output.write(bytes, (error) => (error ? reject(new Disconnected()) : resolve()));
    });
  }

  private expect(size: number): Content {
    this.unread = size;
    const whole = async (): Promise<Buffer> => {
      const bytes = Buffer.allocUnsafe(size);
      for (let at = 0; at < size; ) at += (await this.nextPiece()).copy(bytes, at);
      return bytes;
    };
    return { size, whole, [Symbol.asyncIterator]: () => this.pieces() };
  }

  private async *pieces(): AsyncGenerator<Buffer> {
    while (this.unread > 0) yield await this.nextPiece();
  }

  private async nextPiece(): Promise<Buffer> {
    if (this.buffered.length === 0) {
      const next = await this.chunks.next().catch(() => undefined);
      if (!next || next.done) throw new Disconnected();
      this.buffered = next.value;
    }
    const piece = this.buffered.subarray(0, this.unread);
    this.buffered = this.buffered.subarray(piece.length);
    this.unread -= piece.length;
    return piece;
  }
}
