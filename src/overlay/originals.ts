import type { Range } from '../store/driver.js';
import type { Rows } from '../store/rows.js';
import type { Store } from '../store/store.js';
import { ORIGINAL_TEXTS, ORIGINALS, type Original, WHITEOUTS } from '../store/tables.js';
import { FsError } from '../vfs/errors.js';
import { isFile, isSymlink } from '../vfs/mode.js';
import { INDEX_LIMIT, isGitIndex } from './git-index.js';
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

const UNSEEN = 'unseen ';
const READS_KEPT = 200_000;

/** The person changed the file between the workspace's last read of it and its replacing it. */
export const wasNeverSeen = (original: Original): boolean => original.stamp.startsWith(UNSEEN);

/**
 * What the project held at each path that the workspace has changed. Every such path has an original, and either a
 * stored entry or a whiteout; that includes each path below a deleted directory. Only what showed in the workspace
 * becomes an original. What the person puts under a stored entry may get a whiteout, but no apply deletes it.
 */
export class Originals {
  private readonly rows: Rows;
  /** The stamp of each project file when this process last opened it for reading. */
  private readonly reads = new Map<string, string>();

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

  noteRead(path: string, stat: HostStat): void {
    if (this.reads.size >= READS_KEPT) this.reads.delete(this.reads.keys().next().value as string);
    this.reads.set(path, stat.stamp);
  }

  /** The project's entry, which shows in the workspace, is being deleted or replaced unread. */
  async takeOver(path: string, stat: HostStat, how: 'delete' | 'replace'): Promise<void> {
    if (await this.get(path)) return;
    const bytes = this.read(path, stat, how === 'delete' ? DELETED_HASH_LIMIT : MERGE_LIMIT);
    const stamp = (this.reads.get(path) ?? stat.stamp) === stat.stamp ? stat.stamp : UNSEEN + stat.stamp;
    const text = how === 'replace' || isSymlink(stat) || isGitIndex(path) ? bytes : undefined;
    await this.record(path, { ...stat, stamp }, bytes && this.store.hashing.of(bytes), text);
  }

  /** A stored entry is taking a path that was deleted or moved, so the old text may now be needed for a merge. */
  async recoverText(path: string, stat: HostStat): Promise<void> {
    const known = await this.get(path);
    const bytes = known && !(await this.text(path)) && this.read(path, stat, MERGE_LIMIT);
    if (!known || !bytes) return;
    const sha256 = this.store.hashing.of(bytes);
    if (known.stamp === stat.stamp || known.sha256 === sha256) await this.record(path, known, sha256, bytes);
  }

  async markDeleted(path: string): Promise<void> {
    if (!(await this.isDeleted(path))) this.rows.insert(WHITEOUTS, { path, createdAt: Math.floor(Date.now() / 1000) });
  }

  /** Lets the person's own additions show, which a whiteout hid only to keep a running program's view steady. */
  async revealAdditions(): Promise<void> {
    for await (const { path } of this.rows.walk(WHITEOUTS)) if (!(await this.get(path))) await this.unmarkDeleted(path);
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
    const read = this.reads.get(path);
    if (read && this.reads.delete(path)) this.rows.onUndo(() => this.reads.set(path, read));
    if (!bytes || !(isText(bytes) || isGitIndex(path))) return;
    this.store.transactor.reserve(bytes.length);
    await this.rows.put(ORIGINAL_TEXTS, { path, data: bytes }, bytes.length);
  }

  /** The path follows the project again, unless a stored entry covers it. */
  async forget(path: string): Promise<void> {
    await this.unmarkDeleted(path);
    if (!(await this.rows.get(ORIGINALS, path))) return;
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
      if (!isFile(stat) || stat.size > (isGitIndex(path) ? INDEX_LIMIT : limit)) return undefined;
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
