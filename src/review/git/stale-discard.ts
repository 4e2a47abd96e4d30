import { errorCode, SluiceError } from '../../base/errors.js';
import type { Choice } from '../apply/choice.js';
import { Areas } from '../areas.js';
import type { Comparison } from '../diff/comparison.js';
import { sharedRepositories } from './plan.js';
import { RepositorySides } from './sides.js';
import { StaleWork, undoesChange } from './stale.js';

/** A commit of an outdated file is known by that file's original, so the file can't be discarded without the commit. */
export async function refuseToHideStaleCommits(comparison: Comparison, choice: Choice): Promise<void> {
  const { all, repositories } = choice;
  const areas = new Areas(choice.areas);
  const dropped = new Set(all.map(({ path }) => path).filter((path) => areas.holds(path)));
  const staying = all.filter(({ path }) => !dropped.has(path));
  for (const repository of sharedRepositories(comparison, repositories, staying)) {
    const undone = await RepositorySides.use(comparison, repository, all, async (sides) =>
      (await StaleWork.in(sides, all))?.undoneByCommits(),
    ).catch((error) => {
      // No apply takes commits from a repository that git can't read.
      if (errorCode(error) !== 'git') throw error;
    });
    const path = undone?.find((each) => dropped.has(each));
    if (path === undefined) continue;
    throw new SluiceError(
      'part-of-repository',
      `${repository} ${undoesChange(path)}, and would keep it. Nothing was discarded.`,
      `Discard ${repository} with it, which drops the workspace's commits and keeps its other files.`,
    );
  }
}
