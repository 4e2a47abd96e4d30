import type { RunningHash } from '../../base/hashing.js';
import type { Store } from '../store/store.js';
import type { Attr, Ino } from '../vfs.js';
import { MERGE_LIMIT } from './originals.js';
import { type HostFile, type HostStat, toAttr } from './project.js';
import { HOLE, isHole, isUnchanged, keepsChanging, piecesOf } from './steady-read.js';

/** Hashing holes takes as long as hashing data, so a file with more is known by its stamp alone. */
const MAX_HASHED_HOLE_BYTES = 64 * 2 ** 20;
/** No regular file has a device number. */
const PARTIAL = 1;

/** A copy that spans transactions is an open file without a name, so a crash leaves nothing of it. */
export const partialCopy = (attr: Attr, size: number): Attr => ({ ...attr, size, nlink: 0, rdev: PARTIAL });

export const isPartialCopy = ({ nlink, rdev }: Attr): boolean => nlink === 0 && rdev === PARTIAL;

/** Held by whoever is making the copy, since the inode's own holders may only be using the project's file. */
export const copyMark = (ino: Ino): Ino => -ino;

/** Copies a project's file into the chunks of an inode. Its methods are for inside a transaction. */
export class FileCopy {
  readonly attr: Attr;
  /** The file's bytes, if a merge could use them. */
  readonly text: Uint8Array | undefined;
  offset = 0;
  private holeBytes = 0;
  private hash: RunningHash | undefined;
  private readonly pieces: Iterator<Uint8Array, undefined>;

  constructor(
    private readonly store: Store,
    ino: Ino,
    private readonly file: HostFile,
    readonly stat: HostStat,
    keepsText: boolean,
  ) {
    this.attr = toAttr(ino, stat);
    this.text = keepsText && stat.size <= MERGE_LIMIT ? new Uint8Array(stat.size) : undefined;
    this.hash = store.hashing.start();
    this.pieces = piecesOf(file, stat.size);
  }

  /** Resolves to whether all is copied. `deadline` is by `performance.now`. */
  async copyUntil(deadline: number): Promise<boolean> {
    const { inodes } = this.store.tree;
    do {
      const piece = this.pieces.next().value;
      if (!piece) return true;
      if (piece === HOLE) this.holeBytes += piece.length;
      if (this.holeBytes > MAX_HASHED_HOLE_BYTES) this.hash = undefined;
      this.hash?.update(piece);
      this.text?.set(piece, this.offset);
      // Each piece is an append, or for a hole only a longer file.
      const sofar = { ...this.attr, size: this.offset };
      if (isHole(piece)) await inodes.content.resize(sofar, this.offset + piece.length);
      else await inodes.write(sofar, this.offset, piece);
      this.offset += piece.length;
    } while (performance.now() < deadline);
    return false;
  }

  /** The hash of what was copied. Throws if the host has written meanwhile. */
  finish(): string | undefined {
    if (this.offset !== this.stat.size || !isUnchanged(this.file, this.stat)) throw keepsChanging();
    return this.hash?.digest('hex');
  }
}
