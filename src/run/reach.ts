import { readdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { SluiceError } from '../base/errors.js';
import { isWithin } from '../base/paths.js';
import { realPath, realPathOfFuture } from '../platform/real-path.js';
import { memoryDirectory, runtimeDirectory } from '../platform/runtime-directory.js';
import type { RunOptions } from './options.js';
import type { Reach } from './sandbox/spec.js';
import { findSecrets } from './secrets/places.js';
import type { Place } from './target.js';

/** Works out what a run may and may not reach. */
export function resolveReach(
  { root, outsideGit, channel, hidden: hide }: Place,
  { allow = [], read = [] }: Pick<RunOptions, 'allow' | 'read'>,
  workspaceFile: string,
): Reach {
  if (root === '/') {
    throw new SluiceError('bad-project', 'The root directory cannot be a project.', 'Change into a project first.');
  }
  const hidden = [...hide, runtimeDirectory(), memoryDirectory()].map(realPathOfFuture);
  const spellings = new Map<string, string>();
  const locate = (path: string, verb: 'allow' | 'show'): string => {
    const real = realPath(path);
    const refuse = (why: string, cure: string): SluiceError =>
      new SluiceError('bad-allow', `Cannot ${verb} ${path}: ${why}.`, cure);
    if (isWithin(real ?? resolve(path), root)) {
      if (channel) throw refuse(`the channel takes the place of ${root}`, 'Hand it over with --input.');
      if (verb === 'show') throw refuse('it is part of the project, which the command sees already', 'Leave it out.');
      throw refuse('it is part of the project, which only apply writes', 'Leave it out, and apply the changes after.');
    }
    if (real === undefined) throw refuse('it does not exist', 'Check its spelling, or create it first.');
    if (isWithin(real, '/proc') || hidden.some((secret) => isWithin(real, secret))) {
      throw refuse("it would put Sluice's own files within the command's reach", 'Name another path.');
    }
    spellings.set(real, resolve(path));
    return real;
  };
  const allowed = allow.map((path) => locate(path, 'allow'));
  // One bind of / would take along the mounts of other runs, and fail if one of them went away meanwhile.
  const readable = read
    .map((path) => locate(path, 'show'))
    .flatMap((path) => (path === '/' ? topDirectories() : path))
    .filter((path) => !allowed.includes(path));
  const secrets = findSecrets(root, [...allowed, ...readable], workspaceFile).filter((path) => !spellings.has(path));
  const isGitAllowed = outsideGit !== undefined && allowed.some((path) => isWithin(outsideGit, path));
  return { root, outsideGit: isGitAllowed ? undefined : outsideGit, allowed, readable, spellings, hidden, secrets };
}

/** Without those of which a sandbox has its own. */
function topDirectories(): string[] {
  const entries = readdirSync('/', { withFileTypes: true });
  return entries.flatMap((entry) =>
    entry.isDirectory() && !/^(dev|proc|run|tmp)$/.test(entry.name) ? `/${entry.name}` : [],
  );
}
