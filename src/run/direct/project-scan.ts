// What the import of a run's changes needs to know of the project as it was at a run's start.
import { type Dirent, readdirSync } from 'node:fs';
import { childPath, OUTSIDE_GIT } from '../../base/paths.js';
import { isGitIndex } from '../../fs/overlay/git/git-index.js';
import type { Project } from '../../fs/overlay/project.js';
import { hostPath } from '../../platform/host-path.js';
import { stagedInProject } from './git-indexes.js';

/** Keeps the start quick in a large project. */
const MAX_DIRECTORIES_SEARCHED = 1000;
const INNER_REPOSITORIES = ['modules', 'worktrees'];

export interface ProjectScan {
  /** The digest of what each git index staged, by its path. */
  readonly staged: Record<string, string>;
  /** The host's inode number of each directory. */
  readonly directories: Record<string, string>;
}

/** The search goes from the top down. */
export function scanProject(project: Project): ProjectScan {
  const scan: ProjectScan = { staged: {}, directories: {} };
  const waiting = ['/', OUTSIDE_GIT];
  for (let left = MAX_DIRECTORIES_SEARCHED; left > 0 && waiting.length > 0; left--) {
    const directory = waiting.shift() as string;
    const entries = enter(project, directory, scan);
    const index = childPath(directory, 'index');
    const isRepository = isGitIndex(index) && entries.some(({ name }) => name === 'HEAD');
    const digest = isRepository && stagedInProject(project, index);
    if (digest) scan.staged[index] = digest;
    for (const { name } of entries.filter((entry) => entry.isDirectory())) {
      if (isRepository ? !INNER_REPOSITORIES.includes(name) : name === 'node_modules') continue;
      const path = childPath(directory, name);
      if (`${path}/`.includes('/.git/')) waiting.unshift(path);
      else if (waiting.length < left) waiting.push(path);
    }
  }
  return scan;
}

function enter(project: Project, directory: string, { directories }: ProjectScan): Dirent[] {
  try {
    const stat = project.stat(directory);
    if (!stat) return [];
    directories[directory] = `${stat.raw.ino}`;
    return readdirSync(hostPath(project.locate(directory)), { withFileTypes: true });
  } catch {
    // The command can't look there either.
    return [];
  }
}
