// A workspace sees no ACLs, and a file that has one shows the ACL's mask as its group's rights. So when such a file is
// copied or moved and arrives without its ACL, or in another group, the same mode would let more people in.

import { childPath, parentPath } from '../../base/paths.js';
import { isFile, PERMISSIONS } from '../../fs/mode.js';
import type { Project } from '../../fs/overlay/project.js';
import { FIRST_PROJECT_INO } from '../../fs/store/tables.js';
import { hasAcl, readAttributes, withoutGroupRights } from './host-attributes.js';
import type { Plan } from './plan.js';

/** Narrows the new files of a plan whose group has rights that neither the umask nor a chmod is known to have given. */
export function guardGroupRights(plan: Plan, host: Project): void {
  const umask = process.umask();
  const modesWithAcl = (paths: readonly string[]): number[] =>
    paths.flatMap((path) => (hasAcl(readAttributes(host, path)) ? (host.stat(path)?.mode ?? 0) & PERMISSIONS : []));
  let ofRemoved: number[] | undefined;
  const byDirectory = new Map<string, number[]>();
  for (const [slot, placement] of plan.placements.entries()) {
    const { path, stored, mode, replaces } = placement;
    const isUsual = mode === withoutGroupRights(mode) || [0o666, 0o777].some((asked) => mode === (asked & ~umask));
    if (isUsual || !stored || !isFile(stored) || replaces || plan.inherited.has(path)) continue;
    const directory = parentPath(path);
    ofRemoved ??= modesWithAcl([...plan.removals.keys()]);
    if (!byDirectory.has(directory))
      byDirectory.set(directory, modesWithAcl(host.list(directory).map((name) => childPath(directory, name))));
    const wasHosts = stored.ino >= FIRST_PROJECT_INO;
    if (wasHosts || ofRemoved.includes(mode) || byDirectory.get(directory)?.includes(mode))
      plan.placements[slot] = { ...placement, mode: withoutGroupRights(mode) };
    else if (stored.gid !== process.getegid?.())
      plan.inherited.set(path, { uid: stored.uid, gid: stored.gid, xattrs: {} });
  }
}
