import { OUTSIDE_GIT } from '../../base/paths.js';
import { Filesystem } from '../../fs/paths/filesystem.js';
import type { LocalWorkspace } from '../../workspace/local.js';

/**
 * Removes the empty files and directories that an agent's own sandbox made as mount points, which would otherwise be
 * changes to review and to trust. `start` is where the agent ran, from the workspace's root.
 */
export async function removePlaceholders(
  local: LocalWorkspace,
  names: readonly string[],
  start: string,
): Promise<void> {
  const fs = new Filesystem(local.actor());
  const paths = names.flatMap((name) => [`/${name}`, `${start}/${name}`, name.replace(/^\.git/, OUTSIDE_GIT)]);
  // Longest first, so that a directory has been emptied when its turn comes.
  for (const path of [...new Set(paths)].filter((one) => one.startsWith('/')).sort((a, b) => b.length - a.length)) {
    if (local.layers?.project.stat(path) || !(await local.read(() => local.store.entryAt(path)))) continue;
    const stat = await fs.lstat(path);
    if (stat.isFile() && stat.size === 0) await fs.unlink(path);
    else if (stat.isDirectory() && (await fs.readdir(path)).length === 0) await fs.rmdir(path);
  }
}
