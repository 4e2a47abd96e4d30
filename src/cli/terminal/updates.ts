import { shortList } from '../../base/errors.js';
import type { Objection } from '../../review/apply/refusal.js';
import type { Resolution } from '../../review/diff/merge.js';
import type { UpdateResult } from '../../review/update/update.js';
import { printableName } from './escape.js';
import { count } from './words.js';

const PATHS_NAMED = 3;
const OUTCOMES = { markers: 'Marked a conflict', ours: 'Kept your side', theirs: "Took the workspace's side" };

const named = (paths: readonly string[]): string => shortList(paths.map(printableName), PATHS_NAMED);

export const describeResolved = ({ path, reason }: Objection, resolution: Resolution = 'markers'): string =>
  `${OUTCOMES[resolution]}: ${printableName(path)} ${reason}`;

export const describeUnpinned = (paths: readonly string[]): string =>
  `Too large to pin, so readable only until it changes in the project: ${named(paths)}`;

/** One line on what came in, or why nothing did. `name` is how a command names the workspace. */
export function describeUpdate(result: UpdateResult, id: string, name: string): string {
  const notUpdated = (why: string, cure: string): string => `${id} was not updated: ${why}. ${cure}`;
  switch (result.outcome) {
    case 'current':
      return `${id} is up to date`;
    case 'updated': {
      const { commits, files, branch, merged } = result;
      const what = [commits > 0 && count(commits, 'commit'), count(files, 'changed file')].filter(Boolean).join(', ');
      const merges = merged.length > 0 ? `; merged in ${named(merged)}` : '';
      return `Updated ${id} from the project${branch ? `, now on ${branch}` : ''}: ${what}${merges}`;
    }
    case 'own-commits':
      return notUpdated(
        'it has commits or a branch of its own',
        result.ref
          ? `In it, take yours with: git merge --autostash ${result.ref}`
          : `Apply it first: sluice apply ${name}`,
      );
    case 'other-branch':
      return notUpdated(
        `the project is now ${result.branch ? `on ${result.branch}` : 'on no branch'}`,
        result.hasOwnCommits
          ? `To take its commits: sluice apply ${name} --branch NAME`
          : `Move it there: sluice update ${name}`,
      );
    case 'merging':
      return notUpdated('the project is in the middle of a merge or a rebase', `After that: sluice update ${name}`);
    case 'conflict':
      return notUpdated(
        `both sides changed ${named(result.conflicts.map(({ path }) => path))}`,
        `See why: sluice update ${name}`,
      );
    case 'in-use':
      return notUpdated('another run or mount is using it', `Update it all the same: sluice update ${name}`);
    case 'failed':
      return notUpdated(result.error.message.replace(/\.$/, ''), `Try again: sluice update ${name}`);
  }
}
