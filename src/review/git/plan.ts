import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { compareNames } from '../../base/names.js';
import { baseName, childPath, OUTSIDE_GIT, parentPath } from '../../base/paths.js';
import { isDirectory, isFile } from '../../fs/mode.js';
import { dotGitOf } from '../../fs/overlay/git/checkouts.js';
import type { Choice } from '../apply/choice.js';
import type { Objection } from '../apply/refusal.js';
import type { Comparison, DiffEntry } from '../diff/comparison.js';
import type { DivergedRepository } from './arrival.js';
import { findUntrustedInCommits } from './committed.js';
import { type HeadMove, RepositoryDelivery } from './delivery.js';
import { GitLayout } from './layout.js';
import { isSetting, type Repositories } from './repositories.js';
import { readText } from './scratch.js';
import { RepositorySides } from './sides.js';
import { StaleWork, undoesChange } from './stale.js';
import { takenByProject } from './taken.js';

/** The repositories that both sides have, and whose refs, index or objects the workspace has changed. */
export function sharedRepositories(
  { host }: Comparison,
  repositories: Repositories,
  all: readonly DiffEntry[],
): string[] {
  return [...repositories.group(all.filter(({ isChange }) => isChange))].flatMap(([repository, changes]) => {
    const head = childPath(repository, 'HEAD');
    const isOnBothSides = host.stat(head) && !changes.some(({ path, after }) => path === head && !after);
    return isOnBothSides && changes.some(({ path }) => !isSetting(repository, path)) ? repository : [];
  });
}

/** Works out what the chosen changes come to in each git directory, and what git's state says of the other files. */
export class GitPlan {
  readonly diverged: DivergedRepository[] = [];
  readonly headMoves: HeadMove[] = [];
  readonly conflicts: Objection[] = [];
  readonly untrusted: Objection[] = [];
  readonly facts = { merged: new Set<string>(), reverted: new Set<string>(), taken: new Set<string>() };
  /** The repositories whose state is being applied. */
  readonly delivered: string[] = [];
  private readonly chosen: ReadonlyMap<string, DiffEntry>;
  private readonly byPath: Map<string, DiffEntry>;

  private constructor(
    private readonly comparison: Comparison,
    private readonly choice: Choice,
  ) {
    const { chosen, repositories } = choice;
    const changes = chosen.filter(({ path, after, isChange }) => isChange && !(after && repositories.isLock(path)));
    this.chosen = new Map(changes.map((change) => [change.path, change]));
    this.byPath = new Map(this.chosen);
  }

  static async make(comparison: Comparison, choice: Choice): Promise<GitPlan> {
    const plan = new GitPlan(comparison, choice);
    const { all, chosen, repositories } = choice;
    const groups = repositories.group(chosen.filter(({ isChange }) => isChange));
    for (const repository of sharedRepositories(comparison, repositories, all)) {
      const isChosen = groups.get(repository)?.some(({ path }) => !isSetting(repository, path)) ?? false;
      await RepositorySides.use(comparison, repository, all, (sides) => plan.add(sides, isChosen)).catch((error) => {
        if (errorCode(error) !== 'git') throw error;
        if (isChosen)
          plan.conflicts.push({
            path: repository,
            reason: `can't be read here or in the project (${errorMessage(error)})`,
          });
      });
    }
    for (const repository of groups.keys()) plan.checkRemoval(repository);
    if (plan.conflicts.length === 0) await plan.refuseDangling();
    return plan;
  }

  /** What to write, in repositories and outside them, sorted by path. */
  get writes(): DiffEntry[] {
    return [...this.byPath.values()].sort((a, b) => compareNames(a.path, b.path));
  }

  private async add(sides: RepositorySides, isChosen: boolean): Promise<void> {
    const { all, repositories } = this.choice;
    const { repository } = sides;
    for (const path of await sides.mergedWithGit(this.comparison.host)) this.facts.merged.add(path);
    for (const path of await takenByProject(sides, all)) this.facts.taken.add(path);
    const stale = await StaleWork.in(sides, all);
    for (const path of (await stale?.revertedFiles([...this.chosen.values()])) ?? []) this.facts.reverted.add(path);
    // Once the file is applied, nothing would show any more what the commit does.
    const undone = (await stale?.undoneByCommits())?.find((path) => isChosen || this.chosen.has(path));
    if (undone) this.conflicts.push({ path: repository, reason: undoesChange(undone) });
    if (!isChosen) return;
    const isSparser = all.some(({ leftOutBy }) => leftOutBy === repository);
    const { writes, diverged, headMove, obstacle } = await new RepositoryDelivery(
      sides,
      repositories,
      this.chosen,
    ).plan(isSparser);
    for (const path of this.chosen.keys()) if (repositories.of(path) === repository) this.byPath.delete(path);
    for (const write of writes) this.byPath.set(write.path, write);
    if (obstacle) this.conflicts.push({ path: repository, reason: obstacle });
    else {
      const moved = [...sides.movedRefs()].flatMap(([name, id]) => (/^refs\/heads\/|HEAD$/.test(name) ? id : []));
      this.untrusted.push(...(await findUntrustedInCommits(sides, moved)));
    }
    if (diverged) this.diverged.push(diverged);
    if (headMove) this.headMoves.push(headMove);
    this.delivered.push(repository);
  }

  /** A repository is deleted only together with every checkout that uses it. */
  private checkRemoval(repository: string): void {
    const { host } = this.comparison;
    const head = this.chosen.get(childPath(repository, 'HEAD'));
    if (!head || head.after) return;
    const worktrees = childPath(repository, 'worktrees');
    const isUsedElsewhere = host.list(worktrees).some((id) => dotGitOf(host, childPath(worktrees, id)) === undefined);
    if (repository === OUTSIDE_GIT || isUsedElsewhere)
      this.conflicts.push({ path: repository, reason: 'was deleted here, but checkouts outside the project use it' });
  }

  /** A submodule's or worktree's `.git` file is no use without the directory that it names. */
  private async refuseDangling(): Promise<void> {
    const { host } = this.comparison;
    const layout = new GitLayout([], host);
    for (const { path, after } of this.byPath.values()) {
      if (baseName(path) !== '.git' || !isFile(after)) continue;
      const written = /^gitdir: ([^\0\n]{1,4095})$/.exec(await readText(after))?.[1];
      const target = written && layout.follow(parentPath(path), written);
      if (!target || !/\/\.git\/(modules|worktrees)\//.test(target)) continue;
      if (this.byPath.get(childPath(target, 'HEAD'))?.after || isDirectory(host.stat(target))) continue;
      throw new SluiceError(
        'part-of-repository',
        `${path} points at ${target}, which would not be there. Nothing was applied.`,
        `Apply ${target.slice(0, target.indexOf('/.git/'))}/.git with it, or discard ${path}.`,
      );
    }
  }
}
