import { dirname, join, resolve } from 'node:path';
import { SluiceError } from '../../base/errors.js';
import { isWithin } from '../../base/paths.js';
import { memoryDirectory, runtimeDirectory } from '../../mount/runtime-directory.js';
import { realPath } from '../../platform/real-path.js';
import { findSecrets } from '../home/secrets.js';
import type { RunSpec } from './spec.js';

/** What a run may and may not reach, as real paths. */
export interface Reach {
  root: string;
  /** Absent if the command may write the real one. */
  outsideGit?: string | undefined;
  allowed: readonly string[];
  /** Sluice's own files, which nothing can allow. */
  hidden: readonly string[];
  /** Hidden too, but for what is allowed in them by name. */
  secrets: readonly string[];
}

export function resolveReach({ root, outsideGit, channel, allow, hidden: hide, workspaceFile }: RunSpec): Reach {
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
