import { FsError } from '../../base/errors.js';
import { decodeName } from '../../base/names.js';
import type { Attr, Space } from '../../fs/vfs.js';
import { DIRENT_SIZE, IN_HEADER_SIZE, MAX_WRITE, OUT_HEADER_SIZE } from './protocol.js';

const TWO_32 = 2 ** 32;
const BUFFER_SIZE = MAX_WRITE + 8192;
const BLOCK_SIZE = 4096;
/** Programs size their buffers by st_blksize, and each write is a round trip. */
const PREFERRED_IO_SIZE = 65_536;

function cutShort(): never {
  throw new FsError('EINVAL', 'the request ends too soon');
}

/** A message from the kernel. Offsets count from the end of its header. The buffer is reused. */
export class Request {
  readonly buffer = Buffer.allocUnsafeSlow(BUFFER_SIZE);
  /** What lies past it is left from earlier requests. */
  bodyLength = 0;
  private readonly view = new DataView(this.buffer.buffer);

  get opcode(): number {
    return this.view.getUint32(4, true);
  }
  get node(): number {
    return this.u64(16 - IN_HEADER_SIZE);
  }
  get uid(): number {
    return this.view.getUint32(24, true);
  }
  get gid(): number {
    return this.view.getUint32(28, true);
  }
  /** A thread id, or 0 when the kernel itself asks. */
  get pid(): number {
    return this.view.getUint32(32, true);
  }

  u32(offset: number): number {
    if (offset + 4 > this.bodyLength) cutShort();
    return this.view.getUint32(IN_HEADER_SIZE + offset, true);
  }

  u64(offset: number): number {
    return this.u32(offset) + this.u32(offset + 4) * TWO_32;
  }

  i64(offset: number): number {
    return this.u32(offset) + (this.u32(offset + 4) | 0) * TWO_32;
  }

  bytes(offset: number, length: number): Uint8Array {
    if (offset + length > this.bodyLength) cutShort();
    return new Uint8Array(this.buffer.buffer, IN_HEADER_SIZE + offset, length);
  }

  /** The offset just past the NUL-terminated name at `offset`. */
  afterName(offset: number): number {
    let end = IN_HEADER_SIZE + offset;
    while (this.buffer[end]) end++;
    if (end >= IN_HEADER_SIZE + this.bodyLength) cutShort();
    return end + 1 - IN_HEADER_SIZE;
  }

  name(offset: number): string {
    const length = this.afterName(offset) - offset - 1;
    const text = this.buffer.toString('utf8', IN_HEADER_SIZE + offset, IN_HEADER_SIZE + offset + length);
    return text.includes('\ufffd') ? decodeName(this.bytes(offset, length)) : text;
  }
}

/** A message to the kernel, built by appending. The buffer is reused. */
export class Reply {
  readonly buffer: Buffer;
  length = OUT_HEADER_SIZE;
  private readonly view: DataView;

  constructor(size = BUFFER_SIZE) {
    this.buffer = Buffer.allocUnsafeSlow(size);
    this.view = new DataView(this.buffer.buffer);
  }

  get bodyLength(): number {
    return this.length - OUT_HEADER_SIZE;
  }

  clear(): this {
    this.length = OUT_HEADER_SIZE;
    return this;
  }

  /** `status` is a negated errno, or for a notification its code. */
  seal(status: number, request?: Request): void {
    this.view.setUint32(0, this.length, true);
    this.view.setInt32(4, status, true);
    this.view.setUint32(8, request?.u32(8 - IN_HEADER_SIZE) ?? 0, true);
    this.view.setUint32(12, request?.u32(12 - IN_HEADER_SIZE) ?? 0, true);
  }

  u16(value: number): this {
    this.view.setUint16(this.length, value, true);
    this.length += 2;
    return this;
  }

  u32(value: number): this {
    this.view.setUint32(this.length, value, true);
    this.length += 4;
    return this;
  }

  /** Negative values come out in two's complement. */
  u64(value: number): this {
    return this.u32(value >>> 0).u32(Math.floor(value / TWO_32));
  }

  zeros(count: number): this {
    for (const end = this.length + count; this.length < end; ) this.buffer[this.length++] = 0;
    return this;
  }

  bytes(data: Uint8Array): this {
    this.buffer.set(data, this.length);
    this.length += data.length;
    return this;
  }

  /** Room for the caller to fill; it then adds what it used to `length`. */
  space(size: number): Uint8Array {
    if (size > MAX_WRITE) throw new FsError('EINVAL', 'more is asked for than was agreed');
    return new Uint8Array(this.buffer.buffer, this.length, size);
  }

  /** struct fuse_attr */
  attr(attr: Attr, uid = attr.uid, gid = attr.gid): this {
    this.u64(attr.ino)
      .u64(attr.size)
      .u64(Math.ceil(attr.size / 512));
    this.u64(attr.atime).u64(attr.mtime).u64(attr.ctime).u32(attr.atimeNsec).u32(attr.mtimeNsec).u32(attr.ctimeNsec);
    return this.u32(attr.mode).u32(attr.nlink).u32(uid).u32(gid).u32(attr.rdev).u32(PREFERRED_IO_SIZE).u32(0);
  }

  /** struct fuse_entry_out, up to its attributes. */
  entryHead(node: number, seconds: number): this {
    return this.u64(node).u64(0).u64(seconds).u64(seconds).u32(0).u32(0);
  }

  /** struct fuse_dirent */
  dirent(ino: number, cookie: number, mode: number, name: Uint8Array): this {
    this.u64(ino)
      .u64(cookie)
      .u32(name.length)
      .u32(mode >> 12);
    return this.bytes(name).zeros(direntSize(name) - DIRENT_SIZE - name.length);
  }

  /** struct fuse_kstatfs */
  statfs({ bytes, freeBytes, inodes, freeInodes }: Space, nameMax: number): this {
    const free = Math.floor(freeBytes / BLOCK_SIZE);
    this.u64(Math.ceil(bytes / BLOCK_SIZE))
      .u64(free)
      .u64(free)
      .u64(inodes)
      .u64(freeInodes);
    return this.u32(BLOCK_SIZE).u32(nameMax).u32(BLOCK_SIZE).zeros(28);
  }
}

export const direntSize = (name: Uint8Array): number => (DIRENT_SIZE + name.length + 7) & ~7;
