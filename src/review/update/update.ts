import { sleep } from '../../base/clock.js';
import { invalidArgument, SluiceError } from '../../base/errors.js';
import { isDirectory } from '../../fs/mode.js';
import type { Layers } from '../../fs/overlay/layers.js';
import { wasNeverSeen } from '../../fs/overlay/originals.js';
import { filesChanged } from '../../fs/overlay/pin/changed-files.js';
import type { PinnedProject } from '../../fs/overlay/pin/pinned-project.js';
import type { Project } from '../../fs/overlay/project.js';
import { ORIGINALS } from '../../fs/store/tables.js';
import { tryGit } from '../../platform/git.js';
import { CONSISTENT, type ProjectWorkspace } from '../../workspace/core.js';
import { followBelow } from '../../workspace/follow.js';
import { BeingChanged } from '../../workspace/stored-files.js';
import { digestOf, findIgnored } from '../apply/choice.js';
import { emptyPlan, type Plan, Planner } from '../apply/plan.js';
import { type Objection, UpdateRefused } from '../apply/refusal.js';
import { Comparison, type DiffEntry } from '../diff/comparison.js';
import { RESOLUTIONS, type Resolution } from '../diff/merge.js';
import { findRenamesByContent } from '../diff/renames.js';
import { sharedRepositories } from '../git/plan.js';
import { Repositories } from '../git/repositories.js';
import { PROJECT_REF, RepositorySides } from '../git/sides.js';
import { takenByProject } from '../git/taken.js';
import { FileUpdate } from './files.js';
import { RepositoryUpdate, UNFINISHED } from './repository.js';

const ATTEMPTS = 10;
const RETRY_MS = 200;

export interface UpdateOptions {
  /** Settles conflicts. As in an apply, ours is the person's side and theirs the workspace's. */
  readonly conflicts?: Resolution | undefined;
  /** @internal The `digest` of the refusal that listed the conflicts. Any others are not settled, but listed. */
  readonly shown?: string | undefined;
}

export type UpdateResult =
  /** The project has nothing new. */
  | { readonly outcome: 'current' }
  | {
      readonly outcome: 'updated';
      /** How many commits and working files came in. Where the workspace follows, only merges count. */
      readonly commits: number;
      readonly files: number;
      /** Set if the workspace is now on another branch than before. */
      readonly branch?: string | undefined;
      /** The files that now hold both sides' edits. */
      readonly merged: string[];
      readonly settled: Objection[];
      /** Files that are newly too large to pin. Each can be read only until it changes in the project. */
      readonly unpinned: string[];
    }
  /** The workspace has commits or a branch of its own, so its files stay. The project's commits, if it has new ones, are at `ref`. */
  | { readonly outcome: 'own-commits'; readonly ref?: string | undefined }
  /** An update at a run's start does nothing unless it is safe. */
  | { readonly outcome: 'other-branch'; readonly branch: string | undefined; readonly hasOwnCommits?: boolean }
  | { readonly outcome: 'conflict'; readonly conflicts: Objection[] }
  | { readonly outcome: 'merging' | 'in-use' }
  | { readonly outcome: 'failed'; readonly error: SluiceError };

type Occasion = 'asked' | 'start' | 'prompt';

interface Work {
  /** All that the plan rests on. */
  readonly digest: string;
  readonly files: readonly DiffEntry[];
  readonly plan: Plan;
  readonly repositories: RepositoryUpdate;
}

/** Merges the project's newer state into a workspace, by the plan that an apply would make. It changes all or nothing. */
export class Update {
  private readonly layers: Layers;

  constructor(private readonly workspace: ProjectWorkspace) {
    this.layers = workspace.layers;
  }

  /** It can be undone like a run. Rejects with `UpdateRefused` for conflicts. */
  async run({ conflicts, shown }: UpdateOptions): Promise<UpdateResult> {
    if (conflicts !== undefined && !RESOLUTIONS.includes(conflicts))
      throw invalidArgument(`conflicts must be one of ${RESOLUTIONS.join(', ')}.`);
    if (this.layers.project.kind === 'frozen')
      throw new SluiceError(
        'frozen',
        `${this.layers.store.id} is frozen, so it takes nothing from the project.`,
        'Apply it, and start a new workspace.',
      );
    return this.persist('asked', { conflicts, shown });
  }

  /**
   * Only if the project is on the same branch and all merges cleanly, and only if nothing is using the workspace, but
   * for an agent that waits at a prompt `duringRun`.
   */
  async runIfSafe({ duringRun = false } = {}): Promise<UpdateResult> {
    if (this.layers.project.kind === 'frozen') return { outcome: 'current' };
    return this.persist(duringRun ? 'prompt' : 'start', {}).catch((error) => {
      if (error instanceof SluiceError) return { outcome: 'failed', error };
      throw error;
    });
  }

  private async persist(occasion: Occasion, options: UpdateOptions): Promise<UpdateResult> {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const result = await this.attempt(occasion, options).catch((error) => {
        if (!(error instanceof BeingChanged)) throw error;
      });
      if (result) return result;
      await sleep(RETRY_MS);
    }
    const cause = `A live run keeps changing what the update would change, or has it open. Nothing was updated.`;
    throw new SluiceError('EBUSY', cause, 'Try again when it is quiet.');
  }

  /** Resolves to nothing if a live run got in the way. */
  private async attempt(occasion: Occasion, options: UpdateOptions): Promise<UpdateResult | undefined> {
    const isAutomatic = occasion !== 'asked';
    const { layers } = this;
    const { store, pins, host } = layers;
    const isMounted = await this.workspace.read(() => store.leases.isHeld('serve'), CONSISTENT);
    const old = pins?.current;
    const pin = old && (await pins?.capture());
    if (old && !pin)
      throw new SluiceError(
        'not-a-repository',
        `${host.root} is no longer a checkout that git works in.`,
        'See why: git status',
      );
    const next = pin ?? host;
    if (isAutomatic && pin?.id === old?.id && !(await this.hasStaleOriginals(next))) return { outcome: 'current' };
    if (occasion === 'start' && isMounted) return { outcome: 'in-use' };
    if (isAutomatic && pin?.list(pin.top.gitDir).some((name) => UNFINISHED.test(name))) return { outcome: 'merging' };

    const comparison = new Comparison(this.workspace, next);
    const found = await comparison.diffEntries(['/']);
    const repositories = new Repositories(next, found);
    const isInGit = (path: string): boolean => repositories.of(path) !== undefined;
    const all = await findRenamesByContent(comparison, found, (path) => !isInGit(path));
    if (isMounted && all.some(({ path, after }) => after && repositories.isLock(path))) return undefined;
    const isStale = (diffEntry: DiffEntry): boolean => differsFrom(next, diffEntry);

    const shared = sharedRepositories(comparison, repositories, all);
    const [merging, offering] = [new RepositoryUpdate(), new RepositoryUpdate()];
    const facts = { merged: new Set<string>(), taken: new Set<string>() };
    let [isBehind, hasRef] = [false, false];
    for (const repository of shared) {
      await RepositorySides.use(comparison, repository, all, async (sides) => {
        if (await RepositoryUpdate.isBehind(sides)) {
          isBehind = true;
          hasRef = (await offering.offerRef(sides)) || hasRef;
          return;
        }
        for (const path of await sides.mergedWithGit(host)) facts.merged.add(path);
        for (const path of await takenByProject(sides, all)) facts.taken.add(path);
        await merging.merge(sides, isStale);
      });
    }
    if (isAutomatic && old && pin && !isOnSameBranch(old, pin))
      return { outcome: 'other-branch', branch: pin.top.branch, ...(isBehind && { hasOwnCommits: true }) };
    const inGit = all.filter(({ path }) => isInGit(path));
    if (isBehind) {
      const work = { digest: digestOf(inGit), files: [], plan: emptyPlan(), repositories: offering };
      if (offering.writes.size + offering.drops.length > 0 && !(await this.commit(comparison, work, old, false, inGit)))
        return undefined;
      return { outcome: 'own-commits', ref: hasRef ? PROJECT_REF.slice('refs/'.length) : undefined };
    }

    const working = all.filter(({ path }) => !isInGit(path));
    const ignored = await findIgnored(this.workspace, working, []);
    const reviewed = working.filter(({ path }) => !ignored.has(path));
    const isDeletedDirectory = ({ path, before, after }: DiffEntry): boolean =>
      !after && isDirectory(before) && isDirectory(next.stat(path));
    const changes = reviewed.filter((diffEntry) => diffEntry.isChange && !isDeletedDirectory(diffEntry));
    const planWith = (resolution?: Resolution): Promise<Plan> =>
      new Planner(comparison, repositories, resolution, facts).make(all, changes);
    if (options.shown !== undefined) {
      const refusal = refusalOf(await planWith(), all, next);
      if (refusal && refusal.digest !== options.shown) throw refusal;
    }
    const plan = await planWith(options.conflicts);
    const refusal = refusalOf(plan, all, next);
    if (refusal && !isAutomatic) throw refusal;
    if (refusal) return { outcome: 'conflict', conflicts: plan.conflicts };
    const isAffected = (each: DiffEntry): boolean =>
      isStale(each) || plan.merged.has(each.path) || plan.declined.has(each.path);
    const files = [
      ...inGit.filter((each) => !each.isChange && isStale(each)),
      ...reviewed.filter((each) => !each.leftOutBy && (isAffected(each) || isDeletedDirectory(each))),
    ];
    if (pin?.id === old?.id && !files.some(isAffected) && merging.writes.size + merging.rebases.length === 0)
      return { outcome: 'current' };
    const arrived = old && pin ? filesChanged(old, pin) : [];
    const watched = [...inGit, ...files];
    const isVisible =
      arrived.length + plan.merged.size + plan.settled.length > 0 ||
      old?.top.commit !== pin?.top.commit ||
      old?.top.branch !== pin?.top.branch;
    const work = { digest: digestOf(watched), files, plan, repositories: merging };
    if (!(await this.commit(comparison, work, pin, isVisible && !isAutomatic, watched, { all, arrived })))
      return undefined;
    if (!isVisible) return { outcome: 'current' };
    return {
      outcome: 'updated',
      commits: old && pin ? await countCommits(host, old, pin) : 0,
      files: new Set([...arrived, ...plan.merged]).size,
      branch: old?.top.branch === pin?.top.branch ? undefined : (pin?.top.branch ?? pin?.top.commit?.slice(0, 12)),
      merged: [...plan.merged],
      settled: plan.settled,
      unpinned: pin?.unstored.filter((path) => !old?.unstored.includes(path)) ?? [],
    };
  }

  /** Resolves to false if the workspace is no longer as it was planned for. */
  private commit(
    comparison: Comparison,
    { digest, files, plan, repositories }: Work,
    pin: PinnedProject | undefined,
    isUndoable: boolean,
    watched: readonly DiffEntry[],
    planned?: { all: readonly DiffEntry[]; arrived: readonly string[] },
  ): Promise<boolean> {
    const { layers, owner } = this.workspace;
    const { store, pins, tree, originals } = layers;
    return this.workspace.write(async () => {
      const isMounted = await store.leases.isHeld('serve');
      const now = new Map((await comparison.list(['/'])).map((diffEntry) => [diffEntry.path, diffEntry]));
      const known = new Set(planned?.all.map(({ path }) => path));
      const isNew = (path: string): boolean => now.has(path) && !known.has(path);
      if (digestOf(watched.flatMap(({ path }) => now.get(path) ?? [])) !== digest) return false;
      if (
        planned &&
        (planned.arrived.some(isNew) || [...now.keys()].some((path) => isNew(path) && path.includes('/.git/')))
      )
        return false;
      for (const { stored } of files)
        if (stored && (await tree.inodes.holds.isOpenForWriting(stored.ino))) return false;
      if (pin && !(await pins?.has(pin))) return false;
      if (isUndoable) await store.snapshots.take(owner, 'update', { label: 'update' });
      await pins?.switchTo(pin);
      const writer = new FileUpdate(layers, comparison, owner);
      await writer.merge(files, plan, planned?.all ?? []);
      for (const { path } of repositories.drops.toReversed()) await followBelow(layers, path, isMounted);
      for (const { path } of repositories.rebases) await originals.rebase(path, layers.project.stat(path));
      for (const [path, bytes] of repositories.writes) await writer.write(path, bytes);
      if (planned) await originals.revealAdditions();
      await pins?.sweep();
      store.invalidateCaches();
      const detail = { commit: pin?.top.commit, merged: plan.merged.size };
      await store.audit.append(owner, { op: 'update', path: '/', detail });
      return true;
    }, CONSISTENT);
  }

  private hasStaleOriginals(project: Project): Promise<boolean> {
    const { rows } = this.layers.store;
    return this.workspace.read(async () => {
      for await (const { path, stamp, mode } of rows.walk(ORIGINALS))
        if (!isDirectory({ mode }) && project.stat(path)?.stamp !== stamp) return true;
      return false;
    });
  }
}

/** Whether the project has something else at a path than what the workspace's change began from. */
function differsFrom(project: Project, { path, original }: DiffEntry): boolean {
  const current = project.stat(path);
  if (!original || !current) return original !== undefined || current !== undefined;
  return isDirectory(original)
    ? current.mode !== original.mode
    : wasNeverSeen(original) || current.stamp !== original.stamp;
}

function isOnSameBranch({ top: old }: PinnedProject, { top }: PinnedProject): boolean {
  return top.branch === old.branch && (top.branch !== undefined || top.commit === old.commit);
}

async function countCommits(host: Project, { top: old }: PinnedProject, { top }: PinnedProject): Promise<number> {
  if (top.commit === undefined || top.commit === old.commit) return 0;
  const range = old.commit === undefined ? top.commit : `${old.commit}..${top.commit}`;
  return Number((await tryGit(['rev-list', '--count', '--end-of-options', range], { cwd: host.root })) ?? 0);
}

function refusalOf({ conflicts }: Plan, all: readonly DiffEntry[], project: Project): UpdateRefused | undefined {
  if (conflicts.length === 0) return undefined;
  const paths = new Set(conflicts.map(({ path }) => path));
  const theirs = all.filter(({ path }) => paths.has(path));
  return new UpdateRefused(
    conflicts,
    digestOf(
      theirs,
      conflicts,
      [...paths].map((path) => project.stat(path)?.stamp),
    ),
  );
}
