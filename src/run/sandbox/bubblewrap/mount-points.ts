import { closeSync, lstatSync, openSync, readlinkSync, renameSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { relative } from 'node:path';
import { isWithin } from '../../../base/paths.js';
import { atEntry, makeDirectory } from '../../../platform/beneath.js';
import type { Mount } from '../spec.js';

/**
 * Makes the mount points and links that lie in a command's own directories, and returns the mounts that are left to
 * make. An earlier command may have put a link in the way, which bubblewrap before 0.12 would follow onto the host.
 */
export function withMountPoints(mounts: readonly Mount[]): Mount[] {
  return mounts.filter((mount, index) => {
    const above = mounts.slice(0, index).findLast(({ at }) => isWithin(mount.at, at));
    if (above?.kind !== 'own') return true;
    atEntry(above.source, relative(above.at, mount.at), true, (entry) => prepare(entry, mount));
    return mount.kind !== 'link';
  });
}

function prepare(entry: string, mount: Mount): void {
  const stat = lstatSync(entry, { throwIfNoEntry: false });
  if (mount.kind === 'link') {
    if (stat?.isSymbolicLink() && readlinkSync(entry) === mount.target) return;
    // A directory may hold what a command has installed.
    if (stat?.isDirectory()) renameSync(entry, `${entry}.own-${Date.now()}`);
    else rmSync(entry, { force: true });
    symlinkSync(mount.target, entry);
  } else if (!isFile(mount)) makeDirectory(entry);
  else if (!stat || stat.isSymbolicLink()) {
    rmSync(entry, { force: true });
    closeSync(openSync(entry, 'wx', 0o600));
  }
}

/** A source that differs from its place may be a mount that this thread serves, and is then a directory. */
function isFile(mount: Mount): boolean {
  if (!('source' in mount)) return mount.kind === 'unreadable';
  return (mount.kind === 'own' || mount.source === mount.at) && !statSync(mount.source).isDirectory();
}
