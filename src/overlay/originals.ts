import type { Range } from '../store/driver.js';
import type { Rows } from '../store/rows.js';
import type { Store } from '../store/store.js';
import { ORIGINAL_TEXTS, ORIGINALS, type Original, WHITEOUTS } from '../store/tables.js';
import { FsError } from '../vfs/errors.js';
import { isFile, isSymlink } from '../vfs/mode.js';
import type { HostStat, Project } from './project.js';
import { isUnchanged } from './steady-read.js';

/** Larger files are never merged. */
export const MERGE_LIMIT = 8 * 2 ** 20;
/** A larger file is deleted unread, and known by its stamp alone. */
const DELETED_HASH_LIMIT = 2 ** 20;
/** git's test: a NUL this early makes a file binary. */
const BINARY_PROBE_BYTES = 8000;

export const isText = (bytes: Uint8Array): boolean => !bytes.subarray(0, BINARY_PROBE_BYTES).includes(0);

/** The paths strictly below a directory: `0` is the character after `/`. */
export const below = (path: string): Range => (path === '/' ? {} : { from: `${path}/`, below: `${path}0` });

/**
 * What the project held at each path that the workspace has changed. Every such path has an original, and
 * either a stored entry or a whiteout; that includes each path below a deleted directory.
 */
export class Originals {
  private readonly rows: Rows;

  constructor(
    private readonly store: Store,
    private readonly project: Project,
  ) {
    this.rows = store.rows;
  }

  async get(path: string): Promise<Original | undefined> {
    return this.rows.get(ORIGINALS, path);
  }

  async text(path: string): Promise<Uint8Array | undefined> {
    return (await this.rows.get(ORIGINAL_TEXTS, path))?.data;
  }

  async isDeleted(path: string): Promise<boolean> {
    return (await this.rows.get(WHITEOUTS, path)) !== undefined;
  }

  async deletedBelow(path: string, limit?: number): Promise<string[]> {
    return (await this.rows.scan(WHITEOUTS, { ...below(path), limit })).map((row) => row.path);
  }

  /** The project's entry is being deleted. */
  async markDeleted(path: string, stat: HostStat): Promise<void> {
    await this.rows.put(WHITEOUTS, { path, createdAt: Math.floor(Date.now() / 1000) });
    if (await this.get(path)) return;
    const bytes = this.read(path, stat, DELETED_HASH_LIMIT);
    await this.record(path, stat, bytes && this.store.hashing.of(bytes), isSymlink(stat) ? bytes : undefined);
  }

  /** A stored entry is taking the path, so the old text may be needed for a merge. */
  async markReplaced(path: string, stat: HostStat): Promise<void> {
    await this.unmarkDeleted(path);
    const known = await this.get(path);
    if (known && (await this.text(path))) return;
    const bytes = this.read(path, stat, MERGE_LIMIT);
    const sha256 = bytes && this.store.hashing.of(bytes);
    const isSame = !known || known.stamp === stat.stamp || (sha256 !== undefined && known.sha256 === sha256);
    if (isSame) await this.record(path, known ?? stat, sha256 ?? known?.sha256, bytes);
  }

  unmarkDeleted(path: string): Promise<void> {
    return this.rows.delete(WHITEOUTS, path);
  }

  async record(
    path: string,
    { mode, size, stamp }: Pick<Original, 'mode' | 'size' | 'stamp'>,
    sha256?: string | null,
    bytes?: Uint8Array,
  ): Promise<void> {
    await this.rows.put(ORIGINALS, { path, mode, size, stamp, sha256: sha256 ?? null });
    if (!bytes || !isText(bytes)) return;
    this.store.transactor.reserve(bytes.length);
    await this.rows.put(ORIGINAL_TEXTS, { path, data: bytes }, bytes.length);
  }

  /** The path follows the project again, unless a stored entry covers it. */
  async forget(path: string): Promise<void> {
    await this.unmarkDeleted(path);
    await this.rows.delete(ORIGINALS, path);
    await this.rows.delete(ORIGINAL_TEXTS, path);
    await this.rows.relieve();
  }

  async forgetBelow(path: string): Promise<void> {
    for (const table of [WHITEOUTS, ORIGINALS, ORIGINAL_TEXTS]) await this.rows.deleteRange(table, below(path));
  }

  /** Nothing for a file that is too large, unreadable or changing: its stamp alone then stands for it. */
  private read(path: string, stat: HostStat, limit: number): Uint8Array | undefined {
    try {
      if (isSymlink(stat)) return this.project.readlink(path);
      if (!isFile(stat) || stat.size > limit) return undefined;
      const { file } = this.project.open(path, stat.raw.ino);
      try {
        const bytes = Buffer.allocUnsafe(stat.size);
        return file.read(0, bytes) === stat.size && isUnchanged(file, stat) ? bytes : undefined;
      } finally {
        file.close();
      }
    } catch (error) {
      if (error instanceof FsError) return undefined;
      throw error;
    }
  }
}
