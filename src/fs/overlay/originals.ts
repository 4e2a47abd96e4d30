import { FsError } from '../../base/errors.js';
import { isBinary } from '../../base/text.js';
import { isFile, isSymlink } from '../mode.js';
import type { Store } from '../store/store.js';
import { ORIGINAL_TEXTS, ORIGINALS, type Original, WHITEOUTS } from '../store/tables.js';
import type { Range } from '../store/transactions/driver.js';
import type { Rows } from '../store/transactions/rows.js';
import { INDEX_LIMIT, isGitIndex } from './git/git-index.js';
import { PinnedFileLost } from './pin/pinned-project.js';
import type { HostStat, Project } from './project.js';
import { isUnchanged } from './steady-read.js';

/** Larger files are never merged. */
export const MERGE_LIMIT = 8 * 2 ** 20;
/** A larger file is deleted unread, and known by its stamp alone. */
const DELETED_HASH_LIMIT = 2 ** 20;

/** The paths strictly below a directory: `0` is the character after `/`. */
export const below = (path: string): Range => (path === '/' ? {} : { from: `${path}/`, below: `${path}0` });

const UNSEEN = 'unseen ';
const MERGED_KEY = 'merged-under-run';
const APPLIED_KEY = 'applied-under-run';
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
  /** The stamp of each project file when this process last read it. A copy-up of that version ends the entry. */
  private readonly reads = new Map<string, string>();
  /** git replaces a file by deleting it and making it anew, and its text is then wanted after all. */
  private lastDeleted: { path: string; stamp: string; bytes: Uint8Array; sha256: string } | undefined;
  /** Files that were copied up in a newer version than this process had read. */
  private readonly behind = new Set<string>();
  /** Stored files into which an apply or an update has merged the person's edits, and which nobody has read since. */
  private merged: Set<string> | undefined;
  /** For files that an apply took from under a live run, the stamp of the version that the run wrote. */
  private applied: Map<string, string> | undefined;

  constructor(
    private readonly store: Store,
    private readonly lower: { readonly project: Project },
  ) {
    this.rows = store.rows;
    this.rows.onReset(() => {
      this.merged = undefined;
      this.applied = undefined;
    });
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

  /** Whether reading or overwriting a stored file can matter here, which is rare. */
  get tracksStoredFiles(): boolean {
    return this.merged?.size !== 0 || this.behind.size > 0;
  }

  async noteStoredRead(path: string): Promise<void> {
    this.behind.delete(path);
    const merged = await this.mergedPaths();
    if (merged.delete(path)) await this.saveMerged(merged);
  }

  /** The contents at a path are being replaced. If they held an edit that nobody here has read, apply must ask. */
  async noteOverwrite(path: string): Promise<void> {
    if (!this.behind.has(path) && !(await this.mergedPaths()).has(path)) return;
    const original = await this.get(path);
    if (original && !wasNeverSeen(original))
      await this.rows.put(ORIGINALS, { ...original, stamp: UNSEEN + original.stamp });
    if (this.behind.has(path)) this.rows.onUndo(() => this.behind.add(path));
    await this.noteStoredRead(path);
  }

  /** Notes files of which a live run may still have the text from before a merge. Without `paths`, clears the list. */
  async noteMergedUnderRun(paths?: readonly string[]): Promise<void> {
    if (paths?.length !== 0) await this.saveMerged(new Set(paths && [...(await this.mergedPaths()), ...paths]));
  }

  /**
   * Notes versions that a live run knows as if it had read them from the project. Without `stamps`, clears the list.
   */
  async noteAppliedUnderRun(stamps?: ReadonlyMap<string, string>): Promise<void> {
    const applied = new Map(stamps && [...(await this.appliedStamps()), ...stamps]);
    await this.store.saveSetting(APPLIED_KEY, applied.size > 0 ? [...applied] : undefined);
    this.applied = applied;
  }

  /** The project's entry, which shows in the workspace, is being deleted or replaced unread. */
  async takeOver(path: string, stat: HostStat, how: 'delete' | 'replace'): Promise<void> {
    if (await this.get(path)) return;
    await this.adopt(path, stat, how);
    await this.noteOverwrite(path);
  }

  /**
   * Makes `stat` the original against which the workspace's change at a path is compared. Without it, the path is new.
   */
  async rebase(path: string, stat: HostStat | undefined, isDeleted = false): Promise<void> {
    await this.forget(path);
    this.reads.delete(path);
    if (stat) await this.adopt(path, stat, isDeleted ? 'delete' : 'replace');
    this.behind.delete(path);
    if (stat && isDeleted) await this.markDeleted(path);
  }

  private async adopt(path: string, stat: HostStat, how: 'delete' | 'replace'): Promise<void> {
    const bytes = this.read(path, stat, how === 'delete' ? DELETED_HASH_LIMIT : MERGE_LIMIT);
    const text = how === 'replace' || isSymlink(stat) || isGitIndex(path) ? bytes : undefined;
    const sha256 = bytes && this.store.hashing.of(bytes);
    this.lastDeleted = bytes && sha256 && !text ? { path, stamp: stat.stamp, bytes, sha256 } : undefined;
    await this.record(path, stat, sha256, text);
  }

  /** A stored entry is taking a path that was deleted or moved, so the old text may now be needed for a merge. */
  async recoverText(path: string, stat: HostStat): Promise<void> {
    const known = await this.get(path);
    const last = this.lastDeleted;
    this.lastDeleted = undefined;
    if (last?.path === path && last.stamp === known?.stamp) return this.record(path, known, last.sha256, last.bytes);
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
    if ((read ?? (await this.appliedStamps()).get(path) ?? stamp) !== stamp) this.behind.add(path);
    if (!bytes || (isBinary(bytes) && !isGitIndex(path))) return;
    this.store.reserve(bytes.length);
    await this.rows.put(ORIGINAL_TEXTS, { path, data: bytes }, bytes.length);
  }

  /** The path follows the project again, unless a stored entry covers it. */
  async forget(path: string): Promise<void> {
    await this.unmarkDeleted(path);
    if (!(await this.rows.get(ORIGINALS, path))) return;
    this.behind.delete(path);
    await this.rows.delete(ORIGINALS, path);
    await this.rows.delete(ORIGINAL_TEXTS, path);
    await this.rows.relieve();
  }

  async forgetBelow(path: string): Promise<void> {
    for (const table of [WHITEOUTS, ORIGINALS, ORIGINAL_TEXTS]) await this.rows.deleteRange(table, below(path));
  }

  private async appliedStamps(): Promise<Map<string, string>> {
    this.applied ??= new Map(await this.store.setting<[string, string][]>(APPLIED_KEY));
    return this.applied;
  }

  private async mergedPaths(): Promise<Set<string>> {
    this.merged ??= new Set(await this.store.setting<string[]>(MERGED_KEY));
    return this.merged;
  }

  private async saveMerged(paths: Set<string>): Promise<void> {
    await this.store.saveSetting(MERGED_KEY, paths.size > 0 ? [...paths] : undefined);
    this.merged = paths;
  }

  /** Nothing for a file that is too large, unreadable or changing: its stamp alone then stands for it. */
  private read(path: string, stat: HostStat, limit: number): Uint8Array | undefined {
    try {
      if (isSymlink(stat)) return this.lower.project.readlink(path);
      if (!isFile(stat) || stat.size > (isGitIndex(path) ? INDEX_LIMIT : limit)) return undefined;
      const { file } = this.lower.project.open(path, stat.raw.ino);
      try {
        const bytes = Buffer.allocUnsafe(stat.size);
        return file.read(0, bytes) === stat.size && isUnchanged(file, stat) ? bytes : undefined;
      } finally {
        file.close();
      }
    } catch (error) {
      if (error instanceof FsError || error instanceof PinnedFileLost) return undefined;
      throw error;
    }
  }
}
