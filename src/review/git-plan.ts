import { earliestMadeNs } from '../overlay/direct-periods.js';
import type { Layers } from '../overlay/layers.js';
import { SluiceError } from '../vfs/errors.js';
import { isDirectory, isFile } from '../vfs/mode.js';
import { compareNames } from '../vfs/names.js';
import { baseName, childPath, parentPath } from '../vfs/paths.js';
import type { Attr } from '../vfs/vfs.js';
import { Planner } from './apply-plan.js';
import type { Comparison, Departure } from './comparison.js';
import { Arrival, type DivergedRepository } from './git-arrival.js';
import { GitLayout } from './git-layout.js';
import { readRefFile, refFiles } from './git-refs.js';
import { isSetting, nameIn, type Repositories } from './git-repositories.js';
import type { Objection } from './refusal.js';

interface GitPlan {
  /** What to write, in repositories and outside them, sorted by path. */
  readonly writes: Departure[];
  readonly diverged: DivergedRepository[];
  readonly conflicts: Objection[];
}

const changedAtNs = ({ ctime, ctimeNsec }: Attr): bigint => BigInt(ctime) * 1_000_000_000n + BigInt(ctimeNsec);

/** Decides for each repository whether its state arrives whole, or its commits beside the person's. */
export class GitPlanner {
  constructor(
    private readonly layers: Layers,
    private readonly comparison: Comparison,
    private readonly repositories: Repositories,
  ) {}

  async make(chosen: readonly Departure[]): Promise<GitPlan> {
    const writes = new Map(chosen.filter(({ isChange }) => isChange).map((change) => [change.path, change]));
    const [diverged, conflicts]: [DivergedRepository[], Objection[]] = [[], []];
    for (const [repository, departures] of this.repositories.group(chosen)) {
      const colliding = await this.findDivergence(repository, departures);
      if (!colliding) continue;
      for (const { path } of departures) writes.delete(path);
      const arrival = new Arrival(this.layers, this.comparison, repository, departures);
      const obstacle = await arrival.obstacle();
      if (obstacle) {
        conflicts.push({ path: repository, reason: `changed here and in the project, and ${obstacle}` });
        continue;
      }
      const planned = await arrival.plan(colliding);
      for (const write of planned.writes) writes.set(write.path, write);
      diverged.push(planned.report);
    }
    if (conflicts.length === 0) await this.refuseDangling(writes);
    return { writes: [...writes.values()].sort((a, b) => compareNames(a.path, b.path)), diverged, conflicts };
  }

  /** Nothing if the state can arrive whole. Otherwise the paths that both sides changed, which may be none. */
  private async findDivergence(repository: string, departures: readonly Departure[]): Promise<Set<string> | undefined> {
    const changes = departures.filter(({ isChange }) => isChange);
    const head = childPath(repository, 'HEAD');
    const isOnBothSides = this.layers.host.stat(head) && !changes.some(({ path, after }) => path === head && !after);
    if (!isOnBothSides || changes.every(({ path }) => isSetting(repository, path))) return undefined;
    const { conflicts } = await new Planner(this.layers, this.comparison, this.repositories).make(departures, changes);
    const hasDiverged = conflicts.length > 0 || (await this.hasPersonMovedRefs(repository, departures, changes));
    return hasDiverged ? new Set(conflicts.map(({ path }) => path)) : undefined;
  }

  /** Of the refs that the workspace left alone, since it began to change the repository. */
  private async hasPersonMovedRefs(
    repository: string,
    departures: readonly Departure[],
    changes: readonly Departure[],
  ): Promise<boolean> {
    const { host, project } = this.layers;
    const changed = new Set(changes.map(({ path }) => path));
    const emptied = new Set(changes.filter(({ after }) => !after).map(({ path }) => parentPath(path)));
    const [firstStored = 0n] = departures
      .flatMap(({ path, stored }) => (stored && (changed.has(path) || emptied.has(path)) ? changedAtNs(stored) : []))
      .sort((a, b) => Number(a - b));
    const since = await earliestMadeNs(this.layers.store, firstStored);
    // A fetch, which editors start unasked, matters only if the workspace has repacked.
    const hasRepacked =
      changed.has(childPath(repository, 'packed-refs')) ||
      [...emptied].some((path) => nameIn(repository, path).startsWith('objects'));
    for (const path of refFiles(host, repository)) {
      if (changed.has(path) || (!hasRepacked && nameIn(repository, path).startsWith('refs/remotes/'))) continue;
      const isNewer = project.isLive
        ? (host.stat(path)?.raw.ctimeNs ?? 0n) > since
        : (await readRefFile(this.comparison.inProject(path, host))) !==
          (await readRefFile(this.comparison.inProject(path)));
      if (isNewer) return true;
    }
    return false;
  }

  /** A submodule's or worktree's `.git` file is no use without the directory that it names. */
  private async refuseDangling(writes: ReadonlyMap<string, Departure>): Promise<void> {
    const layout = new GitLayout([], this.layers.host.root);
    for (const { path, after } of writes.values()) {
      if (baseName(path) !== '.git' || !isFile(after)) continue;
      const written = /^gitdir: ([^\0\n]{1,4095})$/.exec(await readRefFile(after))?.[1];
      const target = written && layout.follow(parentPath(path), written);
      if (!target || !/\/\.git\/(modules|worktrees)\//.test(target)) continue;
      if (writes.get(childPath(target, 'HEAD'))?.after || isDirectory(this.layers.host.stat(target))) continue;
      throw new SluiceError(
        'part-of-repository',
        `${path} points at ${target}, which would not be there. Nothing was applied.`,
        `Apply ${target.slice(0, target.indexOf('/.git/'))}/.git with it, or discard ${path}.`,
      );
    }
  }
}
