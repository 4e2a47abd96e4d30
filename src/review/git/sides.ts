import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { baseName, childPath, OUTSIDE_GIT, parentPath } from '../../base/paths.js';
import { isFile, S_IFREG } from '../../fs/mode.js';
import { type Checkout, checkoutAt, dotGitOf, nameIn } from '../../fs/overlay/git/checkouts.js';
import { GitIndex, INDEX_LIMIT } from '../../fs/overlay/git/git-index.js';
import type { Project } from '../../fs/overlay/project.js';
import { records, tryGit } from '../../platform/git.js';
import { readSmall, type Version, versionOf } from '../diff/change.js';
import type { Comparison, DiffEntry } from '../diff/comparison.js';
import { parseConfig } from './config.js';
import {
  commitOf,
  copyTo,
  REF_STORAGE,
  type Refs,
  refFilesIn,
  Scratch,
  ScratchRepository,
  type Side,
  STASH,
  targetOf,
} from './scratch.js';

/** Where an update leaves the project's HEAD for a workspace that has commits of its own. No apply delivers it. */
export const PROJECT_REF = 'refs/sluice/project';

/** One state of a repository. */
export interface RepositoryState {
  readonly side: Side;
  readonly git: ScratchRepository;
  readonly refs: Refs;
  /** What the checkout's HEAD names, and the commit that this comes to. */
  readonly head: string | undefined;
  readonly commit: string | undefined;
}

/** A repository that is on both sides: as the workspace found it, as the workspace has it, and as the project has it. */
export class RepositorySides {
  base!: RepositoryState;
  workspace!: RepositoryState;
  host!: RepositoryState;
  /** The checkout that the repository belongs to, unless it is bare. */
  readonly checkout: Checkout | undefined;
  /** Where in the repository that checkout's HEAD and index are: empty, or `worktrees/ID/`. */
  readonly own: string;
  /** Set if the project has merged the workspace's commits: the commit that they began from. */
  mergedSince: string | undefined;

  private constructor(
    readonly comparison: Comparison,
    readonly repository: string,
    /** By their names in the repository. */
    readonly diffEntries: ReadonlyMap<string, DiffEntry>,
    readonly scratch: Scratch,
    checkout: Checkout | undefined,
  ) {
    this.checkout = checkout;
    this.own = checkout && checkout.gitDir !== repository ? `${nameIn(repository, checkout.gitDir)}/` : '';
  }

  /** `all` holds the workspace's diff entries in the repository, and may hold others. */
  static async use<T>(
    comparison: Comparison,
    repository: string,
    all: readonly DiffEntry[],
    work: (sides: RepositorySides) => Promise<T>,
  ): Promise<T> {
    const { host } = comparison;
    const inside = all.filter(({ path }) => path.startsWith(childPath(repository, '')));
    const diffEntries = new Map(inside.map((diffEntry) => [nameIn(repository, diffEntry.path), diffEntry]));
    const scratch = await Scratch.make(host, repository, diffEntries);
    try {
      const sides = new RepositorySides(
        comparison,
        repository,
        diffEntries,
        scratch,
        await checkoutOf(host, repository),
      );
      [sides.base, sides.workspace, sides.host] = await Promise.all([
        sides.stateOf(sides.throughChanges('before')),
        sides.stateOf(sides.throughChanges('after')),
        sides.stateOf({
          file: (name) => comparison.inProject(sides.pathOf(name), host),
          refFiles: refFilesIn(host, repository),
        }),
      ]);
      await sides.noteMergedCommits();
      return await work(sides);
    } finally {
      scratch.remove();
    }
  }

  /** Whether the workspace has committed, or has moved its HEAD in another way. */
  get hasOwnHead(): boolean {
    return this.workspace.head !== this.base.head || this.workspace.commit !== this.base.commit;
  }

  get hasHostMovedHead(): boolean {
    return this.host.head !== this.base.head || this.host.commit !== this.base.commit;
  }

  pathOf(name: string): string {
    return childPath(this.repository, name);
  }

  /** The refs and HEADs that the workspace made, moved or deleted, and that the project doesn't have so already. */
  movedRefs(): Map<string, string | undefined> {
    const { base, workspace, host } = this;
    const names = [...new Set([...base.refs.keys(), ...workspace.refs.keys()])].filter((name) => {
      const [then, here, there] = [base, workspace, host].map(({ refs }) => refs.get(name));
      // Where both sides have fetched, the person's view of the remote stands.
      const givesWay = name.startsWith('refs/remotes/') && there !== then;
      return here !== then && here !== there && name !== PROJECT_REF && name !== STASH && !givesWay;
    });
    return new Map(names.map((name) => [name, workspace.refs.get(name)]));
  }

  /** Whether setting these would take anything from the project that it has gained meanwhile. */
  async wouldLoseRefs(moved: ReadonlyMap<string, string | undefined>): Promise<boolean> {
    for (const [name, value] of moved) {
      const there = this.host.refs.get(name);
      if (there === this.base.refs.get(name)) continue;
      if (!name.startsWith('refs/heads/') || !there || !(await this.workspace.git.isAncestor(there, value)))
        return true;
    }
    return false;
  }

  /** The stashes that the workspace made, newest first, each with its place in the workspace's list. */
  async newStashes(): Promise<{ id: string; message: string; position: number }[]> {
    if (!this.workspace.refs.has(STASH)) return [];
    const known = new Set([...(await this.base.git.stashes()), ...(await this.host.git.stashes())].map(({ id }) => id));
    const stashes = (await this.workspace.git.stashes()).map((stash, position) => ({ ...stash, position }));
    return stashes.filter(({ id }) => !known.has(id));
  }

  /** The project's ref files with the workspace's moves and stashes on top. Resolves to the files that differ. */
  async replay(
    moved: ReadonlyMap<string, string | undefined>,
    reason: string,
  ): Promise<Map<string, Buffer | undefined>> {
    const stashes = await this.newStashes();
    await this.host.git.update(moved, reason);
    for (const stash of stashes.reverse()) await this.host.git.pushStash(stash);
    return this.host.git.written();
  }

  /** Whether the workspace has merged or rebased onto the commit that the project has moved on to. */
  async hasCaughtUp(): Promise<boolean> {
    const { base, workspace, host } = this;
    // A workspace that follows builds on the project's commits without having seen their files.
    if (this.comparison.project.kind === 'live' || host.commit === base.commit || !this.hasOwnHead) return false;
    return workspace.git.isAncestor(host.commit, workspace.commit);
  }

  /** The files that the workspace has merged with git already, just as the project has them. */
  async mergedWithGit(host: Project): Promise<string[]> {
    const { checkout } = this;
    if (!checkout || !(await this.hasCaughtUp())) return [];
    const cwd = host.locate(checkout.root);
    const status = await tryGit(['status', '--porcelain', '-z', '--no-renames', '-uno'], { cwd });
    const dirty = new Set(records(status ?? Buffer.alloc(0)).map((line) => line.slice(3)));
    // Git's status says nothing of these, nor of a file that is no longer tracked.
    for (const { name } of (await this.index(this.host))?.unwatched() ?? []) dirty.add(name);
    const committed = status ? await this.host.git.differences(this.base.commit, this.host.commit) : [];
    return [...committed].flatMap(([name, { after }]) => {
      const path = childPath(checkout.root, name);
      return dirty.has(name) || (!after && host.stat(path)) ? [] : path;
    });
  }

  async index(state: RepositoryState): Promise<GitIndex | undefined> {
    if (state !== this.base || this.mergedSince === undefined)
      return GitIndex.parse(await readSmall(state.side.file(`${this.own}index`), INDEX_LIMIT));
    const env = { GIT_INDEX_FILE: this.scratch.newPath() };
    await this.host.git.git(['read-tree', state.commit as string], '', env);
    return GitIndex.parse(readFileSync(env.GIT_INDEX_FILE));
  }

  /** Whether the project's index has just the files of its HEAD. */
  async hostStagesNothing(): Promise<boolean> {
    const { side, git, commit } = this.host;
    const env = { GIT_INDEX_FILE: this.scratch.newPath() };
    if (commit === undefined || !(await copyTo(env.GIT_INDEX_FILE, side.file(`${this.own}index`)))) return false;
    return git.git(['diff-index', '--cached', '--quiet', commit, '--'], '', env).then(
      () => true,
      () => false,
    );
  }

  /** Whether this is a file of many refs, whose version in the workspace would undo what the person has done to others. */
  wouldHideRefs(name: string): boolean {
    const { base, host } = this;
    const isSame = (): boolean =>
      base.refs.size === host.refs.size && [...base.refs].every(([ref, id]) => host.refs.get(ref) === id);
    return /packed-refs$|reftable\//.test(name) && !isSame();
  }

  /** Whether a file holds refs or their logs, and is not part of a worktree that only one side has. */
  holdsSharedRefs(name: string): boolean {
    const head = `${/^worktrees\/[^/]+\//.exec(name)?.[0] ?? ''}HEAD`;
    return REF_STORAGE.test(name) && [this.workspace, this.host].every(({ side }) => side.file(head));
  }

  /** Whether a HEAD belongs to a checkout whose working files the workspace doesn't have. */
  isElsewhere(head: string): boolean {
    if (head === `${this.own}HEAD` || !this.host.refs.has(head)) return false;
    return head === 'HEAD'
      ? this.own !== ''
      : dotGitOf(this.comparison.host, parentPath(this.pathOf(head))) === undefined;
  }

  /** A change that puts these bytes in the project's repository, or without any deletes the file. */
  write(name: string, bytes: Uint8Array | undefined): DiffEntry {
    const path = this.pathOf(name);
    const current = this.comparison.host.stat(path);
    const mode = S_IFREG | ((this.host.side.file('HEAD')?.mode ?? 0o644) & 0o666);
    return {
      path,
      original: current && { path, mode: current.mode, size: current.size, stamp: current.stamp, sha256: null },
      before: this.host.side.file(name),
      after: bytes && versionOf(mode, bytes),
      stored: undefined,
      isChange: true,
    };
  }

  /** Commits that the project's branch has merged are common ground, and no longer the workspace's own. */
  private async noteMergedCommits(): Promise<void> {
    const { base, workspace, host } = this;
    const [branch, start, commit] = [targetOf(base.head), base.commit, workspace.commit];
    if (!branch || !start || !commit || workspace.head !== base.head || host.head !== base.head) return;
    if (commit === start || host.commit === start || !(await workspace.git.isAncestor(start, commit))) return;
    if (!(await workspace.git.isAncestor(commit, host.commit))) return;
    this.mergedSince = start;
    this.base = { ...base, commit, refs: new Map([...base.refs, [branch, commit]]) };
  }

  private async stateOf(side: Side): Promise<RepositoryState> {
    const git = await ScratchRepository.of(this.scratch, side);
    const refs = await git.refs();
    return { side, git, refs, head: refs.get(`${this.own}HEAD`), commit: commitOf(refs, `${this.own}HEAD`) };
  }

  private throughChanges(which: 'before' | 'after'): Side {
    const { comparison, diffEntries } = this;
    const file = (name: string): Version | undefined =>
      diffEntries.has(name) ? diffEntries.get(name)?.[which] : comparison.inProject(this.pathOf(name));
    const changed = [...diffEntries.keys()].filter(
      (name) => REF_STORAGE.test(name) && !/^(worktrees\/[^/]+\/)?logs\/|\.lock$/.test(name) && isFile(file(name)),
    );
    return { file, refFiles: [...new Set([...refFilesIn(comparison.project, this.repository), ...changed])] };
  }
}

/** The checkout that a repository belongs to. Nothing for a bare one. */
export async function checkoutOf(host: Project, repository: string): Promise<Checkout | undefined> {
  let root: string | undefined = repository === OUTSIDE_GIT ? '/' : parentPath(repository);
  if (baseName(repository) !== '.git') {
    // A submodule's config names its checkout.
    const config = host.readFile(childPath(repository, 'config'), 2 ** 20);
    const named = config && (await parseConfig(config))?.findLast(({ key }) => key === 'core.worktree')?.value;
    root = named ? host.pathOf(resolve(host.locate(repository), named)) : undefined;
  }
  const checkout = root === undefined ? undefined : checkoutAt(host, root);
  return checkout?.commonDir === repository ? checkout : undefined;
}
