// What the core's `Buffer` is in a browser: the methods of Node's, at a fifth of the size of the `buffer` package.
import { decode, encode } from './encodings.js';

type Content = string | number | Uint8Array;
/** Numbers, of which any at the end can be left out, and then an encoding. */
type Rest = (number | string | undefined)[];

const bytesOf = (value: Content, encoding?: string): Uint8Array =>
  typeof value === 'string' ? encode(value, encoding) : typeof value === 'number' ? Uint8Array.of(value) : value;

const split = (rest: Rest): [encoding: string | undefined, ...numbers: (number | undefined)[]] => [
  rest.find((each) => typeof each === 'string'),
  ...rest.filter((each) => typeof each !== 'string'),
];

function check(holds: boolean): void {
  if (!holds) throw new RangeError('A value, offset or length is out of range.');
}

function part(bytes: Uint8Array, offset: number, length: number): Uint8Array {
  check(offset >= 0 && offset + length <= bytes.length);
  return bytes.subarray(offset, offset + length);
}

function search(bytes: Uint8Array, step: 1 | -1, value: Content, rest: Rest): number {
  const [encoding, from = step > 0 ? 0 : bytes.length] = split(rest);
  const wanted = bytesOf(value, encoding);
  const [start, last] = [from < 0 ? from + bytes.length : from, bytes.length - wanted.length];
  for (let at = step > 0 ? Math.max(start, 0) : Math.min(start, last); at >= 0 && at <= last; at += step) {
    let same = 0;
    while (same < wanted.length && bytes[at + same] === wanted[same]) same++;
    if (same === wanted.length) return at;
  }
  return -1;
}

class Bytes extends Uint8Array {
  /** By this, the `buffer` package takes it for one of its own. */
  get _isBuffer(): true {
    return true;
  }

  override toString(encoding?: string, start?: number, end?: number): string {
    return decode(this.subarray(start, end), encoding);
  }

  toJSON(): { type: 'Buffer'; data: number[] } {
    return { type: 'Buffer', data: [...this] };
  }

  override slice(start?: number, end?: number): Uint8Array<ArrayBuffer> {
    return this.subarray(start, end);
  }

  equals(other: Uint8Array): boolean {
    return this.compare(other) === 0;
  }

  compare(other: Uint8Array, otherStart?: number, otherEnd?: number, start?: number, end?: number): number {
    const [ours, theirs] = [this.subarray(start, end), other.subarray(otherStart, otherEnd)];
    const at = ours.findIndex((byte, at) => byte !== theirs[at]);
    return Math.sign(at < 0 ? ours.length - theirs.length : (ours[at] as number) - (theirs[at] ?? -1));
  }

  copy(target: Uint8Array, targetStart = 0, start?: number, end?: number): number {
    const room = target.subarray(targetStart);
    const bytes = this.subarray(start, end).subarray(0, room.length);
    room.set(bytes);
    return bytes.length;
  }

  write(text: string, ...rest: Rest): number {
    const [encoding = 'utf8', offset = 0, length] = split(rest);
    const room = part(this, offset, this.length - offset).subarray(0, length);
    // Part of a character is never written.
    if (/8/.test(encoding)) return new TextEncoder().encodeInto(text, room).written;
    return from(text, encoding).copy(room, 0, 0, /16|2/.test(encoding) ? room.length & ~1 : undefined);
  }

  override fill(value: Content, ...rest: Rest): this {
    const [encoding, start, end] = split(rest);
    const [pattern, room] = [bytesOf(value, encoding), this.subarray(start, end)];
    room.set(room.map((_, at) => pattern[at % pattern.length] ?? 0));
    return this;
  }

  override indexOf(value: Content, ...rest: Rest): number {
    return search(this, 1, value, rest);
  }

  override lastIndexOf(value: Content, ...rest: Rest): number {
    return search(this, -1, value, rest);
  }

  override includes(value: Content, ...rest: Rest): boolean {
    return search(this, 1, value, rest) >= 0;
  }
}

function define(name: string, value: (this: Bytes, ...parameters: never[]) => unknown): void {
  Object.defineProperty(Bytes.prototype, name, { value, writable: true, configurable: true });
}

/** Without `fixedSize`, each call gives the size. */
function defineInteger(name: string, isLittle: boolean, fixedSize?: number): void {
  const wrap = name.includes('U') ? BigInt.asUintN : BigInt.asIntN;
  define(`read${name}`, function (offset = 0, given = 0) {
    const size = fixedSize ?? given;
    const bytes = [...part(this, offset, size)];
    const whole = (isLittle ? bytes.reverse() : bytes).reduce((sum, byte) => (sum << 8n) + BigInt(byte), 0n);
    return (size === 8 ? BigInt : Number)(wrap(8 * size, whole));
  });
  define(`write${name}`, function (value: number | bigint, offset = 0, given = 0) {
    const size = fixedSize ?? given;
    const [whole, room] = [
      typeof value === 'bigint' ? value : BigInt(Math.trunc(value) || 0),
      part(this, offset, size),
    ];
    check(wrap(8 * size, whole) === whole);
    room.set(room.map((_, at) => Number((whole >> BigInt(8 * (isLittle ? at : size - 1 - at))) & 255n)));
    return offset + size;
  });
}

function defineFloat(name: string, isLittle: boolean, bits: 32 | 64): void {
  const view = (bytes: Bytes): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  define(`read${name}`, function (offset = 0) {
    return view(this)[`getFloat${bits}`](offset, isLittle);
  });
  define(`write${name}`, function (value: number, offset = 0) {
    view(this)[`setFloat${bits}`](offset, value, isLittle);
    return offset + bits / 8;
  });
}

for (const order of ['LE', 'BE']) {
  const isLittle = order === 'LE';
  defineFloat(`Float${order}`, isLittle, 32);
  defineFloat(`Double${order}`, isLittle, 64);
  for (const type of ['Int', 'UInt', 'Uint']) {
    defineInteger(`${type}${order}`, isLittle);
    defineInteger(`${type}8`, isLittle, 1);
    defineInteger(`${type}16${order}`, isLittle, 2);
    defineInteger(`${type}32${order}`, isLittle, 4);
    defineInteger(`Big${type}64${order}`, isLittle, 8);
  }
}

for (const size of [2, 4, 8]) {
  define(`swap${8 * size}`, function () {
    check(this.length % size === 0);
    for (let at = 0; at < this.length; at += size) part(this, at, size).reverse();
    return this;
  });
}

export const allocUnsafe = (size: number): Bytes => new Bytes(size);

export const from = (text: string, encoding?: string): Bytes => new Bytes(encode(text, encoding).buffer as ArrayBuffer);
