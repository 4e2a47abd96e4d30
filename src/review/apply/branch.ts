import { createReadStream, mkdirSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { SluiceError } from '../../base/errors.js';
import { compareNames } from '../../base/names.js';
import { ancestorsOf, baseName, childPath, isWithin, parentPath } from '../../base/paths.js';
import { type Checkout, checkoutAt } from '../../fs/overlay/git/checkouts.js';
import { git, tryGit } from '../../platform/git.js';
import type { Version } from '../diff/change.js';
import type { Comparison, DiffEntry } from '../diff/comparison.js';
import { obstacleToAdding } from '../git/arrival.js';
import { findUntrustedInCommits } from '../git/committed.js';
import { hasAllObjects, newObjects, PRUNED } from '../git/delivery.js';
import { objectIds } from '../git/scratch.js';
import { checkoutOf, RepositorySides } from '../git/sides.js';
import { StaleWork, undoesChange } from '../git/stale.js';
import { blobOf, TreeBuilder } from '../git/tree.js';
import type { Choice } from './choice.js';
import type { Objection } from './refusal.js';

export interface NewBranch {
  readonly name: string;
  /** The checkout whose repository has it: the project's, or a submodule. */
  readonly path: string;
  /** How many commits the project gains with it. */
  readonly commits: number;
  /** The last of them holds what the workspace had left uncommitted. */
  readonly hasUncommitted: boolean;
  /** The files in that commit that hold the person's uncommitted work too, since the workspace's edits build on it. */
  readonly withYourEdits: readonly string[];
}

/** Works out the objects and the ref that put a workspace's work on a new branch. Nothing in a checkout is written. */
export class BranchPlan {
  readonly writes: DiffEntry[] = [];
  /** The changes to working files that the branches have. */
  readonly applied: DiffEntry[] = [];
  readonly branches: NewBranch[] = [];
  readonly conflicts: Objection[] = [];
  readonly skipped: Objection[] = [];
  readonly untrusted: Objection[] = [];
  private readonly tops = new Map<string, string>([['/', '/']]);
  private readonly byPath: ReadonlyMap<string, DiffEntry>;

  /** `directory` is for the packs, and must last until they are applied. */
  constructor(
    private readonly comparison: Comparison,
    private readonly choice: Choice,
    private readonly name: string,
    private readonly directory: string,
  ) {
    this.byPath = new Map(choice.all.map((diffEntry) => [diffEntry.path, diffEntry]));
  }

  async make(): Promise<this> {
    const { host } = this.comparison;
    const top = checkoutAt(host, '/');
    if (!top) {
      throw new SluiceError(
        'not-a-repository',
        `${host.root} is not the top of a git checkout, so it can't take a branch. Nothing was applied.`,
        'Apply without --branch.',
      );
    }
    if (
      this.name.startsWith('-') ||
      this.name === 'HEAD' ||
      !(await tryGit(['check-ref-format', `refs/heads/${this.name}`], { cwd: '/' }))
    )
      throw new SluiceError(
        'usage',
        `"${this.name}" can't be a branch's name.`,
        'Use letters, digits and - _ / as in fix/login.',
      );
    await this.commitIn(top);
    this.writes.sort((a, b) => compareNames(a.path, b.path));
    this.applied.sort((a, b) => compareNames(a.path, b.path));
    return this;
  }

  /** Resolves to the branch's commit. Nothing if the workspace has no work in this checkout. */
  private commitIn(checkout: Checkout): Promise<string | undefined> {
    const { all, chosen, repositories } = this.choice;
    return RepositorySides.use(this.comparison, checkout.commonDir, all, async (sides) => {
      const { workspace, host } = sides;
      const files = chosen.filter(
        ({ path }) =>
          repositories.of(path) === undefined &&
          baseName(path) !== '.git' &&
          this.topOf(parentPath(path)) === checkout.root,
      );
      const changes = files.filter(({ isChange, before, after }) => isChange && (blobOf(before) ?? blobOf(after)));
      const submodules = await this.commitInSubmodules(checkout);
      if (!(await this.isSound(sides, changes))) return undefined;
      await this.noteOtherBranches(sides);
      const builder = new TreeBuilder(sides, checkout, this.byPath, this.conflicts);
      const tree = await builder.build(files, submodules);
      const parent = workspace.commit;
      const hasUncommitted = (await workspace.git.differences(parent, tree)).size > 0;
      if (!hasUncommitted && !sides.hasOwnHead) return undefined;
      const commit = hasUncommitted ? await this.commitTree(sides, checkout, tree, parent) : parent;
      if (commit === undefined) return undefined;
      this.refuseTaken(sides);
      this.untrusted.push(...(await findUntrustedInCommits(sides, [parent])));
      const range = [commit, ...objectIds(host.refs.values()).map((id) => `^${id}`), ''].join('\n');
      await this.pack(sides, range);
      await host.git.update(new Map([[`refs/heads/${this.name}`, commit]]), `sluice apply ${this.comparison.store.id}`);
      for (const [name, bytes] of host.git.written()) this.writes.push(sides.write(name, bytes));
      this.writes.push(...newObjects(sides).filter(({ path }) => isWithin(path, sides.pathOf('lfs'))));
      this.applied.push(...changes);
      const commits = Number(await workspace.git.ask(['rev-list', '--count', '--stdin'], range));
      this.branches.unshift({
        name: this.name,
        path: checkout.root,
        commits,
        hasUncommitted,
        withYourEdits: builder.withPersonsEdits,
      });
      return commit;
    });
  }

  /** Each submodule with work gets a branch of the same name. Resolves to their commits, by path. */
  private async commitInSubmodules(outer: Checkout): Promise<Map<string, string>> {
    const { all, chosen, repositories } = this.choice;
    const { host } = this.comparison;
    const working = chosen.filter(({ path, isChange }) => isChange && repositories.of(path) === undefined);
    const roots = new Set(
      working.flatMap(({ path }) => [...ancestorsOf(path)].filter((above) => this.topOf(above) === above)),
    );
    for (const repository of repositories.group(all.filter(({ isChange }) => isChange)).keys()) {
      const checkout = host.stat(repository) && (await checkoutOf(host, repository));
      if (checkout) roots.add(checkout.root);
    }
    const commits = new Map<string, string>();
    for (const root of roots) {
      if (root === '/' || this.topOf(parentPath(root)) !== outer.root) continue;
      const checkout = checkoutAt(host, root);
      const commit = checkout && checkout.gitDir === checkout.commonDir ? await this.commitIn(checkout) : null;
      if (commit) commits.set(root, commit);
      if (commit === null)
        this.skipped.push({ path: root, reason: 'it is a checkout of its own, which a branch has no place for' });
    }
    return commits;
  }

  private async isSound(sides: RepositorySides, changes: readonly DiffEntry[]): Promise<boolean> {
    const path = sides.repository;
    const stale = await StaleWork.in(sides, this.choice.all);
    const [undone] = [...((await stale?.undoneByCommits()) ?? []), ...((await stale?.revertedFiles(changes)) ?? [])];
    const obstacle = await obstacleToAdding(sides);
    if (undone) this.conflicts.push({ path, reason: undoesChange(undone) });
    else if (obstacle) this.conflicts.push({ path, reason: `can't take the workspace's commits, since ${obstacle}` });
    else if (!(await hasAllObjects(sides, objectIds([sides.workspace.commit]))))
      this.conflicts.push({ path, reason: PRUNED });
    return !this.conflicts.some((conflict) => conflict.path === path);
  }

  private async noteOtherBranches(sides: RepositorySides): Promise<void> {
    const { git, commit } = sides.workspace;
    for (const [ref, id] of sides.movedRefs()) {
      if (!ref.startsWith('refs/heads/') || (await git.isAncestor(id, commit))) continue;
      const reason = `the workspace's HEAD lacks its branch ${ref.slice('refs/heads/'.length)}, which only an apply without --branch delivers`;
      this.skipped.push({ path: sides.repository, reason });
    }
  }

  private refuseTaken({ host }: RepositorySides): void {
    const wanted = `refs/heads/${this.name}`;
    const taken = [...host.refs.keys()].find((name) => isWithin(name, wanted) || isWithin(wanted, name));
    if (taken === undefined) return;
    const cause = `There is already a branch ${taken.slice('refs/heads/'.length)}. Nothing was applied.`;
    throw new SluiceError('EEXIST', cause, 'Choose another name, or delete that branch first.');
  }

  /** In the person's name, as their own configuration gives it. */
  private async commitTree(
    { scratch }: RepositorySides,
    { root }: Checkout,
    tree: string,
    parent: string | undefined,
  ): Promise<string> {
    const { host, store } = this.comparison;
    const options = { cwd: host.locate(root), env: { GIT_OBJECT_DIRECTORY: scratch.objects } };
    if (!(await tryGit(['var', 'GIT_AUTHOR_IDENT'], options))) {
      const cause = "git doesn't know your name, so the uncommitted work can't be committed. Nothing was applied.";
      throw new SluiceError('git', cause, 'Set it: git config user.name NAME; git config user.email ADDRESS');
    }
    const message = `Add the uncommitted work of ${store.id}`;
    return (await git(['commit-tree', '-m', message, ...(parent ? ['-p', parent] : []), tree], options))
      .toString()
      .trim();
  }

  /** One pack with just what the branch needs. */
  private async pack(sides: RepositorySides, range: string): Promise<void> {
    const lenient = sides.scratch.isPartial ? ['--missing=allow-any'] : [];
    const directory = join(this.directory, String(this.branches.length));
    mkdirSync(directory);
    await sides.workspace.git.git(
      ['pack-objects', '--revs', '--quiet', '--non-empty', ...lenient, `${directory}/pack`],
      range,
    );
    for (const name of readdirSync(directory)) {
      const file = join(directory, name);
      const write = sides.write(`objects/pack/${name}`, Buffer.alloc(0));
      const mode = (write.after as Version).mode & ~0o222;
      if (!write.before)
        this.writes.push({
          ...write,
          after: { mode, size: statSync(file).size, content: async () => createReadStream(file) },
        });
    }
  }

  /** The top of the checkout that holds a directory, in the workspace or in the project. */
  private topOf(directory: string): string {
    let top = this.tops.get(directory);
    if (top === undefined) {
      const dotGit = childPath(directory, '.git');
      const isTop = this.byPath.get(dotGit)?.after ?? this.comparison.project.stat(dotGit);
      top = isTop ? directory : this.topOf(parentPath(directory));
      this.tops.set(directory, top);
    }
    return top;
  }
}
