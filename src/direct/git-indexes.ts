// Git rewrites its index even to look. One that stages nothing new must not cover the person's later one.

import { closeSync, type Dirent, fstatSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { READ_NO_LINK } from '../host/files.js';
import type { HostPath } from '../linux/file-calls.js';
import { INDEX_LIMIT, isGitIndex, stagedDigest } from '../overlay/git-index.js';
import { hostPath } from '../overlay/host-path.js';
import type { Project } from '../overlay/project.js';
import { childPath } from '../vfs/paths.js';

/** Keeps the start quick in a large project. */
const MAX_DIRECTORIES_SEARCHED = 1000;
const INNER_REPOSITORIES = ['modules', 'worktrees'];

/** Nothing for what can't be read as an index, which is then gathered like any file. */
export function stagedIn(file: HostPath): string | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(file, READ_NO_LINK);
    const stat = fstatSync(fd);
    return stat.isFile() && stat.size <= INDEX_LIMIT ? stagedDigest(readFileSync(fd)) : undefined;
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export const stagedInProject = (project: Project, path: string): string | undefined =>
  project.stat(path) && stagedIn(hostPath(project.locate(path)));

/** What each repository of the project stages, by the path of its index. The search goes from the top down. */
export function findStaged(project: Project): Record<string, string> {
  const staged: Record<string, string> = {};
  const waiting = ['/'];
  for (let left = MAX_DIRECTORIES_SEARCHED; left > 0 && waiting.length > 0; left--) {
    const directory = waiting.shift() as string;
    const entries = entriesOf(project, directory);
    const index = childPath(directory, 'index');
    const isRepository = isGitIndex(index) && entries.some(({ name }) => name === 'HEAD');
    const digest = isRepository && stagedInProject(project, index);
    if (digest) staged[index] = digest;
    for (const { name } of entries.filter((entry) => entry.isDirectory())) {
      if (isRepository ? !INNER_REPOSITORIES.includes(name) : name === 'node_modules') continue;
      const path = childPath(directory, name);
      if (`${path}/`.includes('/.git/')) waiting.unshift(path);
      else if (waiting.length < left) waiting.push(path);
    }
  }
  return staged;
}

function entriesOf(project: Project, directory: string): Dirent[] {
  try {
    return project.isHidden(directory) ? [] : readdirSync(hostPath(project.locate(directory)), { withFileTypes: true });
  } catch {
    // The command can't look there either.
    return [];
  }
}
