// Where a checkout's git directories are. Paths are the workspace's unless they are called host paths.
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { decodeName } from '../../../base/names.js';
import { childPath, isWithin } from '../../../base/paths.js';
import { hostPath } from '../../../platform/host-path.js';
import { isDirectory } from '../../mode.js';
import type { Project } from '../project.js';

const POINTER_LIMIT = 8192;

export interface Checkout {
  /** The top of its working files. */
  readonly root: string;
  /** Holds its HEAD and index. */
  readonly gitDir: string;
  /** Holds the objects and refs. It differs from `gitDir` only for a linked worktree. */
  readonly commonDir: string;
}

const pointerIn = (text: Uint8Array): string => decodeName(text).replace(/^gitdir: |[\r\n]+$/g, '');

/** The host path that a `.git` or `commondir` file names. A relative one starts at `directory`. */
export function readPointer(file: string, directory: string): string | undefined {
  try {
    const stats = statSync(hostPath(file));
    if (!stats.isFile() || stats.size === 0 || stats.size > POINTER_LIMIT) return undefined;
    return resolve(directory, pointerIn(readFileSync(hostPath(file))));
  } catch {
    return undefined;
  }
}

const real = (path: string | undefined): string | undefined =>
  path !== undefined && existsSync(path) ? realpathSync.native(path) : undefined;

/** For a linked worktree or a submodule, the host path of the repository that lies outside it. */
export function outsideGitDirectory(root: string): string | undefined {
  const own = readPointer(join(root, '.git'), root);
  const common = own && real(readPointer(join(own, 'commondir'), own) ?? own);
  const isRepository = common && ['HEAD', 'objects', 'refs'].every((name) => existsSync(join(common, name)));
  return isRepository && !isWithin(common, root) ? common : undefined;
}

/** The checkout whose top is this directory, if its git directories are within the project's reach. */
export function checkoutAt(project: Project, root: string): Checkout | undefined {
  const follow = (directory: string, name: string): string | undefined => {
    const text = project.readFile(childPath(directory, name), POINTER_LIMIT);
    const target = text?.length ? resolve(project.locate(directory), pointerIn(text)) : undefined;
    return target && project.pathOf(real(target) ?? target);
  };
  const dotGit = childPath(root, '.git');
  const gitDir = isDirectory(project.stat(dotGit)) ? dotGit : follow(root, '.git');
  if (gitDir === undefined || !project.stat(childPath(gitDir, 'HEAD'))) return undefined;
  return { root, gitDir, commonDir: follow(gitDir, 'commondir') ?? gitDir };
}

/** A path as its checkout's index names it. */
export const nameIn = (root: string, path: string): string => path.slice(childPath(root, '').length);

/** For a linked worktree's git directory, the path of its `.git` file. Nothing if that lies outside the project. */
export function dotGitOf(project: Project, gitDir: string): string | undefined {
  const directory = project.locate(gitDir);
  const dotGit = readPointer(`${directory}/gitdir`, directory);
  return dotGit && project.pathOf(dotGit);
}
