// XDR (RFC 4506): big-endian words, with bytes padded to a whole word.

const TWO_32 = 2 ** 32;
const FIRST_CAPACITY = 512;

export const padded = (length: number): number => length + (-length & 3);

/** Bytes that aren't what the protocol says. The connection that sent them is closed. */
export class Malformed extends Error {}

export class XdrReader {
  private at = 0;

  constructor(private readonly buffer: Buffer) {}

  u32(): number {
    return this.buffer.readUInt32BE(this.advance(4));
  }

  /** Rounded above 2^53, which is past every size and cookie. */
  u64(): number {
    return this.u32() * TWO_32 + this.u32();
  }

  /** A discriminant from 0 to `last`. */
  choice(last: number): number {
    const value = this.u32();
    if (value > last) throw new Malformed(`${value} is not one of the choices`);
    return value;
  }

  optional<T>(read: () => T): T | undefined {
    return this.choice(1) ? read() : undefined;
  }

  /** A view of the record, not a copy. */
  opaque(maxLength = this.buffer.length): Buffer {
    const length = this.u32();
    if (length > maxLength) throw new Malformed(`${length} bytes are more than ${maxLength}`);
    const start = this.advance(padded(length));
    return this.buffer.subarray(start, start + length);
  }

  /** What has not been read yet. */
  get rest(): Buffer {
    return this.buffer.subarray(this.at);
  }

  private advance(count: number): number {
    if (count > this.buffer.length - this.at) throw new Malformed('the record ends too soon');
    this.at += count;
    return this.at - count;
  }
}

export class XdrWriter {
  /** Lower it to take back what was written. */
  length = 0;
  private buffer = Buffer.allocUnsafe(FIRST_CAPACITY);

  u32(value: number): this {
    const at = this.advance(4);
    this.buffer.writeUInt32BE(value, at);
    return this;
  }

  u64(value: number): this {
    return this.u32(Math.floor(value / TWO_32)).u32(value % TWO_32);
  }

  bool(value: boolean): this {
    return this.u32(value ? 1 : 0);
  }

  opaque(bytes: Uint8Array): this {
    const at = this.u32(bytes.length).advance(padded(bytes.length));
    this.buffer.set(bytes, at);
    this.buffer.fill(0, at + bytes.length, this.length);
    return this;
  }

  get bytes(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  private advance(count: number): number {
    const at = this.length;
    this.length += count;
    if (this.length > this.buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.length, 2 * this.buffer.length));
      this.buffer.copy(larger, 0, 0, at);
      this.buffer = larger;
    }
    return at;
  }
}
