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
import { createGzip } from 'node:zlib';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { hostPath } from '../../platform/host-path.js';
import { refuseOnWindows } from '../../platform/platform.js';
import { flushToDisk, writeNewFile } from '../../workspace/host-files.js';
import type { SnapshotReference } from '../../workspace/snapshot.js';
import { type ExportItem, type ExportListing, type ExportSource, pause, unreadable } from './export-source.js';

const TAR = /\.(tar|tar\.gz|tgz)$/i;
const GZIP = /gz$/i;
const TAR_BLOCK = 512;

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

export class Export {
  private items: readonly ExportItem[] = [];
  /** The directories made on the host so far. */
  private readonly directories: (string | Buffer)[] = [];

  constructor(
    private readonly source: ExportSource,
    private readonly signal: AbortSignal | undefined,
  ) {}

  async to(destination: string | NodeJS.WritableStream): Promise<ExportResult> {
    const { skipped, damaged } = await (typeof destination === 'string'
      ? this.toPath(resolve(destination))
      : this.toStream(destination));
    const files = this.items.filter(({ type }) => type !== 'Directory');
    return {
      files: files.length,
      bytes: files.reduce((sum, { size }) => sum + size, 0),
      skipped,
      damaged,
    };
  }

  private async toStream(destination: NodeJS.WritableStream): Promise<ExportListing> {
    const listing = await this.list();
    await pipeline(this.tar(), destination, { signal: this.signal });
    return listing;
  }

  private async toPath(path: string): Promise<ExportListing> {
    let listing: ExportListing;
    const draft = join(dirname(path), `.sluice-${randomBytes(6).toString('hex')}.tmp`);
    try {
      refuseExisting(path);
      // Before there is a draft, which may lie in the project.
      listing = await this.list();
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
    return listing;
  }

  private async list(): Promise<ExportListing> {
    const listing = await this.source.list();
    this.items = listing.items;
    return listing;
  }

  /** Exactly the size that was listed, since a tar's header has promised it. */
  private async *content(item: ExportItem): AsyncGenerator<Uint8Array> {
    let left = item.size;
    try {
      for await (const piece of this.source.read(item)) {
        left -= piece.length;
        if (left < 0) break;
        await pause(this.signal);
        yield piece;
      }
      if (left !== 0) throw new Error('it changed meanwhile');
    } catch (error) {
      throw unreadable(item.path, error, this.signal);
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
}

function refuseExisting(path: string): void {
  if (!lstatSync(path, { throwIfNoEntry: false })) return;
  throw new SluiceError('EEXIST', `${path} already exists. Nothing was exported.`, 'Give a name that is free.');
}

/** As the log gives it. */
export const nameOf = (destination: string | NodeJS.WritableStream): string =>
  typeof destination === 'string' ? resolve(destination) : '-';
