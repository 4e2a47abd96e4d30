import { INDEX_LIMIT, isGitIndex, stagesTheSame } from '../overlay/git-index.js';
import type { Layers } from '../overlay/layers.js';
import { below, wasNeverSeen } from '../overlay/originals.js';
import type { HostStat, Project } from '../overlay/project.js';
import { piecesOf } from '../overlay/steady-read.js';
import type { Store } from '../store/store.js';
import { ORIGINALS, type Original } from '../store/tables.js';
import { isFile, isSymlink, typeOf } from '../vfs/mode.js';
import { compareNames } from '../vfs/names.js';
import type { Attr } from '../vfs/vfs.js';
import { Areas } from './areas.js';
import { type Difference, readSmall, type Version } from './change.js';
import { hashStored, isRefreshedIndex, storedBelow, storedContent } from './stored.js';

/** A path at which the workspace departs from the project, with the rows behind its two versions. */
export interface Departure extends Difference {
  readonly original: Original | undefined;
  readonly stored: Attr | undefined;
  /** False for a directory that only holds changes, a file rewritten with the same bytes, or a refreshed git index. */
  readonly isChange: boolean;
}

/** Compares a workspace with what its project held. The cost follows the changes, not the project's size. */
export class Comparison {
  constructor(
    private readonly store: Store,
    /** Absent for a workspace without a project, where everything counts as added. */
    private readonly layers: Layers | undefined,
  ) {}

  /** All departures within `areas`, and at the directories on the way to them, sorted by path. */
  async departures(areas: readonly string[]): Promise<Departure[]> {
    const wanted = new Areas(areas);
    const isWanted = (path: string): boolean => wanted.touches(path);
    return this.store.transactor.run('read', async () => {
      const stored = await storedBelow(this.store, '/', isWanted);
      const found: Departure[] = [];
      for await (const original of this.store.rows.walk(ORIGINALS, below('/'))) {
        const { path } = original;
        if (!isWanted(path)) continue;
        found.push(await this.departure(path, original, stored.get(path)));
        stored.delete(path);
      }
      for (const [path, attr] of stored) found.push(await this.departure(path, undefined, attr));
      return found.sort((a, b) => compareNames(a.path, b.path));
    });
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
  async isUntouched({ path, original, before }: Departure, current: HostStat): Promise<boolean> {
    if (!original || wasNeverSeen(original)) return false;
    return this.isOriginal(path, current, original) || this.hostStagesTheSame(path, before);
  }

  async hostStagesTheSame(path: string, index: Version | undefined): Promise<boolean> {
    if (!isGitIndex(path)) return false;
    const read = (side: Version | undefined): Promise<Buffer | undefined> => readSmall(side, INDEX_LIMIT);
    return stagesTheSame(await read(index), await read(this.inProject(path, this.layers?.host)));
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
  *piecesInProject(path: string, stat: HostStat, project = (this.layers as Layers).host): Generator<Uint8Array> {
    if (isSymlink(stat)) return yield project.readlink(path);
    const { file } = project.open(path, stat.raw.ino);
    try {
      yield* piecesOf(file, stat.size);
    } finally {
      file.close();
    }
  }

  private async departure(path: string, original: Original | undefined, stored: Attr | undefined): Promise<Departure> {
    return {
      path,
      original,
      stored,
      before: original && { mode: original.mode, size: original.size, content: () => this.originalContent(original) },
      after: stored && {
        mode: stored.mode,
        size: stored.size,
        content: async () => storedContent(this.store, path, stored),
      },
      isChange: !original || !stored || !(await this.isAsItWas(original, stored)),
    };
  }

  private async isAsItWas(original: Original, stored: Attr): Promise<boolean> {
    if (await isRefreshedIndex(this.store, original.path, stored)) return true;
    if (original.mode !== stored.mode) return false;
    if (!isFile(stored) && !isSymlink(stored)) return true;
    if (original.size !== stored.size) return false;
    const current = original.sha256 === null ? this.layers?.project.stat(original.path) : undefined;
    const sha256 =
      current?.stamp === original.stamp
        ? this.hashInProject(original.path, current, this.layers?.project)
        : original.sha256;
    return sha256 !== null && sha256 === (await hashStored(this.store, stored));
  }

  private async originalContent(original: Original): Promise<AsyncIterable<Uint8Array> | undefined> {
    const { originals, project } = this.layers as Layers;
    const text = await this.store.transactor.run('read', () => originals.text(original.path));
    if (text) return copies([text]);
    const current = project.stat(original.path);
    const isThere = current && this.isOriginal(original.path, current, original, project);
    return isThere ? copies(this.piecesInProject(original.path, current, project)) : undefined;
  }
}

async function* copies(pieces: Iterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  for (const piece of pieces) yield Buffer.from(piece);
}
