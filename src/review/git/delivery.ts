import { parentPath } from '../../base/paths.js';
import { isFile } from '../../fs/mode.js';
import { earliestMadeNs } from '../../fs/overlay/direct-periods.js';
import { dotGitOf, nameIn } from '../../fs/overlay/git/checkouts.js';
import type { Attr } from '../../fs/vfs.js';
import { Planner } from '../apply/plan.js';
import { readWhole } from '../diff/change.js';
import type { DiffEntry } from '../diff/comparison.js';
import { Arrival, type DivergedRepository, formatChanges, obstacleToAdding } from './arrival.js';
import { isSetting, type Repositories } from './repositories.js';
import { isHead, OBJECT, objectIds, readText, targetOf } from './scratch.js';
import { PROJECT_REF, type RepositorySides } from './sides.js';

export const LOOSE_OBJECT = /^objects\/[0-9a-f]{2}\/[0-9a-f]+$/;
/** What git only leaves behind as a convenience. Where both sides wrote one, the person's stays. */
export const LEFTOVER = /^(worktrees\/[^/]+\/)?((ORIG|FETCH|REBASE)_HEAD|AUTO_MERGE|\w+_EDITMSG|gc\.log|info\/refs)$/;
/** Each checkout has its own of these. */
const PER_CHECKOUT = /^([A-Z_]+|index|logs\/HEAD|config\.worktree|(rebase-\w+|sequencer)(\/.*)?)$/s;

/** An apply that moves the person's HEAD to another branch. Each side is a branch's name, or a commit's id. */
export interface HeadMove {
  /** The top of the checkout. */
  readonly path: string;
  readonly from: string;
  readonly to: string;
}

export interface Delivery {
  readonly writes: DiffEntry[];
  readonly diverged?: DivergedRepository;
  readonly headMove?: HeadMove | undefined;
  /** Why nothing can be delivered. It reads on from the repository's path. */
  readonly obstacle?: string;
}

const changedAtNs = ({ ctime, ctimeNsec }: Attr): bigint => BigInt(ctime) * 1_000_000_000n + BigInt(ctimeNsec);
const shortName = (head = ''): string => targetOf(head)?.replace(/^refs\/heads\//, '') ?? head.slice(0, 12);

/** The workspace's objects that the project lacks. None is ever deleted, since the sandbox can't see all that needs one. */
export function newObjects({ diffEntries, host }: RepositorySides): DiffEntry[] {
  return [...diffEntries].flatMap(([name, diffEntry]) => {
    // Git only touches an object that it finds, and the person may have pruned that one since.
    const isWanted = OBJECT.test(name) && isFile(diffEntry.after) && (diffEntry.isChange || LOOSE_OBJECT.test(name));
    return isWanted && !host.side.file(name)
      ? { ...diffEntry, original: undefined, before: undefined, isChange: true }
      : [];
  });
}

/** Whether the commits that the workspace would add have all that they build on. */
export async function hasAllObjects(sides: RepositorySides, tips: readonly string[]): Promise<boolean> {
  if (tips.length === 0 || (await readText(sides.diffEntries.get('objects/info/alternates')?.after)) !== '')
    return true;
  await sides.scratch.addOwnObjects();
  const known = objectIds(sides.host.refs.values()).map((id) => `^${id}`);
  const check = [
    'rev-list',
    '--objects',
    '--quiet',
    ...(sides.scratch.isPartial ? ['--missing=allow-any'] : []),
    '--stdin',
  ];
  return (await sides.workspace.git.ask(check, `${[...tips, ...known].join('\n')}\n`)) !== undefined;
}

export const PRUNED = 'has commits here that build on objects which the project has pruned since';

/** Decides how the state of one repository arrives: in place of the person's, or beside it. */
export class RepositoryDelivery {
  /** By name, without objects and what is never delivered. */
  private readonly changes = new Map<string, DiffEntry>();

  constructor(
    private readonly sides: RepositorySides,
    private readonly repositories: Repositories,
    /** The changes that are being applied, in any part of the project. */
    private readonly chosen: ReadonlyMap<string, DiffEntry>,
  ) {
    for (const [name, diffEntry] of sides.diffEntries) {
      const isOwn = chosen.has(diffEntry.path) && repositories.of(diffEntry.path) === sides.repository;
      if (isOwn && diffEntry.isChange && this.isDeliverable(name, diffEntry)) this.changes.set(name, diffEntry);
    }
  }

  /** `isSparser` says that the workspace's checkout leaves out files which the person's has. */
  async plan(isSparser: boolean): Promise<Delivery> {
    const { sides, changes } = this;
    const moved = sides.movedRefs();
    if (!(await hasAllObjects(sides, objectIds(moved.values())))) return { writes: [], obstacle: PRUNED };
    const planner = new Planner(sides.comparison, this.repositories);
    const { conflicts } = await planner.make([...sides.diffEntries.values()], [...changes.values()]);
    const colliding = new Set(conflicts.map(({ path }) => path));
    const inPlace = isSparser ? undefined : await this.inPlace(moved, colliding);
    if (inPlace) return { writes: [...newObjects(sides), ...inPlace], headMove: this.headMove() };
    const obstacle = await obstacleToAdding(sides);
    if (obstacle) return { writes: [], obstacle: `changed here and in the project, and ${obstacle}` };
    const arrival = new Arrival(sides, sides.comparison.store.id);
    const { writes, report } = await arrival.plan(changes, colliding, isSparser ? 'sparse' : 'both-changed');
    return { writes: [...newObjects(sides), ...writes], diverged: report };
  }

  private isDeliverable(name: string, { before, after }: DiffEntry): boolean {
    const { sides } = this;
    // Some agents' own sandboxes leave empty placeholders behind.
    if (!before && after?.size === 0 && isFile(after) && /^(objects\/info\/)?[^/]+$/.test(name)) return false;
    if (/^(lfs\/)?objects(\/|$)/.test(name)) return name === 'objects/info/alternates' && after !== undefined;
    if (PER_CHECKOUT.test(name)) return !sides.isElsewhere('HEAD');
    const worktree = /^worktrees\/[^/]+/.exec(name)?.[0];
    if (name === 'worktrees') return after !== undefined;
    if (!worktree || !sides.host.side.file(worktree)) return true;
    if (sides.isElsewhere(`${worktree}/HEAD`)) return false;
    // A registration goes only together with its checkout.
    const dotGit = dotGitOf(sides.comparison.host, sides.pathOf(worktree));
    const isRemoved = !sides.workspace.side.file(`${worktree}/HEAD`);
    return (
      !isRemoved ||
      !dotGit ||
      !sides.comparison.host.stat(dotGit) ||
      (this.chosen.has(dotGit) && !this.chosen.get(dotGit)?.after)
    );
  }

  /** Nothing if the person has done something that the workspace's state would undo. */
  private async inPlace(
    moved: Map<string, string | undefined>,
    colliding: ReadonlySet<string>,
  ): Promise<DiffEntry[] | undefined> {
    const { sides, changes } = this;
    const { base, workspace, host } = sides;
    const elsewhere = [...host.refs].filter(([name]) => isHead(name) && sides.isElsewhere(name));
    if (elsewhere.some(([, value]) => moved.has(targetOf(value) ?? ''))) return undefined;
    for (const [name] of elsewhere) moved.delete(name);
    const isAhead = host.head === base.head && host.head === workspace.head && (await sides.hasCaughtUp());
    if (!isAhead && (sides.hasHostMovedHead || (await this.hasHostMovedHeadUnseen()))) return undefined;
    if (await sides.wouldLoseRefs(moved)) return undefined;

    const refFiles = [...changes].filter(([name]) => sides.holdsSharedRefs(name));
    const refNames = new Set(refFiles.map(([name]) => name));
    const writes: DiffEntry[] = [];
    for (const [name, diffEntry] of changes) {
      if (refNames.has(name) || (colliding.has(diffEntry.path) && LEFTOVER.test(name))) continue;
      if (!colliding.has(diffEntry.path)) writes.push(diffEntry);
      else if (isAhead && name === `${sides.own}index` && diffEntry.after && (await sides.hostStagesNothing()))
        writes.push(sides.write(name, await readWhole(diffEntry.after)));
      else return undefined;
    }
    const mustReplay =
      workspace.refs.has(PROJECT_REF) ||
      refFiles.some(([name, { path }]) => colliding.has(path) || sides.wouldHideRefs(name));
    if (!mustReplay) return [...writes, ...refFiles.map(([, diffEntry]) => diffEntry)];
    if ((await formatChanges(sides)).length > 0) return undefined;
    const written = await sides.replay(moved, `sluice apply ${sides.comparison.store.id}`);
    return [...writes, ...[...written].map(([name, bytes]) => sides.write(name, bytes))];
  }

  /** A workspace that follows shows the person's HEAD as if it had always been so. Only its time tells. */
  private async hasHostMovedHeadUnseen(): Promise<boolean> {
    const { comparison, own, host } = this.sides;
    if (comparison.project.kind !== 'live') return false;
    const state = [...this.changes.values()].filter(({ path }) => !isSetting(this.sides.repository, path));
    // A deletion has no time of its own, but its directory has.
    const times = state.flatMap(({ path, stored }) => {
      const dated = stored ?? this.sides.diffEntries.get(nameIn(this.sides.repository, parentPath(path)))?.stored;
      return dated ? changedAtNs(dated) : [];
    });
    const [firstStored] = times.sort((a, b) => Number(a - b));
    if (firstStored === undefined) return false;
    const since = await earliestMadeNs(comparison.store, firstStored);
    return [`${own}HEAD`, targetOf(host.head) ?? 'HEAD', `${own}logs/HEAD`].some(
      (name) => !this.changes.has(name) && (comparison.host.stat(this.sides.pathOf(name))?.raw.ctimeNs ?? 0n) > since,
    );
  }

  private headMove(): HeadMove | undefined {
    const { checkout, host, workspace } = this.sides;
    if (!checkout || host.head === workspace.head || !(targetOf(host.head) ?? targetOf(workspace.head)))
      return undefined;
    return { path: checkout.root, from: shortName(host.head), to: shortName(workspace.head) };
  }
}
