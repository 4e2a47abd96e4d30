import type { Layers } from '../overlay/layers.js';
import { below } from '../overlay/originals.js';
import type { HostStat } from '../overlay/project.js';
import { piecesOf } from '../overlay/steady-read.js';
import type { Store } from '../store/store.js';
import { ORIGINALS, type Original } from '../store/tables.js';
import { SluiceError } from '../vfs/errors.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS, typeOf } from '../vfs/mode.js';
import { compareNames, encodeName } from '../vfs/names.js';
import { childPath, isWithin } from '../vfs/paths.js';
import { type Attr, ROOT } from '../vfs/vfs.js';
import type { Change, Difference, Version } from './change.js';

const PIECE_BYTES = 2 ** 20;

/** A path at which the workspace departs from the project, with the rows behind its two versions. */
export interface Departure extends Difference {
  readonly original: Original | undefined;
  readonly stored: Attr | undefined;
  /** False for a directory that only holds changes, or a file rewritten with the same bytes. */
  readonly isChange: boolean;
}

export const isSameState = (a: Attr, b: Attr): boolean =>
  a.ino === b.ino && a.size === b.size && a.mode === b.mode && a.mtime === b.mtime && a.mtimeNsec === b.mtimeNsec;

export function toChange({ path, before, after }: Difference): Change {
  const version = (after ?? before) as Version;
  const type = isDirectory(version)
    ? 'directory'
    : isSymlink(version)
      ? 'symlink'
      : isFile(version)
        ? 'file'
        : 'special';
  const status = !before ? 'added' : after ? 'modified' : 'deleted';
  return { path, status, type, mode: version.mode & PERMISSIONS, size: isDirectory(version) ? 0 : version.size };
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
    const isWanted = (path: string): boolean => areas.some((area) => isWithin(path, area) || isWithin(area, path));
    return this.store.transactor.run('read', async () => {
      const stored = new Map<string, Attr>();
      await this.collect(ROOT, '/', isWanted, stored);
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

  /** Whether the project still has an original's type and contents. Its permissions may differ. */
  isOriginal(path: string, current: HostStat, original: Original): boolean {
    if (typeOf(current) !== typeOf(original)) return false;
    if (current.stamp === original.stamp || !(isFile(current) || isSymlink(current))) return true;
    return (
      current.size === original.size &&
      original.sha256 !== null &&
      this.hashInProject(path, current) === original.sha256
    );
  }

  hashInProject(path: string, stat: HostStat): string {
    const hash = this.store.hashing.start();
    for (const piece of this.piecesInProject(path, stat)) hash.update(piece);
    return hash.digest('hex');
  }

  /** The pieces share one buffer. */
  *piecesInProject(path: string, stat: HostStat): Generator<Uint8Array> {
    const { project } = this.layers as Layers;
    if (isSymlink(stat)) return yield project.readlink(path);
    const { file } = project.open(path, stat.raw.ino);
    try {
      yield* piecesOf(file, stat.size);
    } finally {
      file.close();
    }
  }

  /** Only inside a transaction. */
  async hashStored(attr: Attr): Promise<string> {
    const hash = this.store.hashing.start();
    for (let offset = 0; offset < attr.size; offset += PIECE_BYTES) hash.update(await this.storedPiece(attr, offset));
    return hash.digest('hex');
  }

  private async collect(
    directory: number,
    path: string,
    isWanted: (path: string) => boolean,
    into: Map<string, Attr>,
  ): Promise<void> {
    const { entries, inodes } = this.store.tree;
    for (const { name, ino } of await entries.list(directory)) {
      const inside = childPath(path, name);
      if (!isWanted(inside)) continue;
      // AgentFS stores names such as `..`, and a file can be crafted: none may become a path on the host.
      if (name === '' || name === '.' || name === '..' || /[/\0]/.test(name)) continue;
      const attr = await inodes.get(ino);
      into.set(inside, attr);
      if (isDirectory(attr)) await this.collect(ino, inside, isWanted, into);
    }
    await this.store.rows.relieve();
  }

  private async departure(path: string, original: Original | undefined, stored: Attr | undefined): Promise<Departure> {
    return {
      path,
      original,
      stored,
      before: original && { mode: original.mode, size: original.size, content: () => this.originalContent(original) },
      after: stored && { mode: stored.mode, size: stored.size, content: async () => this.storedContent(path, stored) },
      isChange: !original || !stored || original.mode !== stored.mode || !(await this.hasSameContent(original, stored)),
    };
  }

  private async hasSameContent(original: Original, stored: Attr): Promise<boolean> {
    if (!isFile(stored) && !isSymlink(stored)) return true;
    if (original.size !== stored.size) return false;
    const current = original.sha256 === null ? this.layers?.project.stat(original.path) : undefined;
    const sha256 = current?.stamp === original.stamp ? this.hashInProject(original.path, current) : original.sha256;
    return sha256 !== null && sha256 === (await this.hashStored(stored));
  }

  private async originalContent(original: Original): Promise<AsyncIterable<Uint8Array> | undefined> {
    const { originals, project } = this.layers as Layers;
    const text = await this.store.transactor.run('read', () => originals.text(original.path));
    if (text) return copies([text]);
    const current = project.stat(original.path);
    const isThere = current && this.isOriginal(original.path, current, original);
    return isThere ? copies(this.piecesInProject(original.path, current)) : undefined;
  }

  /** A transaction for each piece, so that a slow reader holds nobody up. */
  private async *storedContent(path: string, attr: Attr): AsyncGenerator<Uint8Array> {
    for (let offset = 0; offset < attr.size; offset += PIECE_BYTES) {
      yield await this.store.transactor.run('read', async () => {
        const current = await this.store.tree.inodes.find(attr.ino);
        if (current && isSameState(current, attr)) return this.storedPiece(attr, offset);
        throw new SluiceError('EBUSY', `${path} is being changed by a live run.`, 'Try again when it is quiet.');
      });
    }
  }

  private async storedPiece(attr: Attr, offset: number): Promise<Uint8Array> {
    const { inodes } = this.store.tree;
    if (isSymlink(attr)) return encodeName(await inodes.target(attr.ino));
    const piece = Buffer.allocUnsafe(Math.min(PIECE_BYTES, attr.size - offset));
    await inodes.content.read(attr, offset, piece);
    return piece;
  }
}

async function* copies(pieces: Iterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  for (const piece of pieces) yield Buffer.from(piece);
}
