// Cheap signs that something has changed. None of them reads a file's contents.

import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { isDirectory } from '../../../fs/mode.js';
import { hasProjectMovedOn } from '../../../review/stamps.js';
import type { Reviewed } from '../reviewed.js';
import type { ChangeTree } from './change-tree.js';

const STATS_PER_SLICE = 500;

export const hashOf = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 32);

/** Differs whenever the project does at a changed path. Other calls are served meanwhile. */
export async function projectVersion(workspace: Reviewed, tree: ChangeTree): Promise<string> {
  const host = workspace.core?.layers?.host;
  const hash = createHash('sha256');
  let seen = 0;
  const note = (path: string): boolean => {
    const stat = host?.stat(path);
    hash.update(`${stat?.stamp}\n`);
    return isDirectory(stat);
  };
  for (const _ of tree.walk(note)) if (++seen % STATS_PER_SLICE === 0) await setImmediate();
  return hash.digest('hex');
}

/** Whether the project has moved on at any changed path, since the workspace changed it. */
export async function isProjectTouched({ core }: Reviewed, tree: ChangeTree): Promise<boolean> {
  if (!core) return false;
  const host = core.layers?.host;
  let isTouched = false;
  const note = (path: string): boolean => {
    const stat = host?.stat(path);
    isTouched ||= stat !== undefined && tree.statusAt(path) === 'added';
    return isDirectory(stat);
  };
  for (const _ of tree.walk(note)) if (isTouched) return true;
  return hasProjectMovedOn(core, (path) => tree.statusAt(path) !== undefined);
}
