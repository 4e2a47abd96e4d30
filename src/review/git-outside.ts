import { realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { isWithin } from '../vfs/paths.js';
import { readPointer } from './git-watched.js';

/** For a project that is a worktree or a submodule, where its commits go, if that is outside it and not allowed. */
export async function unwritableGitDirectory(project: string, allowed: readonly string[]): Promise<string | undefined> {
  const own = await readPointer(join(project, '.git'), project);
  if (own === undefined) return undefined;
  const real = (path: string): Promise<string | undefined> => realpath(path).catch(() => undefined);
  const common = await real((await readPointer(join(own, 'commondir'), own)) ?? own);
  const writable = await Promise.all([project, ...allowed].map(real));
  // An applied `.git` file can name any place, and only a repository is worth suggesting.
  const isRepository = common && (await real(join(common, 'HEAD'))) && (await real(join(common, 'objects')));
  return isRepository && !writable.some((area) => area && isWithin(common, area)) ? common : undefined;
}
