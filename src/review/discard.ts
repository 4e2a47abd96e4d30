import { CONSISTENT, type ProjectWorkspace, type WorkspaceCore } from '../workspace/core.js';
import { discardArea } from '../workspace/follow.js';
import { choose, digestOf } from './apply/choice.js';
import { changedSinceShown } from './apply/refusal.js';
import { Areas } from './areas.js';
import { type Change, toChange } from './diff/change.js';
import { Comparison, type DiffEntry } from './diff/comparison.js';
import { refuseToHideStaleCommits } from './git/stale-discard.js';

export interface DiscardPlan {
  /** All that would be dropped, ignored files too. */
  readonly changes: Change[];
  /** Stands for those changes, contents included. */
  readonly digest: string;
}

/** Drops changes for good, and only those that it has listed. */
export class Discard {
  private readonly comparison: Comparison;

  constructor(private readonly workspace: WorkspaceCore) {
    this.comparison = new Comparison(workspace);
  }

  async plan(paths: readonly string[]): Promise<DiscardPlan> {
    const areas = await this.areasFor(paths);
    return planOf(await this.comparison.diffEntries(areas), areas);
  }

  /** With a `digest`, rejects unless the plan is still that one. `finish` runs in the same transaction. */
  async run(paths: readonly string[], digest: string | undefined, finish?: () => Promise<void>): Promise<Change[]> {
    const { store, layers, owner } = this.workspace;
    const areas = await this.areasFor(paths);
    return this.workspace.write(async () => {
      const plan = planOf(await this.comparison.list(areas), areas);
      if (digest !== undefined && digest !== plan.digest) throw changedSinceShown();
      for (const path of areas) {
        await discardArea(store, layers, path);
        await store.audit.append(owner, { op: 'discard', path });
      }
      await finish?.();
      return plan.changes;
    }, CONSISTENT);
  }

  private async areasFor(paths: readonly string[]): Promise<readonly string[]> {
    if (!this.workspace.layers || paths.includes('/')) return paths;
    const workspace = this.workspace as ProjectWorkspace;
    const choice = await choose(workspace, this.comparison, paths, { verb: 'discard', withIgnored: true });
    await refuseToHideStaleCommits(this.comparison, choice);
    return choice.areas;
  }
}

function planOf(diffEntries: readonly DiffEntry[], paths: readonly string[]): DiscardPlan {
  const areas = new Areas(paths);
  const changes = diffEntries.filter(({ path, isChange }) => isChange && areas.holds(path));
  return { changes: changes.map(toChange), digest: digestOf(changes) };
}
