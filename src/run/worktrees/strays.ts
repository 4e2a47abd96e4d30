// The git worktrees that commands have made outside the project, where no diff or apply sees their files.
import { dirname, join, relative, resolve } from 'node:path';
import { isWithin, OUTSIDE_GIT } from '../../base/paths.js';
import { PathOps } from '../../fs/paths/path-ops.js';
import { readBeneath } from '../../platform/beneath.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import type { Home } from '../home/home.js';
import type { Reach } from '../sandbox/spec.js';
import type { Worktree } from '../target.js';
import { POINTER_BYTES, TMP, tmpIn } from './lasting-tmp.js';

const MAX_NAMED = 20;

/** Those that the workspace's repository lists. */
export function listWorktrees(local: LocalWorkspace): Promise<Worktree[]> {
  const { host } = local.withProject().layers;
  return local.reader().transact('read', async (vfs, caller) => {
    const ops = new PathOps(vfs, caller);
    const found: Worktree[] = [];
    for (const list of ['/.git/worktrees', `${OUTSIDE_GIT}/worktrees`]) {
      for (const name of await ops.readdir(list).catch(() => [])) {
        const file = `${list}/${name}/gitdir`;
        const text = await ops.readFile(file, (size) => Buffer.alloc(Math.min(size, POINTER_BYTES))).catch(() => '');
        const dotGit = String(text).trimEnd();
        if (dotGit === '') continue;
        found.push({ path: dirname(resolve(dirname(host.locate(file)), dotGit)), isInProject: !!host.stat(file) });
      }
    }
    return found;
  });
}

/** A sentence for each, once the run is over. */
export function describeStrays(worktrees: readonly Worktree[], home: Home, { root, allowed }: Reach): string[] {
  const isKept = (path: string): boolean =>
    [home.locate(path), isWithin(path, TMP) && { root: tmpIn(home.directory.path), path: relative(TMP, path) }].some(
      (place) => place && readBeneath(place.root, join(place.path, '.git'), POINTER_BYTES),
    );
  const lines = worktrees.flatMap(({ path, isInProject }) => {
    if (isWithin(path, root)) return [];
    const subject = `The git worktree ${path}`;
    if (isKept(path))
      return `${subject} is kept for this workspace's next run, but diff and apply see only what is committed in it.`;
    if (isInProject) return [];
    return allowed.some((directory) => isWithin(path, directory))
      ? `${subject} is on the host, and diff and apply see only what is committed in it.`
      : `${subject} ended with its sandbox, and only its commits are left. Take it off git's list in a run: git worktree prune`;
  });
  const more = lines.splice(MAX_NAMED).length;
  return more > 0 ? [...lines, `There are ${more} more such worktrees.`] : lines;
}
