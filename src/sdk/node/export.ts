// A workspace as it shows, written out as a new directory or a tar.

import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import {
  chmodSync,
  createWriteStream,
  existsSync,
  linkSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  renameSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setImmediate } from 'node:timers/promises';
import { createGzip } from 'node:zlib';
import { errorCode, errorMessage, SluiceError, shortPath } from '../../base/errors.js';
import { checkNewName, PATH_MAX } from '../../base/names.js';
import { childPath } from '../../base/paths.js';
import type { Filesystem } from '../../fs/paths/filesystem.js';
import type { Stats } from '../../fs/paths/stats.js';
import { hostPath } from '../../platform/host-path.js';
import { refuseOnWindows } from '../../platform/platform.js';
import { flushToDisk, writeNewFile } from '../../workspace/host-files.js';
import type { SnapshotReference } from '../snapshot.js';

const TAR = /\.(tar|tar\.gz|tgz)$/i;
const GZIP = /gz$/i;
const TAR_BLOCK = 512;
const WITHOUT_SET_ID = 0o1777;
const ONE_READ_BYTES = 2 ** 20;
const LATEST_TIME_MS = 8.64e15;

export interface ExportOptions {
  readonly at?: SnapshotReference | undefined;
  /** Exports files that a repair has marked as damaged too. */
  readonly partial?: boolean | undefined;
  /** Stops the export, which then leaves nothing. */
  readonly signal?: AbortSignal | undefined;
}

export interface ExportResult {
  /** Files and links. */
  readonly files: number;
  readonly bytes: number;
  /** Sockets, FIFOs and devices, which are left out. */
  readonly skipped: string[];
  /** The files that were left out because they are marked as damaged. */
  readonly damaged: string[];
}

interface Item {
  readonly path: string;
  readonly type: 'Directory' | 'File' | 'SymbolicLink' | 'Link';
  readonly mode: number;
  readonly mtime: Date;
  /** Zero for all but a `File`. */
  readonly size: number;
  /** A symbolic link's text, or the path of a hard link's first name. */
  readonly target: string;
}

export class Export {
  /** The root first, and each directory before what it holds. */
  private readonly items: Item[] = [];
  private readonly skipped: string[] = [];
  private readonly damaged: string[] = [];
  /** The directories made on the host so far. */
  private readonly directories: (string | Buffer)[] = [];
  private readonly firstNames = new Map<number, string>();

  constructor(
    private readonly fs: Filesystem,
    private readonly damagedInodes: ReadonlySet<number>,
    private readonly signal: AbortSignal | undefined,
  ) {}

  async to(destination: string | NodeJS.WritableStream): Promise<ExportResult> {
    if (typeof destination === 'string') await this.toPath(resolve(destination));
    else {
      await this.list();
      await pipeline(this.tar(), destination, { signal: this.signal });
    }
    const files = this.items.filter(({ type }) => type !== 'Directory');
    return {
      files: files.length,
      bytes: files.reduce((sum, { size }) => sum + size, 0),
      skipped: this.skipped,
      damaged: this.damaged,
    };
  }

  private async toPath(path: string): Promise<void> {
    const draft = join(dirname(path), `.sluice-${randomBytes(6).toString('hex')}.tmp`);
    try {
      refuseExisting(path);
      // Before there is a draft, which may lie in the project.
      await this.list();
      await (TAR.test(path) ? this.writeTar(draft, GZIP.test(path)) : this.writeTree(draft));
      refuseExisting(path);
      renameSync(draft, path);
    } catch (error) {
      this.remove(draft);
      if (error instanceof SluiceError || this.signal?.aborted) throw error;
      throw new SluiceError(
        errorCode(error) ?? 'EIO',
        `${path} could not be written (${errorMessage(error).replaceAll(draft, path)}). Nothing was exported.`,
        `Check that ${dirname(path)} exists, has room and may be written.`,
      );
    }
    flushToDisk([dirname(path)], dirname(path));
  }

  private async list(): Promise<void> {
    const pending = [{ path: '/', stats: await this.fs.stat('/') }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      const { path, stats } = next;
      try {
        await this.add(path, stats);
        if (!stats.isDirectory()) continue;
        await this.pause();
        for (const child of (await this.fs.readdirPlus(path)).reverse()) {
          // Another program may have written any name into the file.
          checkNewName(child.name);
          pending.push({ path: childPath(path, child.name), stats: child.stats });
        }
      } catch (error) {
        throw this.unreadable(path, error);
      }
    }
  }

  private async add(path: string, stats: Stats): Promise<void> {
    const mtime = new Date(Math.max(-LATEST_TIME_MS, Math.min(stats.mtimeMs, LATEST_TIME_MS)));
    const item = { path, mode: stats.mode & WITHOUT_SET_ID, mtime, size: 0, target: '' };
    const first = this.firstNames.get(stats.ino);
    if (stats.isDirectory()) this.items.push({ ...item, type: 'Directory' });
    else if (stats.isSymbolicLink())
      this.items.push({ ...item, type: 'SymbolicLink', target: await this.fs.readlink(path) });
    else if (!stats.isFile()) this.skipped.push(path);
    else if (this.damagedInodes.has(stats.ino)) this.damaged.push(path);
    else if (first !== undefined) this.items.push({ ...item, type: 'Link', target: first });
    else {
      if (stats.nlink > 1) this.firstNames.set(stats.ino, path);
      this.items.push({ ...item, type: 'File', size: stats.size });
    }
  }

  /** Exactly the size that was listed, since a tar's header has promised it. */
  private async *content({ path, size }: Item): AsyncGenerator<Uint8Array> {
    let left = size;
    try {
      for await (const piece of size > ONE_READ_BYTES ? this.fs.readStream(path) : [await this.fs.readFile(path)]) {
        left -= piece.length;
        if (left < 0) break;
        await this.pause();
        yield piece;
      }
      if (left !== 0) throw new Error('it changed meanwhile');
    } catch (error) {
      throw this.unreadable(path, error);
    }
  }

  /** Every name is made anew below directories that were made here, so nothing is written through a link. */
  private async writeTree(root: string): Promise<void> {
    refuseOnWindows('Exporting into a directory');
    const place = (path: string): string | Buffer => hostPath(root + path);
    for (const item of this.items) {
      const { path, type, target } = item;
      if (type === 'Directory') {
        mkdirSync(place(path), 0o700);
        this.directories.push(place(path));
      } else if (type === 'SymbolicLink') symlinkSync(hostPath(target), place(path));
      else if (type === 'Link') linkSync(place(target), place(path));
      else await writeNewFile(place(path), this.content(item));
    }
    flushToDisk(
      this.items.flatMap(({ path, type }) => (type === 'SymbolicLink' ? [] : [place(path)])),
      root,
    );
    // Last and from the inside out, since a mode can close a directory.
    for (const { path, type, mode, mtime } of this.items.toReversed()) {
      lutimesSync(place(path), mtime, mtime);
      if (type !== 'SymbolicLink') chmodSync(place(path), mode);
    }
  }

  private async writeTar(path: string, compresses: boolean): Promise<void> {
    const file = createWriteStream(path, { flags: 'wx', mode: 0o600, flush: true });
    // Otherwise the cleanup after an early failure could run before the file exists, and miss it.
    await once(file, 'open');
    await (compresses ? pipeline(this.tar(), createGzip(), file) : pipeline(this.tar(), file));
  }

  private async *tar(): AsyncGenerator<Uint8Array> {
    const [{ Header }, { Pax }] = await Promise.all([import('tar/header'), import('tar/pax')]);
    const odd = this.items.find(({ path, target }) => !path.isWellFormed() || !target.isWellFormed());
    if (odd) {
      const cause = `The name or target of ${odd.path} is not UTF-8, as a tar's must be. Nothing was exported.`;
      throw new SluiceError('EILSEQ', cause, 'Export to a directory instead.');
    }
    for (const item of this.items.slice(1)) {
      const { type, mode, mtime, size, target } = item;
      const path = item.path.slice(1) + (type === 'Directory' ? '/' : '');
      const linkpath = (type === 'Link' ? target.slice(1) : target) || undefined;
      const block = Buffer.alloc(TAR_BLOCK);
      if (new Header({ path, type, mode, mtime, size, linkpath, uid: 0, gid: 0 }).encode(block))
        yield new Pax({ path, linkpath, size, mtime }).encode();
      yield block;
      if (type === 'File') yield* this.content(item);
      if (size % TAR_BLOCK > 0) yield Buffer.alloc(TAR_BLOCK - (size % TAR_BLOCK));
    }
    yield Buffer.alloc(2 * TAR_BLOCK);
  }

  private remove(draft: string): void {
    if (!existsSync(draft)) return;
    for (const directory of this.directories) chmodSync(directory, 0o700);
    rmSync(draft, { recursive: true, force: true });
  }

  /** Reading never waits for anything, so a signal would not be heard otherwise. */
  private async pause(): Promise<void> {
    await setImmediate();
    this.signal?.throwIfAborted();
  }

  private unreadable(path: string, error: unknown): unknown {
    if (this.signal?.aborted) return error;
    return new SluiceError(
      errorCode(error) ?? 'ESTALE',
      `${shortPath(path)} could not be read (${errorMessage(error)}), so the export was given up.`,
      errorCode(error) === 'ENAMETOOLONG'
        ? `A path can have ${PATH_MAX} bytes. Move that directory higher up, or remove it.`
        : 'If a run is changing it, take a snapshot and export that, with --at.',
    );
  }
}

function refuseExisting(path: string): void {
  if (!lstatSync(path, { throwIfNoEntry: false })) return;
  throw new SluiceError('EEXIST', `${path} already exists. Nothing was exported.`, 'Give a name that is free.');
}
