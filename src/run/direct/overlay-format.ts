// How the kernel's overlay, mounted with `userxattr`, keeps its own notes in the upper directory.
import type { BigIntStats } from 'node:fs';

const OWN = 'user.overlay.';
const ESCAPED = `${OWN}overlay.`;

export const WHITEOUT_MODE = 0o020000;

export const isWhiteout = (stat: BigIntStats): boolean => stat.isCharacterDevice() && stat.rdev === 0n;

/** Such a directory was made anew, and nothing of the project shows in it. */
export const isOpaque = (xattrs: ReadonlyMap<string, Buffer>): boolean => `${xattrs.get(`${OWN}opaque`)}` === 'y';

/** Keeps a file's own xattr from being taken for one of the kernel's notes. */
export const escapeXattr = (name: string): string => (name.startsWith(OWN) ? ESCAPED + name.slice(OWN.length) : name);

/** The xattrs as the command saw them. */
export function withoutNotes(xattrs: ReadonlyMap<string, Buffer>): Map<string, Buffer> {
  const shown = new Map<string, Buffer>();
  for (const [name, value] of xattrs) {
    if (name.startsWith(ESCAPED)) shown.set(OWN + name.slice(ESCAPED.length), value);
    else if (!name.startsWith(OWN)) shown.set(name, value);
  }
  return shown;
}
