import { invalidArgument } from '../../../base/errors.js';
import { PERMISSIONS } from '../../../fs/mode.js';
import type { ApplyOptions, ApplyResult } from '../../../review/apply/apply.js';
import { ApplyRefused, changedSinceShown } from '../../../review/apply/refusal.js';
import { dryRun } from '../dry-run.js';
import type { Input } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { some } from '../some.js';
import { conflictOf } from './conflict.js';
import type { FilePart, PartOutcome, PartPreview } from './protocol.js';

export async function previewPart(workspace: Reviewed, part: FilePart): Promise<PartPreview> {
  const { plan, untrusted } = await dryRun(workspace, optionsFor(part));
  // After the dry run, so that its digest can't stand for a later state than the one checked.
  const replacesWhole = await checkShown(workspace, part);
  if (plan instanceof ApplyRefused)
    return { digest: '', changes: some([]), notes: [], conflicts: plan.conflicts, untrusted };
  const { changes, notes } = outcomeOf(plan);
  const modeNotes = plan.applied.length > 0 ? await notesOnMode(workspace, part.path) : [];
  const loss = replacesWhole ? ["The agent's side replaces your file, with all your edits to it."] : [];
  return { digest: plan.digest, changes, notes: [...loss, ...modeNotes, ...notes], conflicts: [], untrusted };
}

export async function applyPart(
  workspace: Reviewed,
  { part, digest, trust }: Input<'applyPart'>,
): Promise<PartOutcome> {
  return outcomeOf(await workspace.apply({ ...optionsFor(part), digest, trust }));
}

function optionsFor(part: FilePart): ApplyOptions {
  const { path } = part;
  if ('hunks' in part) return { paths: [path], hunks: { [path]: part.hunks } };
  return { paths: [path], conflicts: part.winners[0], picks: { [path]: part.winners } };
}

/**
 * Resolves to whether the agent's side wins the whole file. Hunks need no check: an id stands for its hunk's text, and
 * the apply refuses one that is gone.
 */
async function checkShown(workspace: Reviewed, part: FilePart): Promise<boolean> {
  if ('hunks' in part) return false;
  const conflict = await conflictOf(workspace, part.path);
  if (conflict?.shown !== part.shown) throw changedSinceShown();
  if (part.winners.length !== Math.max(1, conflict.lines.length))
    throw invalidArgument('Choose one side for each conflict.');
  return conflict.lines.length === 0 && part.winners[0] === 'theirs';
}

async function notesOnMode(workspace: Reviewed, path: string): Promise<string[]> {
  const { before, after } = (await workspace.difference(path)) ?? {};
  if (!before || !after || before.mode === after.mode) return [];
  const [old, current] = [before, after].map(({ mode }) => (mode & PERMISSIONS).toString(8));
  return [`The change of mode from ${old} to ${current} goes along.`];
}

function outcomeOf({ applied, merged, skipped, canUndo }: ApplyResult): PartOutcome {
  return {
    changes: some(applied),
    notes: [
      ...merged.map((path) => `Merged with your own edits: ${path}`),
      ...skipped.map(({ path, reason }) => `Left out: ${path} ${reason}`),
      ...(canUndo ? [] : ["This apply can't be undone: it is too large, or the workspace's disk is full."]),
    ],
  };
}
