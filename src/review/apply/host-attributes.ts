// Who may do what with a host's file, beyond its mode: owner, group, ACLs and extended attributes.
import { lchownSync, lstatSync } from 'node:fs';
import { errorCode } from '../../base/errors.js';
import { isDirectory, S_ISGID } from '../../fs/mode.js';
import type { Project } from '../../fs/overlay/project.js';
import { hostPath } from '../../platform/host-path.js';
import { type HostPath, readXattrs, removeXattr, writeXattr } from '../../platform/linux/file-calls.js';
import { IS_LINUX } from '../../platform/platform.js';

const ACCESS_ACL = 'system.posix_acl_access';
const DEFAULT_ACL = 'system.posix_acl_default';
/** These vouch for contents, and the kernel drops or renews them at a write. */
const BOUND_TO_CONTENTS = /^security\.(capability|ima|evm)$/;
/** The tags of an ACL's entries, from <linux/posix_acl.h>. */
const [OWNER, GROUP, MASK, OTHER] = [0x01, 0x04, 0x10, 0x20];
const IS_ROOT = process.geteuid?.() === 0;

export interface HostAttributes {
  readonly uid: number;
  readonly gid: number;
  /** Each value in base 64. */
  readonly xattrs: Readonly<Record<string, string>>;
}

export function readAttributes(project: Project, path: string): HostAttributes | undefined {
  const stat = project.stat(path);
  if (!stat) return undefined;
  const read = (isWanted: (name: string) => boolean): Map<string, Buffer> =>
    IS_LINUX ? readXattrs(hostPath(project.locate(path)), isWanted) : new Map();
  let found: Map<string, Buffer>;
  try {
    found = read((name) => !BOUND_TO_CONTENTS.test(name));
  } catch (error) {
    // The others take the right to read the file.
    if (errorCode(error) !== 'EACCES') throw error;
    found = read((name) => name.startsWith('system.'));
  }
  const xattrs = Object.fromEntries([...found].map(([name, value]) => [name, value.toString('base64')]));
  return { uid: Number(stat.raw.uid), gid: Number(stat.raw.gid), xattrs };
}

export const hasAcl = (attributes: HostAttributes | undefined): boolean => attributes?.xattrs[ACCESS_ACL] !== undefined;

/** Leaves the group no more than everybody has. */
export const withoutGroupRights = (mode: number): number => mode & ~(0o070 & ~(mode << 3));

/** Whether this process can give a file of its own to that owner and group. */
export function canGiveAway({ uid, gid }: Pick<HostAttributes, 'uid' | 'gid'>): boolean {
  return (
    IS_ROOT || (uid === process.geteuid?.() && (gid === process.getegid?.() || !!process.getgroups?.().includes(gid)))
  );
}

/** Gives a new entry these attributes, as far as this process may. Its mode is to be set afterwards. */
export function giveAttributes(file: HostPath, { uid, gid, xattrs }: HostAttributes): void {
  const stats = lstatSync(file);
  if ((stats.uid !== uid || stats.gid !== gid) && !tryChown(file, uid, gid)) tryChown(file, -1, gid);
  if (IS_LINUX && !stats.isSymbolicLink()) {
    // The directory that it was made in may have passed its own on.
    for (const name of readXattrs(file, (each) => each.startsWith('system.posix_acl')).keys())
      if (!(name in xattrs)) removeXattr(file, name);
    // The ACL comes last, since it can take away the right to set the others.
    for (const name of Object.keys(xattrs).sort((a, b) => Number(a === ACCESS_ACL) - Number(b === ACCESS_ACL))) {
      try {
        writeXattr(file, name, Buffer.from(xattrs[name] as string, 'base64'));
      } catch (error) {
        // The system chooses a label by itself where we may not.
        if (!name.startsWith('security.')) throw error;
      }
    }
  }
}

function tryChown(file: HostPath, uid: number, gid: number): boolean {
  try {
    lchownSync(file, uid, gid);
    return true;
  } catch (error) {
    if (errorCode(error) !== 'EPERM' && errorCode(error) !== 'EINVAL') throw error;
    return false;
  }
}

/** What the kernel would give an entry that is made in this directory. What root makes in somebody's project is theirs. */
export function inheritFrom(
  directory: HostAttributes & { readonly mode: number },
  node: { readonly mode: number },
): HostAttributes & { readonly mode: number } {
  const isSetgid = (directory.mode & S_ISGID) !== 0;
  const uid = IS_ROOT ? directory.uid : (process.geteuid?.() ?? 0);
  const gid = IS_ROOT || isSetgid || !IS_LINUX ? directory.gid : (process.getegid?.() ?? 0);
  const mode = node.mode | (isSetgid && isDirectory(node) ? S_ISGID : 0);
  const acl = directory.xattrs[DEFAULT_ACL];
  if (acl === undefined) return { uid, gid, mode, xattrs: {} };
  // A default ACL stands in for the umask, which the workspace has applied already.
  const usual = [0o666, 0o777].find((asked) => (mode & 0o777) === (asked & ~process.umask()));
  const allowed = (usual ?? mode) & permissionsOf(Buffer.from(acl, 'base64'));
  const xattrs = { [ACCESS_ACL]: acl, ...(isDirectory(node) && { [DEFAULT_ACL]: acl }) };
  return { uid, gid, mode: (mode & ~0o777) | allowed, xattrs };
}

/** After a version of four bytes, each entry is a tag, permissions and an id, of two, two and four. */
function permissionsOf(acl: Buffer): number {
  const entries = new Map<number, number>();
  for (let at = 4; at + 8 <= acl.length; at += 8) entries.set(acl.readUInt16LE(at), acl.readUInt16LE(at + 2));
  const bits = (tag: number): number | undefined => entries.get(tag);
  return ((bits(OWNER) ?? 0) << 6) | ((bits(MASK) ?? bits(GROUP) ?? 0) << 3) | (bits(OTHER) ?? 0);
}
