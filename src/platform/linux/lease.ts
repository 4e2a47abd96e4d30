import { readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { lastErrno, libcFunction } from './libc.js';

const F_SETSIG = 10;
const F_SETLEASE = 1024;
const F_RDLCK = 0;
const F_UNLCK = 2;

const fcntl = libcFunction('int fcntl(int fd, int command, ...)');

/** Whether any process has this file open for writing; nothing if the system won't say. */
export function hasWriters(fd: number): boolean | undefined {
  if (process.platform !== 'linux') return undefined;
  // A writer that arrives during the lease raises a signal, and the default one would end this process.
  fcntl(fd, F_SETSIG, 'int', constants.signals.SIGURG);
  if (fcntl(fd, F_SETLEASE, 'int', F_RDLCK) !== 0) return lastErrno() === constants.errno.EAGAIN ? true : undefined;
  fcntl(fd, F_SETLEASE, 'int', F_UNLCK);
  return false;
}

/** The files on which some process holds a lock, as a database does. Each is `DEVICE:INODE`, as stat(2) numbers them. */
export function lockedInodes(): Set<string> {
  const table = process.platform === 'linux' ? readFileSync('/proc/locks', 'utf8') : '';
  const locks = table.matchAll(/^\d+: (?:POSIX|OFDLCK|FLOCK) .* (\w+):(\w+):(\d+) /gm);
  return new Set(
    Array.from(locks, ([, majorHex, minorHex, ino]) => {
      const [major, minor] = [BigInt(`0x${majorHex}`), BigInt(`0x${minorHex}`)];
      return `${(minor & 0xffn) | (major << 8n) | ((minor & ~0xffn) << 12n)}:${ino}`;
    }),
  );
}
