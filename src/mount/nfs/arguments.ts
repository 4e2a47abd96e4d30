// Decodes the arguments of each procedure. Broken XDR is `Malformed`; a value that can't be is an errno.
import { type Errno, FsError } from '../../base/errors.js';
import { decodeName, isPossibleName, PATH_MAX } from '../../base/names.js';
import { S_IFBLK, S_IFCHR, S_IFIFO, S_IFSOCK } from '../../fs/mode.js';
import type { Name, Timestamp } from '../../fs/vfs.js';
import * as nfs from './protocol.js';
import type { XdrReader } from './xdr.js';

const NSEC_PER_SECOND = 1e9;
const DOTS = ['.', '..'];

export interface Place {
  readonly directory: Buffer;
  readonly name: Name;
}

/** sattr3. */
export interface Wanted {
  readonly mode?: number | undefined;
  readonly uid?: number | undefined;
  readonly gid?: number | undefined;
  readonly size?: number | undefined;
  readonly atime?: Timestamp | 'now' | undefined;
  readonly mtime?: Timestamp | 'now' | undefined;
}

export interface Creation {
  readonly place: Place;
  readonly wanted: Wanted;
}

export interface Listing {
  readonly directory: Buffer;
  readonly cookie: number;
  /** Bounds the names alone. */
  readonly nameBytes: number;
  readonly replyBytes: number;
}

export const nothing = (): undefined => undefined;
export const handle = (xdr: XdrReader): Buffer => xdr.opaque(nfs.NFS3_FHSIZE);
export const mountPath = (xdr: XdrReader): string => decodeName(xdr.opaque(nfs.MNTPATHLEN));

function text(xdr: XdrReader): string {
  const bytes = xdr.opaque();
  if (bytes.length > PATH_MAX) throw new FsError('ENAMETOOLONG');
  return decodeName(bytes);
}

export function place(xdr: XdrReader): Place {
  const [directory, name] = [handle(xdr), text(xdr)];
  // RFC 1813, section 3.2.
  if (!isPossibleName(name) && !DOTS.includes(name)) throw new FsError('EACCES');
  return { directory, name };
}

/** Only LOOKUP can name `.` and `..`. */
export function entry(xdr: XdrReader, forDots: Errno = 'EINVAL'): Place {
  const found = place(xdr);
  if (DOTS.includes(found.name)) throw new FsError(forDots);
  return found;
}

const newEntry = (xdr: XdrReader): Place => entry(xdr, 'EEXIST');

function time(xdr: XdrReader): Timestamp {
  const [sec, nsec] = [xdr.u32(), xdr.u32()];
  if (nsec >= NSEC_PER_SECOND) throw new FsError('EINVAL');
  return { sec, nsec };
}

function newTime(xdr: XdrReader): Timestamp | 'now' | undefined {
  const how = xdr.choice(nfs.SET_TO_CLIENT_TIME);
  if (how === nfs.SET_TO_CLIENT_TIME) return time(xdr);
  return how === nfs.SET_TO_SERVER_TIME ? 'now' : undefined;
}

function wanted(xdr: XdrReader): Wanted {
  const word = (): number | undefined => xdr.optional(() => xdr.u32());
  const [mode, uid, gid, size] = [word(), word(), word(), xdr.optional(() => xdr.u64())];
  return { mode, uid, gid, size, atime: newTime(xdr), mtime: newTime(xdr) };
}

export const setattr = (xdr: XdrReader): { file: Buffer; wanted: Wanted; ifChangedAt: Timestamp | undefined } => ({
  file: handle(xdr),
  wanted: wanted(xdr),
  ifChangedAt: xdr.optional(() => time(xdr)),
});

export const access = (xdr: XdrReader): { file: Buffer; asked: number } => ({ file: handle(xdr), asked: xdr.u32() });

/** Of READ and COMMIT. */
export const range = (xdr: XdrReader): { file: Buffer; offset: number; count: number } => ({
  file: handle(xdr),
  offset: xdr.u64(),
  count: Math.min(xdr.u32(), nfs.MAX_TRANSFER),
});

export function write(xdr: XdrReader): { file: Buffer; offset: number; isStable: boolean; data: Buffer } {
  const [file, offset, count, how, data] = [handle(xdr), xdr.u64(), xdr.u32(), xdr.choice(nfs.FILE_SYNC), xdr.opaque()];
  if (count > data.length) throw new FsError('EINVAL');
  return { file, offset, isStable: how !== nfs.UNSTABLE, data: data.subarray(0, count) };
}

/** An exclusive create's verifier is kept as the file's times, until the client sets the real ones. */
export function create(xdr: XdrReader): Creation & { how: number } {
  const [where, how] = [newEntry(xdr), xdr.choice(nfs.EXCLUSIVE)];
  if (how !== nfs.EXCLUSIVE) return { place: where, how, wanted: wanted(xdr) };
  return { place: where, how, wanted: { atime: { sec: xdr.u32(), nsec: 0 }, mtime: { sec: xdr.u32(), nsec: 0 } } };
}

export const mkdir = (xdr: XdrReader): Creation => ({ place: newEntry(xdr), wanted: wanted(xdr) });

export const symlink = (xdr: XdrReader): Creation & { target: string } => ({ ...mkdir(xdr), target: text(xdr) });

export function mknod(xdr: XdrReader): Creation & { type: number; major: number; minor: number } {
  const [where, type = 0] = [newEntry(xdr), nfs.FILE_TYPES[xdr.u32()]];
  const isDevice = type === S_IFBLK || type === S_IFCHR;
  if (!isDevice && type !== S_IFSOCK && type !== S_IFIFO) throw new nfs.NfsError('BADTYPE');
  return { place: where, type, wanted: wanted(xdr), major: isDevice ? xdr.u32() : 0, minor: isDevice ? xdr.u32() : 0 };
}

export const rename = (xdr: XdrReader): { from: Place; to: Place } => ({ from: entry(xdr), to: entry(xdr) });

export const link = (xdr: XdrReader): { file: Buffer; to: Place } => ({ file: handle(xdr), to: newEntry(xdr) });

/** A cookie never goes out of date, so its verifier is passed over. */
export function readdir(xdr: XdrReader): Listing {
  const [directory, cookie, _verifier, count] = [handle(xdr), xdr.u64(), xdr.u64(), xdr.u32()];
  return { directory, cookie, nameBytes: count, replyBytes: Math.min(count, nfs.MAX_TRANSFER) };
}

export const readdirplus = (xdr: XdrReader): Listing => ({
  ...readdir(xdr),
  replyBytes: Math.min(xdr.u32(), nfs.MAX_TRANSFER),
});
