import { createHash } from 'node:crypto';
import type { Reviewed } from '../reviewed.js';
import type { ShownConflict } from './protocol.js';
import { changeOf, compare, toSide } from './sides.js';

export async function conflictOf(workspace: Reviewed, path: string): Promise<ShownConflict | null> {
  const conflict = await workspace.conflict(path);
  if (!conflict) return null;
  const { objections, lines, ours, digest } = conflict;
  const change = await changeOf(workspace, path);
  const view = { objections, lines, change, versus: compare(await toSide(ours), change.after) };
  // The digest alone would miss a write between the plan and the reading of the two sides.
  const hash = createHash('sha256').update(JSON.stringify([digest, view]));
  return { ...view, shown: digest === undefined ? null : hash.digest('hex') };
}
