import { closeSync, lstatSync, mkdtempSync, openSync, readFileSync, readlinkSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gitSync } from '../../../platform/git.js';
import { hostPath } from '../../../platform/host-path.js';
import type { IndexEntry } from '../git/git-index.js';
import { type Contents, contentsIn, contentsOf } from '../project.js';

/** A larger file is read from an unlinked temporary one. */
const SMALL_BYTES = 2 ** 20;
const CACHE_BYTES = 64 * 2 ** 20;
const BATCH_FILES = 500;

/** Gets a pinned file back from git's objects once the person has changed it, as a checkout would write it. */
export class Blobs {
  private readonly cache = new Map<string, Buffer>();
  private cachedBytes = 0;

  /** `checkout` is a host path. */
  constructor(private readonly checkout: string) {}

  /**
   * Nothing if it can't be had. Starting git costs more than a small file does, so the `neighbours` that are likely to
   * be read next come along.
   */
  open(entry: IndexEntry, neighbours: () => Iterable<IndexEntry>): Contents | undefined {
    const cached = this.cache.get(entry.name);
    if (cached) return contentsOf(cached);
    const batch = new Map([[entry.name, entry]]);
    let room = CACHE_BYTES / 2;
    for (const other of neighbours()) {
      if (other.stat.size > SMALL_BYTES || this.cache.has(other.name)) continue;
      room -= Number(other.stat.size);
      if (batch.size === BATCH_FILES || room < 0) break;
      batch.set(other.name, other);
    }
    const directory = mkdtempSync(join(tmpdir(), 'sluice-blobs-'));
    try {
      this.checkOut([...batch.values()], directory);
      for (const other of batch.values()) if (other !== entry) this.take(other, join(directory, 'files', other.name));
      return this.take(entry, join(directory, 'files', entry.name)) ?? this.takeUnfiltered(entry, directory);
    } finally {
      rmSync(directory, { recursive: true, force: true });
    }
  }

  private checkOut(entries: readonly IndexEntry[], directory: string): void {
    const options = { cwd: this.checkout, env: { GIT_INDEX_FILE: join(directory, 'index') } };
    const input = entries.map(({ mode, id, name }) => `${mode.toString(8)} ${id}\t${name}\0`).join('');
    gitSync(['-c', 'core.splitIndex=false', 'update-index', '-z', '--index-info'], { ...options, input });
    gitSync(['checkout-index', '--all', `--prefix=${directory}/files/`], options);
  }

  /** A file with LF endings is unchanged to git also where a checkout would give it CRLF. */
  private takeUnfiltered(entry: IndexEntry, directory: string): Contents | undefined {
    const file = join(directory, 'blob');
    const fd = openSync(file, 'w');
    const isThere = gitSync(['cat-file', 'blob', entry.id], { cwd: this.checkout }, fd);
    closeSync(fd);
    return isThere ? this.take(entry, file) : undefined;
  }

  /** Only if it has the size that the pinned file had. */
  private take({ name, stat }: IndexEntry, file: string): Contents | undefined {
    const path = hostPath(file);
    const found = lstatSync(path, { throwIfNoEntry: false });
    if (found?.size !== Number(stat.size)) return undefined;
    if (found.size > SMALL_BYTES) return contentsIn(openSync(path, 'r'));
    const bytes = found.isSymbolicLink() ? readlinkSync(path, 'buffer') : readFileSync(path);
    for (const [oldest, old] of this.cache) {
      if (this.cachedBytes + bytes.length <= CACHE_BYTES) break;
      this.cache.delete(oldest);
      this.cachedBytes -= old.length;
    }
    this.cache.set(name, bytes);
    this.cachedBytes += bytes.length;
    return contentsOf(bytes);
  }
}
