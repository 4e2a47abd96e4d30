import { compareNames } from '../../base/names.js';
import { childPath, OUTSIDE, parentPath } from '../../base/paths.js';
import { isDirectory, isFile, isSymlink, typeOf } from '../../fs/mode.js';
import { type Checkout, checkoutAt, nameIn } from '../../fs/overlay/git/checkouts.js';
import { GitIndex, INDEX_LIMIT, isGitIndex, stagesTheSame } from '../../fs/overlay/git/git-index.js';
import type { Layers } from '../../fs/overlay/layers.js';
import { below, wasNeverSeen } from '../../fs/overlay/originals.js';
import type { HostStat, Project } from '../../fs/overlay/project.js';
import { piecesOf } from '../../fs/overlay/steady-read.js';
import type { Store } from '../../fs/store/store.js';
import { MOVES, ORIGINALS, type Original } from '../../fs/store/tables.js';
import type { Attr } from '../../fs/vfs.js';
import { CONSISTENT, type WorkspaceCore } from '../../workspace/core.js';
import {
  hasContents,
  hashStored,
  isRefreshedIndex,
  storedBelow,
  storedBytes,
  storedContent,
} from '../../workspace/stored-files.js';
import { Areas } from '../areas.js';
import { type Difference, readSmall, type Version } from './change.js';

/** A path at which the workspace departs from the project, with the rows behind its two versions. */
export interface DiffEntry extends Difference {
  readonly original: Original | undefined;
  readonly stored: Attr | undefined;
  /** False for a directory that only holds changes, a file rewritten with the same bytes, or a refreshed git index. */
  readonly isChange: boolean;
  /** Set, to its git directory, if the workspace's sparse checkout merely leaves it out. That is no change. */
  readonly leftOutBy?: string | undefined;
  /** It only has the contents of `from`, which may be chance, so it takes nothing else from there. */
  readonly isCopy?: boolean | undefined;
}

interface SparseCheckout extends Checkout {
  readonly index: GitIndex;
}

/** Compares a workspace with what its project held. The cost follows the changes, not the project's size. */
export class Comparison {
  readonly store: Store;
  /** Absent for a workspace without a project, where everything counts as added. */
  private readonly layers: Layers | undefined;

  constructor(
    readonly workspace: WorkspaceCore,
    /** What the changes are to be merged with, if not the host's project. */
    private readonly target?: Project,
  ) {
    ({ store: this.store, layers: this.layers } = workspace);
  }

  /** What shows below the workspace's changes. */
  get project(): Project {
    return (this.layers as Layers).project;
  }

  get host(): Project {
    return this.target ?? (this.layers as Layers).host;
  }

  /** All diff entries within `areas`, and at the directories on the way to them, sorted by path. */
  diffEntries(areas: readonly string[]): Promise<DiffEntry[]> {
    return this.workspace.read(() => this.list(areas), CONSISTENT);
  }

  /** Like `diffEntries`, inside a transaction. */
  async list(areas: readonly string[]): Promise<DiffEntry[]> {
    const wanted = new Areas(areas);
    const isWanted = (path: string): boolean => wanted.touches(path);
    const stored = await storedBelow(this.store, '/', isWanted);
    const found: DiffEntry[] = [];
    for await (const original of this.store.rows.walk(ORIGINALS, below('/'))) {
      const { path } = original;
      if (!isWanted(path)) continue;
      found.push(await this.diffEntry(path, original, stored.get(path)));
      stored.delete(path);
    }
    for (const [path, attr] of stored) found.push(await this.diffEntry(path, undefined, attr));
    found.sort((a, b) => compareNames(a.path, b.path));
    return this.layers ? this.withSources(await this.withoutSparseGaps(found)) : found;
  }

  /** What shows at a path that the workspace has not changed. */
  inProject(path: string, project = this.layers?.project): Version | undefined {
    const stat = project?.stat(path);
    return (
      stat && {
        mode: stat.mode,
        size: stat.size,
        content: async () => copies(this.piecesInProject(path, stat, project)),
      }
    );
  }

  /** Whether the person has left a path as the workspace saw it. Refreshing a git index is no edit. */
  async isUntouched({ path, original, before }: DiffEntry, current: HostStat): Promise<boolean> {
    if (!original || wasNeverSeen(original)) return false;
    return this.isOriginal(path, current, original) || this.hostStagesTheSame(path, before);
  }

  async hostStagesTheSame(path: string, index: Version | undefined): Promise<boolean> {
    if (!isGitIndex(path)) return false;
    const read = (side: Version | undefined): Promise<Buffer | undefined> => readSmall(side, INDEX_LIMIT);
    return stagesTheSame(await read(index), await read(this.inProject(path, this.host)));
  }

  /** Whether the project still has an original's type and contents. Its permissions may differ. */
  isOriginal(path: string, current: HostStat, original: Original, project?: Project): boolean {
    if (typeOf(current) !== typeOf(original)) return false;
    if (current.stamp === original.stamp || !(isFile(current) || isSymlink(current))) return true;
    return (
      current.size === original.size &&
      original.sha256 !== null &&
      this.hashInProject(path, current, project) === original.sha256
    );
  }

  hashInProject(path: string, stat: HostStat, project?: Project): string {
    const hash = this.store.hashing.start();
    for (const piece of this.piecesInProject(path, stat, project)) hash.update(piece);
    return hash.digest('hex');
  }

  /** The pieces share one buffer. */
  *piecesInProject(path: string, stat: HostStat, project = this.host): Generator<Uint8Array> {
    if (isSymlink(stat)) return yield project.readlink(path);
    const { file } = project.open(path, stat.raw.ino);
    try {
      yield* piecesOf(file, stat.size);
    } finally {
      file.close();
    }
  }

  private async withSources(diffEntries: DiffEntry[]): Promise<DiffEntry[]> {
    const sources = new Map<string, string>();
    for await (const { path, source } of this.store.rows.walk(MOVES))
      if (await this.store.rows.get(ORIGINALS, source)) sources.set(path, source);
    return diffEntries.map((each) =>
      each.after && sources.has(each.path) ? { ...each, from: sources.get(each.path) } : each,
    );
  }

  private async withoutSparseGaps(diffEntries: DiffEntry[]): Promise<DiffEntry[]> {
    const sparse = new Map<string, SparseCheckout | undefined>();
    const sparseAround = async (directory: string): Promise<SparseCheckout | undefined> => {
      if (!sparse.has(directory)) {
        const isTop = directory === '/' || this.project.stat(childPath(directory, '.git'));
        sparse.set(directory, await (isTop ? this.sparseCheckoutAt(directory) : sparseAround(parentPath(directory))));
      }
      return sparse.get(directory);
    };
    // Children first: a directory stays with any file that does.
    const staying = new Map<string, string>();
    for (const { path, before, after } of diffEntries.toReversed()) {
      const checkout = after ? undefined : await sparseAround(parentPath(path));
      if (
        !checkout ||
        !(isDirectory(before) ? staying.has(path) : checkout.index.leavesOut(nameIn(checkout.root, path)))
      )
        continue;
      staying.set(path, checkout.commonDir).set(parentPath(path), checkout.commonDir);
    }
    return diffEntries.map((each) =>
      !each.after && staying.has(each.path) ? { ...each, isChange: false, leftOutBy: staying.get(each.path) } : each,
    );
  }

  private async sparseCheckoutAt(root: string): Promise<SparseCheckout | undefined> {
    const checkout = checkoutAt(this.project, root);
    if (!checkout) return undefined;
    const { entries } = this.store.tree;
    const [patterns, stored] = [
      childPath(checkout.gitDir, 'info/sparse-checkout'),
      await entries.at(childPath(checkout.gitDir, 'index')),
    ];
    if (
      !stored ||
      !isFile(stored) ||
      stored.size > INDEX_LIMIT ||
      !((await entries.at(patterns)) ?? this.project.stat(patterns))
    )
      return undefined;
    const index = GitIndex.parse(await storedBytes(this.store, stored));
    return index && { ...checkout, index };
  }

  private async diffEntry(path: string, original: Original | undefined, stored: Attr | undefined): Promise<DiffEntry> {
    return {
      path,
      original,
      stored,
      before: original && { mode: original.mode, size: original.size, content: () => this.originalContent(original) },
      after: stored && {
        mode: stored.mode,
        size: stored.size,
        content: async () => storedContent(this.workspace, path, stored),
      },
      isChange: !original || !stored || !(await this.isAsItWas(original, stored)),
    };
  }

  private async isAsItWas(original: Original, stored: Attr): Promise<boolean> {
    // The directory around the outside repository is no part of the project.
    if (original.path === OUTSIDE && isDirectory(stored)) return true;
    if (await isRefreshedIndex(this.store, original.path, stored)) return true;
    if (original.mode !== stored.mode) return false;
    if (!isFile(stored) && !isSymlink(stored)) return true;
    if (original.size !== stored.size) return false;
    if (original.sha256 !== null) return original.sha256 === (await hashStored(this.store, stored));
    const current = this.layers?.project.stat(original.path);
    return (
      current?.stamp === original.stamp &&
      hasContents(this.store, stored, this.piecesInProject(original.path, current, this.layers?.project))
    );
  }

  private async originalContent(original: Original): Promise<AsyncIterable<Uint8Array> | undefined> {
    const { originals, project } = this.layers as Layers;
    const text = await this.workspace.read(() => originals.text(original.path));
    if (text) return copies([text]);
    const current = project.stat(original.path);
    const isThere = current && this.isOriginal(original.path, current, original, project);
    return isThere ? copies(this.piecesInProject(original.path, current, project)) : undefined;
  }
}

async function* copies(pieces: Iterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  for (const piece of pieces) yield Buffer.from(piece);
}
