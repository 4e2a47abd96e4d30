import { dirname, join, resolve } from 'node:path';
import { SluiceError } from '../base/errors.js';
import { isWithin } from '../base/paths.js';
import { realPath } from '../platform/real-path.js';
import { memoryDirectory, runtimeDirectory } from '../platform/runtime-directory.js';
import { findSecrets } from './home/secrets.js';
import type { Reach } from './sandbox/spec.js';
import type { Place } from './target.js';

/** Works out what a run may and may not reach. */
export function resolveReach(
  { root, outsideGit, channel, hidden: hide }: Place,
  allow: readonly string[],
  workspaceFile: string,
): Reach {
  if (root === '/') {
    throw new SluiceError('bad-project', 'The root directory cannot be a project.', 'Change into a project first.');
  }
  const hidden = [...hide, runtimeDirectory(), memoryDirectory()].map(realPathOfFuture);
  const allowed = allow.map((path) => {
    const real = realPath(path);
    const refuse = (why: string, cure: string): SluiceError =>
      new SluiceError('bad-allow', `Cannot allow ${path}: ${why}.`, cure);
    if (isWithin(real ?? resolve(path), root)) {
      if (channel) throw refuse(`the channel takes the place of ${root}`, 'Hand it over with --input.');
      throw refuse('it is part of the project, which only apply writes', 'Leave it out, and apply the changes after.');
    }
    if (real === undefined) throw refuse('it does not exist', 'Check its spelling, or create it first.');
    if (isWithin(real, '/proc') || hidden.some((secret) => isWithin(real, secret))) {
      throw refuse("it would put Sluice's own files within the command's reach", 'Allow another path.');
    }
    return real;
  });
  const secrets = findSecrets(root, workspaceFile).filter((path) => !allowed.includes(path));
  const isGitAllowed = outsideGit !== undefined && allowed.some((path) => isWithin(outsideGit, path));
  return { root, outsideGit: isGitAllowed ? undefined : outsideGit, allowed, hidden, secrets };
}

function realPathOfFuture(path: string): string {
  const parent = dirname(path);
  return realPath(path) ?? join(realPathOfFuture(parent), path.slice(parent.length));
}
