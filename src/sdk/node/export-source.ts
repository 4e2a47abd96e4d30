// What an export holds, and how that is found in a filesystem.

import { setImmediate } from 'node:timers/promises';
import { errorCode, errorMessage, SluiceError, shortPath } from '../../base/errors.js';
import { checkNewName, PATH_MAX } from '../../base/names.js';
import { childPath } from '../../base/paths.js';
import type { Filesystem } from '../../fs/paths/filesystem.js';
import type { Stats } from '../../fs/paths/stats.js';

export const WITHOUT_SET_ID = 0o1777;
export const ONE_READ_BYTES = 2 ** 20;
const LATEST_TIME_MS = 8.64e15;

export const ITEM_TYPES = ['Directory', 'File', 'SymbolicLink', 'Link'] as const;

export interface ExportItem {
  readonly path: string;
  readonly type: (typeof ITEM_TYPES)[number];
  readonly mode: number;
  readonly mtime: Date;
  /** Zero for all but a `File`. */
  readonly size: number;
  /** A symbolic link's text, or the path of a hard link's first name. */
  readonly target: string;
}

export interface ExportListing {
  /** The root first, and each directory before what it holds. */
  readonly items: ExportItem[];
  readonly skipped: string[];
  readonly damaged: string[];
}

export interface ExportSource {
  list(): Promise<ExportListing>;
  /** Called once for each `File`, in the listing's order. */
  read(item: ExportItem): AsyncIterable<Uint8Array>;
}

export class FilesystemSource implements ExportSource {
  private readonly listing: ExportListing = { items: [], skipped: [], damaged: [] };
  private readonly firstNames = new Map<number, string>();

  constructor(
    private readonly fs: Filesystem,
    private readonly damagedInodes: ReadonlySet<number>,
    private readonly signal: AbortSignal | undefined,
  ) {}

  async list(): Promise<ExportListing> {
    const pending = [{ path: '/', stats: await this.fs.stat('/') }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      const { path, stats } = next;
      try {
        await this.add(path, stats);
        if (!stats.isDirectory()) continue;
        await pause(this.signal);
        for (const child of (await this.fs.readdirPlus(path)).reverse()) {
          // Another program may have written any name into the file.
          checkNewName(child.name);
          pending.push({ path: childPath(path, child.name), stats: child.stats });
        }
      } catch (error) {
        throw unreadable(path, error, this.signal);
      }
    }
    return this.listing;
  }

  async *read({ path, size }: ExportItem): AsyncGenerator<Uint8Array> {
    yield* size > ONE_READ_BYTES ? this.fs.readStream(path) : [await this.fs.readFile(path)];
  }

  private async add(path: string, stats: Stats): Promise<void> {
    const { items, skipped, damaged } = this.listing;
    const mtime = new Date(Math.max(-LATEST_TIME_MS, Math.min(stats.mtimeMs, LATEST_TIME_MS)));
    const item = { path, mode: stats.mode & WITHOUT_SET_ID, mtime, size: 0, target: '' };
    const first = this.firstNames.get(stats.ino);
    if (stats.isDirectory()) items.push({ ...item, type: 'Directory' });
    else if (stats.isSymbolicLink())
      items.push({ ...item, type: 'SymbolicLink', target: await this.fs.readlink(path) });
    else if (!stats.isFile()) skipped.push(path);
    else if (this.damagedInodes.has(stats.ino)) damaged.push(path);
    else if (first !== undefined) items.push({ ...item, type: 'Link', target: first });
    else {
      if (stats.nlink > 1) this.firstNames.set(stats.ino, path);
      items.push({ ...item, type: 'File', size: stats.size });
    }
  }
}

/** Reading a local workspace never waits for anything, so a signal would not be heard otherwise. */
export async function pause(signal: AbortSignal | undefined): Promise<void> {
  await setImmediate();
  signal?.throwIfAborted();
}

export function unreadable(path: string, error: unknown, signal: AbortSignal | undefined): unknown {
  if (signal?.aborted) return error;
  const code = errorCode(error) ?? 'ESTALE';
  const cause = `${shortPath(path)} could not be read (${errorMessage(error)}), so the export was given up.`;
  // A gateway that has gone away or refuses the token says what to do.
  if (error instanceof SluiceError && (code === 'EAGAIN' || code === 'EACCES') && error.cures.length > 0)
    return new SluiceError(code, cause, ...error.remedies);
  return new SluiceError(
    code,
    cause,
    code === 'ENAMETOOLONG'
      ? `A path can have ${PATH_MAX} bytes. Move that directory higher up, or remove it.`
      : 'If a run is changing it, take a snapshot and export that, with --at.',
  );
}
