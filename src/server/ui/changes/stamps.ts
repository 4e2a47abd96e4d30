// Cheap signs that something has changed. None of them reads a file's contents.

import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { isDirectory } from '../../../fs/mode.js';
import { hasProjectMovedOn } from '../../../review/stamps.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import type { ChangeTree } from './change-tree.js';

const STATS_PER_SLICE = 500;

export const hashOf = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 32);

/** The log alone won't do: a write is logged only when its file is closed. */
export async function workspaceVersion(workspace: Workspace): Promise<string> {
  const { rows } = await workspace.sql(
    `SELECT (SELECT hash FROM sluice_audit ORDER BY seq DESC LIMIT 1), total(size), total(ctime), total(ctime_nsec)
     FROM fs_inode`,
  );
  return hashOf(rows);
}

/** Differs whenever the project does at a changed path. Other calls are served meanwhile. */
export async function projectVersion(workspace: Workspace, tree: ChangeTree): Promise<string> {
  const host = workspace.core.layers?.host;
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
export async function isProjectTouched({ core }: Workspace, tree: ChangeTree): Promise<boolean> {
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
