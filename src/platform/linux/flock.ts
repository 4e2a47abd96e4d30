import { constants } from 'node:os';
import { lastErrno, libcFunction } from './libc.js';

const flock = libcFunction('int flock(int fd, int operation)');
const LOCK_NB = 4;
const OPERATIONS = { shared: 1, exclusive: 2, none: 8 } as const;

/**
 * Sets the flock(2) lock of `fd`, or answers false when another descriptor's lock is in the way. The kernel drops the
 * lock when its holder dies, and Node opens everything close-on-exec, so no child keeps it.
 */
export function tryLock(fd: number, lock: keyof typeof OPERATIONS): boolean {
  if (flock(fd, OPERATIONS[lock] | LOCK_NB) === 0) return true;
  const errno = lastErrno();
  if (errno === constants.errno.EWOULDBLOCK) return false;
  throw new Error(`flock failed with errno ${errno}`);
}
