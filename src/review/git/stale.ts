// A workspace that follows its project sees the person's new commits, but keeps its own older index and files. Git
// then takes the difference for the agent's wish, and commits, checks out or cleans the person's work away.

import { childPath, isWithin } from '../../base/paths.js';
import { isDirectory } from '../../fs/mode.js';
import { nameIn } from '../../fs/overlay/git/checkouts.js';
import type { GitIndex } from '../../fs/overlay/git/git-index.js';
import { MERGE_LIMIT, wasNeverSeen } from '../../fs/overlay/originals.js';
import { readSmall, type Version } from '../diff/change.js';
import type { DiffEntry } from '../diff/comparison.js';
import { hasEdits, mergeText } from '../diff/merge.js';
import { objectIds } from './scratch.js';
import type { RepositorySides } from './sides.js';
import { blobId } from './taken.js';

export const undoesChange = (path: string): string => `has a commit here that undoes the project's change to ${path}`;

/** Finds the workspace's commits and changes that would undo what the project took while the workspace was at work. */
export class StaleWork {
  private readonly byPath: ReadonlyMap<string, DiffEntry>;
  /** The index that the workspace began its own from, and the names that the person has staged otherwise since. */
  private oldIndex: GitIndex | undefined;
  private restaged = new Set<string>();

  private constructor(
    private readonly sides: RepositorySides,
    private readonly root: string,
    all: readonly DiffEntry[],
  ) {
    this.byPath = new Map(all.map((diffEntry) => [diffEntry.path, diffEntry]));
  }

  static async in(sides: RepositorySides, all: readonly DiffEntry[]): Promise<StaleWork | undefined> {
    if (!sides.checkout) return undefined;
    const stale = new StaleWork(sides, sides.checkout.root, all);
    const index = sides.diffEntries.get(`${sides.own}index`);
    if (
      index?.before &&
      sides.comparison.project.kind === 'live' &&
      !(await sides.comparison.hostStagesTheSame(index.path, index.before))
    ) {
      const current = await sides.index(sides.host);
      stale.oldIndex = await sides.index(sides.base);
      if (current && stale.oldIndex) stale.restaged = stale.oldIndex.differences(current);
    }
    return stale;
  }

  /** The changes that put lines of a file back to what the old index had, or delete one that it lacked. */
  async revertedFiles(changes: readonly DiffEntry[]): Promise<string[]> {
    const reverted: string[] = [];
    for (const { path, before, after } of changes) {
      const name = nameIn(this.root, path);
      if (!isWithin(path, this.root) || isDirectory(after ?? before) || !this.restaged.has(name)) continue;
      const old = this.oldIndex?.find(name)?.id;
      // If the workspace had the old version all along, the usual merge deals with it.
      if ((await this.blobId(before)) === old) continue;
      if ((await this.blobId(after)) === old || (await this.buildsOn(old, before, after))) reverted.push(path);
    }
    return reverted;
  }

  /** The files whose change in the project one of the workspace's commits undoes. */
  async undoneByCommits(): Promise<string[]> {
    const { workspace, host, scratch } = this.sides;
    const moved = [...this.sides.movedRefs()].filter(([name]) => /^refs\/heads\/|HEAD$/.test(name));
    const known = objectIds(host.refs.values()).map((id) => `^${id}\n`);
    const undone: string[] = [];
    for (const tip of objectIds(new Map(moved).values())) {
      await scratch.addOwnObjects();
      const listed = await workspace.git.ask(['rev-list', '--boundary', '--stdin'], `${tip}\n${known.join('')}`);
      const [start, ...others] = listed?.match(/(?<=^-)\w+/gm) ?? [];
      // A merge of several of the project's commits was made by git, from the commits themselves.
      if (start === undefined || others.length > 0) continue;
      for (const [name, { before, after }] of await workspace.git.differences(start, tip)) {
        if (this.isFromOldIndex(name, after?.id) || (await this.isFromOldFile(name, before?.id, after?.id)))
          undone.push(childPath(this.root, name));
      }
    }
    return undone;
  }

  /** Whether `after` still has the old blob's lines in a place where `before` had newer ones. */
  private async buildsOn(oldId: string | undefined, before?: Version, after?: Version): Promise<boolean> {
    const [newer, text] = [await readSmall(before, MERGE_LIMIT), await readSmall(after, MERGE_LIMIT)];
    const old = newer && text && (await this.sides.workspace.git.blob(oldId));
    const result = old && mergeText(old, newer, text);
    return !!result && 'merged' in result && !result.merged.equals(text);
  }

  private isFromOldIndex(name: string, committedId: string | undefined): boolean {
    const isAgentsChange = this.byPath.get(childPath(this.root, name))?.isChange;
    return !isAgentsChange && this.restaged.has(name) && this.oldIndex?.find(name)?.id === committedId;
  }

  /** Whether the commit's parent has edits that came after the workspace made its copy, and the commit lacks them. */
  private async isFromOldFile(
    name: string,
    parentId: string | undefined,
    committedId: string | undefined,
  ): Promise<boolean> {
    const { comparison } = this.sides;
    const path = childPath(this.root, name);
    const [diffEntry, current] = [this.byPath.get(path), comparison.project.stat(path)];
    if (!diffEntry || isDirectory(diffEntry.after)) return false;
    const { original, before } = diffEntry;
    const isCurrent =
      current &&
      original &&
      !wasNeverSeen(original) &&
      comparison.isOriginal(path, current, original, comparison.project);
    if (isCurrent || (!current && !original)) return false;
    const shown = comparison.inProject(path);
    const isParent = (await this.blobId(shown)) === parentId;
    const [old, now] = [await readSmall(before, MERGE_LIMIT), await readSmall(shown, MERGE_LIMIT)];
    const [parent, committed] = [
      await this.sides.workspace.git.blob(parentId),
      await this.sides.workspace.git.blob(committedId),
    ];
    if (!old || !now || !parent || !committed || (original && wasNeverSeen(original))) return isParent;
    return hasEdits(old, parent, now) && !hasEdits(old, parent, committed);
  }

  private blobId(version: Version | undefined): Promise<string | undefined> {
    return blobId(this.sides.scratch.objectFormat, version);
  }
}
