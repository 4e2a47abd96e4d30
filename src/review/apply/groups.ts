// A workspace sees no ACLs, and a file that has one shows the ACL's mask as its group's rights. So when such a file is
// copied or moved and arrives without its ACL, or in another group, the same mode would let more people in.

import { errorCode } from '../../base/errors.js';
import { childPath } from '../../base/paths.js';
import { isDirectory, isFile, PERMISSIONS } from '../../fs/mode.js';
import type { Project } from '../../fs/overlay/project.js';
import { FIRST_PROJECT_INO } from '../../fs/store/tables.js';
import { mountTable } from '../../platform/mounts.js';
import { hasAcl, readAttributes, withoutGroupRights } from './host-attributes.js';
import type { Plan } from './plan.js';

/** Narrows the new files of a plan whose group has rights that neither the umask nor a chmod is known to have given. */
export function guardGroupRights(plan: Plan, host: Project): void {
  const umask = process.umask();
  const isUsual = (mode: number): boolean =>
    mode === withoutGroupRights(mode) || [0o666, 0o777].some((asked) => mode === (asked & ~umask));
  let withAcl: Set<number> | undefined;
  for (const [slot, placement] of plan.placements.entries()) {
    const { path, stored, mode, replaces } = placement;
    if (isUsual(mode) || !stored || !isFile(stored) || replaces || plan.inherited.has(path)) continue;
    withAcl ??= modesWithAcl(host, isUsual);
    if (stored.ino >= FIRST_PROJECT_INO || withAcl.has(mode))
      plan.placements[slot] = { ...placement, mode: withoutGroupRights(mode) };
    else if (stored.gid !== process.getegid?.())
      plan.inherited.set(path, { uid: stored.uid, gid: stored.gid, xattrs: {} });
  }
}

/** A copy doesn't say where it came from, so the whole project counts. Few plans have a file that needs this walk. */
function modesWithAcl(host: Project, isUsual: (mode: number) => boolean): Set<number> {
  const mounts = new Set(mountTable().map(({ dir }) => dir));
  const modes = new Set<number>();
  const directories = ['/'];
  for (const directory of directories) {
    try {
      for (const path of host.list(directory).map((name) => childPath(directory, name))) {
        const stat = mounts.has(host.locate(path)) ? undefined : host.stat(path);
        const mode = (stat?.mode ?? 0) & PERMISSIONS;
        if (isDirectory(stat)) directories.push(path);
        else if (!isUsual(mode) && !modes.has(mode) && hasAcl(readAttributes(host, path))) modes.add(mode);
      }
    } catch (error) {
      // The agent could copy nothing from there either.
      if (errorCode(error) !== 'EACCES') throw error;
    }
  }
  return modes;
}
