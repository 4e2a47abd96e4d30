// The file calls that Node lacks. None of them follows a link.
import { constants } from 'node:os';
import { getSystemErrorName } from 'node:util';
import type { FileTimes } from '../../base/clock.js';
import { decodeName, encodeName } from '../../base/names.js';
import { lastErrno, libcFunction } from './libc.js';

export type HostPath = string | Buffer;

const mknod = libcFunction('int mknod(const uint8_t *path, uint32_t mode, uint64_t device)');
const utimensat = libcFunction('int utimensat(int directory, const uint8_t *path, const int64_t *times, int flags)');
const llistxattr = libcFunction('long llistxattr(const uint8_t *path, uint8_t *names, size_t size)');
const lgetxattr = libcFunction('long lgetxattr(const uint8_t *path, const uint8_t *name, uint8_t *value, size_t size)');
const lsetxattr = libcFunction(
  'int lsetxattr(const uint8_t *path, const uint8_t *name, const uint8_t *value, size_t size, int flags)',
);
const lremovexattr = libcFunction('int lremovexattr(const uint8_t *path, const uint8_t *name)');
const statx = libcFunction('int statx(int directory, const uint8_t *path, int flags, uint32_t mask, uint8_t *into)');
const lseek = libcFunction('int64_t lseek(int fd, int64_t offset, int whence)');

const AT_FDCWD = -100;
const AT_SYMLINK_NOFOLLOW = 0x100;
const STATX_MNT_ID = 0x1000;
const STATX_MNT_ID_UNIQUE = 0x4000;
const STATX_MNT_ID_AT = 144;
const SEEK_DATA = 3;
const NUL = Buffer.alloc(1);
/** As long as Linux lets a value, or a list of names, be. */
const xattrBuffer = Buffer.allocUnsafeSlow(65_536);

const terminated = (text: HostPath): Buffer => Buffer.concat([typeof text === 'string' ? encodeName(text) : text, NUL]);

function checked(result: number, call: string): number {
  if (result >= 0) return Number(result);
  const code = getSystemErrorName(-lastErrno());
  throw Object.assign(new Error(`${code}: ${call} failed`), { code });
}

/** A device gets the number 0, which is how an overlay spells a deleted name. */
export function makeNode(path: HostPath, mode: number): void {
  checked(mknod(terminated(path), mode, 0), 'mknod');
}

/** Node's own call loses the nanoseconds. */
export function setTimes(path: HostPath, { atime, atimeNsec, mtime, mtimeNsec }: FileTimes): void {
  const times = BigInt64Array.from([atime, atimeNsec, mtime, mtimeNsec], BigInt);
  checked(utimensat(AT_FDCWD, terminated(path), times, AT_SYMLINK_NOFOLLOW), 'utimensat');
}

export function readXattrs(path: HostPath, isWanted: (name: string) => boolean): Map<string, Buffer> {
  const file = terminated(path);
  const found = new Map<string, Buffer>();
  const length = llistxattr(file, xattrBuffer, xattrBuffer.length);
  if (length === 0 || (length < 0 && lastErrno() === constants.errno.ENOTSUP)) return found;
  const names = decodeName(xattrBuffer.subarray(0, checked(length, 'listxattr') - 1)).split('\0');
  for (const name of names.filter(isWanted)) {
    const size = checked(lgetxattr(file, terminated(name), xattrBuffer, xattrBuffer.length), 'getxattr');
    found.set(name, Buffer.from(xattrBuffer.subarray(0, size)));
  }
  return found;
}

export function writeXattr(path: HostPath, name: string, value: Uint8Array): void {
  checked(lsetxattr(terminated(path), terminated(name), value, value.length, 0), 'setxattr');
}

export function removeXattr(path: HostPath, name: string): void {
  checked(lremovexattr(terminated(path), terminated(name)), 'removexattr');
}

/** The number of the mount that a path is on. From Linux 6.8 on, no later mount gets the same before a reboot. */
export function mountId(path: HostPath): bigint {
  const found = Buffer.alloc(256);
  checked(statx(AT_FDCWD, terminated(path), AT_SYMLINK_NOFOLLOW, STATX_MNT_ID | STATX_MNT_ID_UNIQUE, found), 'statx');
  return found.readBigUInt64LE(STATX_MNT_ID_AT);
}

/** Where the hole at `offset` ends, or nothing if it lasts to the end of the file. */
export function nextData(fd: number, offset: number): number | undefined {
  const found = lseek(fd, offset, SEEK_DATA);
  return found < 0 && lastErrno() === constants.errno.ENXIO ? undefined : checked(found, 'lseek');
}
