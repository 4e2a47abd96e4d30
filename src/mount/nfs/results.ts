// Encodes the structures that many replies share.
import { PERMISSIONS, typeOf } from '../../fs/mode.js';
import type { Attr } from '../../fs/vfs.js';
import { FILE_TYPES } from './protocol.js';
import type { XdrWriter } from './xdr.js';

/** The size of a fattr3. */
export const ATTR_SIZE = 84;
const FSID = 1;
const MAX_U32 = 2 ** 32 - 1;

/** A file as a client comes to know it. */
export interface Found {
  readonly handle: Buffer;
  readonly attr: Attr;
}

/** Weak cache consistency: both are taken in the change's own transaction. */
export interface Changed {
  readonly before: Attr;
  readonly after: Attr;
}

/** Device numbers are stored as Linux packs them into 32 bits. */
export const packDevice = (major: number, minor: number): number =>
  ((minor & 0xff) | ((major & 0xfff) << 8) | ((minor & ~0xff) << 12)) >>> 0;

/** NFSv3 has no time before 1970 or after 2106, and another program may have stored any number. */
export const clamped = (value: number): number => Math.min(Math.max(value, 0), MAX_U32);

function putTimes(xdr: XdrWriter, attr: Attr): void {
  xdr.u32(clamped(attr.mtime)).u32(attr.mtimeNsec).u32(clamped(attr.ctime)).u32(attr.ctimeNsec);
}

export function putAttr(xdr: XdrWriter, attr: Attr): void {
  const { rdev, size } = attr;
  xdr.u32(Math.max(1, FILE_TYPES.indexOf(typeOf(attr)))).u32(attr.mode & PERMISSIONS);
  xdr.u32(attr.nlink).u32(clamped(attr.uid)).u32(clamped(attr.gid)).u64(size).u64(size);
  xdr.u32((rdev >>> 8) & 0xfff).u32((rdev & 0xff) | ((rdev >>> 12) & 0xfff00));
  xdr.u64(FSID).u64(attr.ino).u32(clamped(attr.atime)).u32(attr.atimeNsec);
  putTimes(xdr, attr);
}

/** post_op_attr. */
export function putOptionalAttr(xdr: XdrWriter, attr: Attr): void {
  putAttr(xdr.bool(true), attr);
}

/** wcc_data. */
export function putChanged(xdr: XdrWriter, { before, after }: Changed): void {
  putTimes(xdr.bool(true).u64(before.size), before);
  putOptionalAttr(xdr, after);
}

/** The results of CREATE, MKDIR, SYMLINK and MKNOD. */
export function putMade(xdr: XdrWriter, { handle, attr }: Found, directory: Changed): void {
  putOptionalAttr(xdr.bool(true).opaque(handle), attr);
  putChanged(xdr, directory);
}
