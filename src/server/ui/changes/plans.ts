// What each action would do, from the dry runs that the command line uses too.

import { SluiceError } from '../../../base/errors.js';
import type { ApplyOptions, ApplyResult } from '../../../review/apply/apply.js';
import { ApplyRefused, type Objection } from '../../../review/apply/refusal.js';
import type { Change } from '../../../review/diff/change.js';
import { dryRun } from '../dry-run.js';
import type { Marks } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { ChangeTree } from './change-tree.js';
import { hashOf } from './stamps.js';

export interface Planned {
  readonly fingerprint: string;
  readonly changes: readonly Change[];
  readonly conflicts?: readonly Objection[];
  readonly untrusted?: readonly Objection[];
  readonly notes?: readonly string[];
}

export async function choose(workspace: Reviewed, chosen: Marks): Promise<{ paths: string[]; changes: Change[] }> {
  const tree = new ChangeTree(await workspace.changes());
  const paths = tree.areas(chosen);
  const changes = paths.flatMap((path) => tree.changesWithin(path));
  if (changes.length === 0) throw new SluiceError('no-changes', 'Nothing that is selected differs any more.');
  return { paths, changes };
}

export async function planApply(workspace: Reviewed, chosen: Marks, branch: ApplyOptions['branch']): Promise<Planned> {
  const { paths, changes } = await choose(workspace, chosen);
  const { plan, untrusted } = await dryRun(workspace, { paths, branch });
  if (plan instanceof ApplyRefused) return { fingerprint: '', changes, conflicts: plan.conflicts, untrusted };
  return { fingerprint: plan.digest, changes: plan.applied, untrusted, notes: notesOn(plan) };
}

/** The fingerprint tells one apply from a later one of the same files. */
export async function planUndo(workspace: Reviewed): Promise<Planned> {
  const apply = (await workspace.snapshots()).findLast(({ kind }) => kind === 'apply');
  const changes = await workspace.undoApply({ dryRun: true });
  return { fingerprint: hashOf([apply, changes]), changes };
}

export function notesOn({ merged, skipped, diverged, headMoves, branches, ignored, canUndo }: ApplyResult): string[] {
  return [
    ...branches.flatMap(({ name, path, commits, withYourEdits }) => [
      `New commits on ${name}${path === '/' ? '' : ` in ${path}`}: ${commits}. Your checkout stays as it is, and the workspace keeps its changes.`,
      ...withYourEdits.map(
        (file) => `The branch has your uncommitted work in ${file} too, since the agent built on it.`,
      ),
    ]),
    ...diverged.map(
      ({ path, branch }) =>
        `You have both changed ${path}. Your HEAD stays${branch ? `, and the agent's commits go to ${branch}` : ''}.`,
    ),
    ...headMoves.map(({ from, to }) => `This moves your HEAD from ${from} to ${to}.`),
    ...(ignored.length > 0 ? [`Changes that git ignores stay in the workspace: ${ignored.length}.`] : []),
    ...(canUndo ? [] : ["This apply can't be undone: it is too large, or the workspace's disk is full."]),
    ...skipped.map(({ path, reason }) => `Left out: ${path} ${reason}`),
    ...merged.map((path) => `Merged with your own edits: ${path}`),
  ];
}
