// Mode bits, checked against the caller's credentials. On FUSE the kernel does this; an NFS server must itself.
import { now } from '../../base/clock.js';
import { FsError } from '../../base/errors.js';
import { isDirectory, S_ISGID, withoutSetId } from '../../fs/mode.js';
import type { Attr, AttrChange } from '../../fs/vfs.js';
import type { Wanted } from './arguments.js';
import type { Credentials } from './rpc.js';

export const [R_OK, W_OK, X_OK] = [4, 2, 1];
const S_ISVTX = 0o1000;
const ANY_EXECUTE = 0o111;

export const isRoot = (who: Credentials): boolean => who.uid === 0;
const owns = (who: Credentials, attr: Attr): boolean => isRoot(who) || who.uid === attr.uid;
const isMember = (who: Credentials, gid: number): boolean => who.gid === gid || who.groups.includes(gid);

export function may(who: Credentials, attr: Attr, bits: number): boolean {
  if (isRoot(who)) return !(bits & X_OK) || isDirectory(attr) || (attr.mode & ANY_EXECUTE) !== 0;
  const shift = who.uid === attr.uid ? 6 : isMember(who, attr.gid) ? 3 : 0;
  return ((attr.mode >> shift) & bits) === bits;
}

export function requireMode(who: Credentials, attr: Attr, bits: number): void {
  if (!may(who, attr, bits)) throw new FsError('EACCES');
}

/**
 * The mode may have changed since the client opened the file, or never have allowed it, as with git's objects. So the
 * owner is always let through (RFC 1813, section 4.4). Running a program reads it.
 */
export function requireData(who: Credentials, attr: Attr, bit: number): void {
  if (!owns(who, attr) && !(bit === R_OK && may(who, attr, X_OK))) requireMode(who, attr, bit);
}

export function requireRemovable(who: Credentials, directory: Attr, victim: Attr): void {
  if (directory.mode & S_ISVTX && !owns(who, directory) && !owns(who, victim)) throw new FsError('EPERM');
}

/** What the caller may change of a file, with the set-id bits that go along. Empty if nothing would differ. */
export function permittedChange(who: Credentials, attr: Attr, wanted: Wanted): AttrChange {
  const { mode, uid = attr.uid, gid = attr.gid, size } = wanted;
  const change: AttrChange = {};
  const needsOwner = mode !== undefined || [wanted.atime, wanted.mtime].some((time) => typeof time === 'object');
  const givesAway = uid !== attr.uid || (gid !== attr.gid && !(owns(who, attr) && isMember(who, gid)));
  if ((needsOwner && !owns(who, attr)) || (givesAway && !isRoot(who))) throw new FsError('EPERM');
  if (size !== undefined || wanted.atime || wanted.mtime) requireData(who, attr, W_OK);
  if (uid !== attr.uid) change.uid = uid;
  if (gid !== attr.gid) change.gid = gid;
  if (size !== undefined) change.size = size;
  for (const field of ['atime', 'mtime'] as const) {
    const time = wanted[field];
    if (time) change[field] = time === 'now' ? now() : time;
  }
  const dropsSetId = uid !== attr.uid || gid !== attr.gid || (size !== undefined && !isRoot(who));
  if (mode !== undefined) change.mode = isRoot(who) || isMember(who, gid) ? mode : mode & ~S_ISGID;
  else if (dropsSetId && !isDirectory(attr) && withoutSetId(attr) !== attr.mode) change.mode = withoutSetId(attr);
  return change;
}
