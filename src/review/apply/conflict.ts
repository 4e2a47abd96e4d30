import { tmpdir } from 'node:os';
import { isDirectory } from '../../fs/mode.js';
import type { ProjectWorkspace } from '../../workspace/core.js';
import type { Version } from '../diff/change.js';
import { Comparison } from '../diff/comparison.js';
import type { ConflictLines, Resolution } from '../diff/merge.js';
import { Repositories } from '../git/repositories.js';
import { type Proposal, propose } from './proposal.js';
import type { Objection } from './refusal.js';

export interface FileConflict {
  /** About the file, or about its other name if it was renamed. */
  readonly objections: readonly Objection[];
  /** What the project has now. */
  readonly ours: Version | undefined;
  /** None if one side must win the whole file. */
  readonly lines: readonly ConflictLines[];
  /** Differs whenever either side does. Absent if choosing a side would decide more than this file, or nothing. */
  readonly digest: string | undefined;
}

/** Nothing for a directory or a file of git's own, which are never settled by themselves. */
export async function findConflict(workspace: ProjectWorkspace, path: string): Promise<FileConflict | undefined> {
  const comparison = new Comparison(workspace);
  const { host } = comparison;
  const change = (await comparison.diffEntries([path])).find((each) => each.path === path && each.isChange);
  const current = host.stat(path);
  if (!change || [change.before, change.after, current].some((side) => isDirectory(side))) return undefined;
  if (new Repositories(host).of(path) !== undefined) return undefined;
  // A proposal compares the whole workspace, which is too slow for every file that is looked at.
  const isUntouched = current ? await comparison.isUntouched(change, current) : !change.original;
  if (isUntouched && change.from === undefined) return undefined;

  // Only a proposal for a branch writes to its directory.
  const tryOut = (conflicts?: Resolution): Promise<Proposal> =>
    propose(workspace, comparison, [path], { conflicts, trust: true }, tmpdir());
  const { conflicts: objections } = await tryOut();
  const [first] = objections;
  if (!first) return undefined;
  const { plan, digest, conflicts } = await tryOut('ours');
  return {
    objections,
    ours: comparison.inProject(first.path, host),
    lines: plan.conflictLines.get(path) ?? [],
    digest: objections.length === 1 && conflicts.length === 0 ? digest : undefined,
  };
}
