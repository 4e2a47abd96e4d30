import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { GitIndex } from '../../fs/overlay/git/git-index.js';
import { records } from '../../platform/git.js';
import type { DiffEntry } from '../diff/comparison.js';
import { mergeText } from '../diff/merge.js';
import { LEFTOVER, LOOSE_OBJECT } from '../git/delivery.js';
import { copyTo } from '../git/scratch.js';
import { PROJECT_REF, type RepositorySides } from '../git/sides.js';

export const UNFINISHED = /^((MERGE|CHERRY_PICK|REVERT)_HEAD|rebase-merge|rebase-apply|sequencer)$/;
const REASON = 'sluice update';

/** What an update does to the workspace's changes in git directories. */
export class RepositoryUpdate {
  /** These give way to the project's. */
  readonly drops: DiffEntry[] = [];
  /** These stay, and count as changes to the project's newer version. */
  readonly rebases: DiffEntry[] = [];
  /** By path, written after the drops. One without bytes is deleted. */
  readonly writes = new Map<string, Uint8Array | undefined>();

  /** Whether the workspace's HEAD lacks commits of the project's, and can't simply move on to them. */
  static async isBehind(sides: RepositorySides): Promise<boolean> {
    const { base, workspace, host, diffEntries, own } = sides;
    const isUnfinished = [...diffEntries].some(
      ([name, { after, isChange }]) =>
        isChange && after && name.startsWith(own) && UNFINISHED.test(name.slice(own.length)),
    );
    if (await sides.wouldLoseRefs(sides.movedRefs())) return true;
    if (!sides.hasOwnHead && !isUnfinished) return false;
    // Merging the files would hide from an apply that a commit was made without them.
    if (sides.comparison.project.kind === 'live') return true;
    if (!sides.hasHostMovedHead) return false;
    return isUnfinished || host.head !== base.head || !(await workspace.git.isAncestor(host.commit, workspace.commit));
  }

  /** Leaves the project's HEAD where the workspace can merge it. Resolves to whether it has anything new. */
  async offerRef(sides: RepositorySides): Promise<boolean> {
    const { workspace, host } = sides;
    if (await workspace.git.isAncestor(host.commit, workspace.commit)) return false;
    this.restoreObjects(sides);
    if (workspace.refs.get(PROJECT_REF) !== host.commit)
      await workspace.git.update(new Map([[PROJECT_REF, host.commit]]), REASON);
    for (const [name, bytes] of workspace.git.written()) this.writes.set(sides.pathOf(name), bytes);
    return true;
  }

  /** Puts the workspace's refs, stashes and staged changes on top of the project's. `isStale` tells where that has changed. */
  async merge(sides: RepositorySides, isStale: (diffEntry: DiffEntry) => boolean): Promise<void> {
    this.restoreObjects(sides);
    await this.dropMergedObjects(sides);
    const refFiles = [...sides.diffEntries].filter(([name]) => sides.holdsSharedRefs(name));
    if (refFiles.some(([name, diffEntry]) => isStale(diffEntry) || sides.wouldHideRefs(name))) {
      this.drops.push(...refFiles.map(([, diffEntry]) => diffEntry));
      for (const [name, bytes] of await sides.replay(sides.movedRefs(), REASON))
        this.writes.set(sides.pathOf(name), bytes);
    }
    const index = sides.diffEntries.get(`${sides.own}index`);
    if (!index?.isChange || !isStale(index)) return;
    const isCovered = async (): Promise<boolean> => (await sides.hasCaughtUp()) && sides.hostStagesNothing();
    if ((await sides.comparison.hostStagesTheSame(index.path, index.before)) || (await isCovered()))
      this.rebases.push(index);
    else if (!sides.hasOwnHead) await this.mergeIndex(sides, index);
  }

  /** A `git gc` in the workspace deletes the objects of commits that it doesn't know yet. */
  private restoreObjects({ diffEntries }: RepositorySides): void {
    for (const [name, diffEntry] of diffEntries)
      if (name.startsWith('objects/') && !diffEntry.after) this.drops.push(diffEntry);
  }

  /** What is left of commits that the project has merged would otherwise count as changes for ever. */
  private async dropMergedObjects({ diffEntries, host, base, mergedSince }: RepositorySides): Promise<void> {
    if (mergedSince === undefined) return;
    const listed = await host.git.git(['rev-list', '--objects', '--no-object-names', `${mergedSince}..${base.commit}`]);
    const merged = new Set(records(listed, '\n').map((id) => `objects/${id.slice(0, 2)}/${id.slice(2)}`));
    const kept = [...diffEntries.keys()].filter((name) => LOOSE_OBJECT.test(name) && !merged.has(name));
    const needed = new Set(kept.map((name) => dirname(name)));
    for (const [name, diffEntry] of diffEntries) {
      const isEmptied = /^objects\/[0-9a-f]{2}$/.test(name) && !needed.has(name);
      if (diffEntry.after && (merged.has(name) || isEmptied || LEFTOVER.test(name))) this.drops.push(diffEntry);
    }
  }

  private async mergeIndex(sides: RepositorySides, diffEntry: DiffEntry): Promise<void> {
    const { scratch, host } = sides;
    const [base, here, there] = await Promise.all(
      [sides.base, sides.workspace, host].map((state) => sides.index(state)),
    );
    const env = { GIT_INDEX_FILE: scratch.newPath() };
    if (!here || !there || [base, here, there].some((index) => index?.extensions.has('link'))) return;
    await copyTo(env.GIT_INDEX_FILE, host.side.file(`${sides.own}index`));
    const stagedSince = (index: GitIndex): Set<string> =>
      base?.differences(index) ?? new Set([...index.entries()].map(({ name }) => name));
    const restaged = stagedSince(there);
    const lines: string[] = [];
    for (const name of stagedSince(here)) {
      const entry = here.find(name);
      const id = restaged.has(name)
        ? await this.mergeBlobs(
            sides,
            [base, here, there].map((index) => index?.find(name)?.id),
          )
        : entry?.id;
      // Where the two can't be merged, the working file still has the workspace's edits.
      if (!restaged.has(name) || id !== undefined)
        lines.push(scratch.indexLine(name, entry && id ? { ...entry, id } : undefined));
    }
    await host.git.git(['update-index', '-z', '--index-info'], lines.join(''), env);
    this.drops.push(diffEntry);
    this.writes.set(diffEntry.path, readFileSync(env.GIT_INDEX_FILE));
  }

  private async mergeBlobs(sides: RepositorySides, ids: readonly (string | undefined)[]): Promise<string | undefined> {
    const { git } = sides.workspace;
    const [base, here, there] = await Promise.all(ids.map((id) => git.blob(id)));
    const result = base && here && there && mergeText(base, here, there);
    if (!result || !('merged' in result)) return undefined;
    const id = await git.addBlob(result.merged);
    const name = `objects/${id.slice(0, 2)}/${id.slice(2)}`;
    // Git writes none that the project has already.
    const file = join(sides.scratch.directory, name);
    if (existsSync(file) && !sides.diffEntries.has(name)) this.writes.set(sides.pathOf(name), readFileSync(file));
    return id;
  }
}
