// The numbers of NFS version 3 and its MOUNT protocol, under RFC 1813's names.
import { S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG, S_IFSOCK } from '../../fs/mode.js';

export const NFS_PROGRAM = 100_003;
export const MOUNT_PROGRAM = 100_005;
export const VERSION = 3;

export const NFS3_FHSIZE = 64;
export const MNTPATHLEN = 1024;
/** The most that one READ, WRITE or READDIR carries. */
export const MAX_TRANSFER = 2 ** 20;

export const Nfs = {
  NULL: 0,
  GETATTR: 1,
  SETATTR: 2,
  LOOKUP: 3,
  ACCESS: 4,
  READLINK: 5,
  READ: 6,
  WRITE: 7,
  CREATE: 8,
  MKDIR: 9,
  SYMLINK: 10,
  MKNOD: 11,
  REMOVE: 12,
  RMDIR: 13,
  RENAME: 14,
  LINK: 15,
  READDIR: 16,
  READDIRPLUS: 17,
  FSSTAT: 18,
  FSINFO: 19,
  PATHCONF: 20,
  COMMIT: 21,
} as const;

export const Mount = { NULL: 0, MNT: 1, DUMP: 2, UMNT: 3, UMNTALL: 4, EXPORT: 5 } as const;

/** A status that matches an errno has that errno's name. MOUNT uses the same numbers. */
export const Status = {
  OK: 0,
  EPERM: 1,
  ENOENT: 2,
  EIO: 5,
  EACCES: 13,
  EEXIST: 17,
  ENOTDIR: 20,
  EISDIR: 21,
  EINVAL: 22,
  EFBIG: 27,
  ENOSPC: 28,
  EROFS: 30,
  EMLINK: 31,
  ENAMETOOLONG: 63,
  ENOTEMPTY: 66,
  EDQUOT: 69,
  ESTALE: 70,
  BADHANDLE: 10_001,
  NOT_SYNC: 10_002,
  ENOTSUP: 10_004,
  TOOSMALL: 10_005,
  BADTYPE: 10_007,
  JUKEBOX: 10_008,
} as const;

/** A failure that only NFS has a name for. */
export class NfsError extends Error {
  constructor(readonly code: 'BADHANDLE' | 'NOT_SYNC' | 'TOOSMALL' | 'BADTYPE' | 'JUKEBOX') {
    super(`NFS3ERR_${code}`);
  }
}

/** The mode's type bits, by ftype3. */
export const FILE_TYPES: readonly number[] = [0, S_IFREG, S_IFDIR, S_IFBLK, S_IFCHR, S_IFLNK, S_IFSOCK, S_IFIFO];

export const Access3 = { READ: 1, LOOKUP: 2, MODIFY: 4, EXTEND: 8, DELETE: 16, EXECUTE: 32 } as const;
export const [UNSTABLE, FILE_SYNC] = [0, 2];
export const [UNCHECKED, EXCLUSIVE] = [0, 2];
export const [SET_TO_SERVER_TIME, SET_TO_CLIENT_TIME] = [1, 2];
export const Fsf3 = { LINK: 1, SYMLINK: 2, HOMOGENEOUS: 8, CANSETTIME: 16 } as const;
