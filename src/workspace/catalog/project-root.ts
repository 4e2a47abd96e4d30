import { existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { isWithin } from '../../base/paths.js';
import { findWorkTree, tryGit } from '../../platform/git.js';

/** In a project's root. It holds defaults for the project's runs. */
export const PROJECT_SETTINGS = 'sluice.json';

/** The project for work that starts in a real directory: the top of the git checkout around it, or else itself. */
export async function findProjectRoot(directory: string): Promise<string> {
  if (existsSync(`${directory}/.git`)) return directory;
  const workTree = await findWorkTree(directory);
  if (!workTree || holdsHome(workTree.root)) return directory;
  // All work in a directory that the checkout ignores would be left out of an apply.
  const isIgnored = await tryGit(['check-ignore', '.', 'any file'], { cwd: directory });
  return isIgnored ? directory : workTree.root;
}

/** A repository of dotfiles is nobody's project. */
export function holdsHome(directory: string): boolean {
  return directory === '/' || (existsSync(homedir()) && isWithin(realpathSync(homedir()), directory));
}
