import { errorCode, FsError } from '../base/errors.js';
import { childPath, MAX_LINKS_FOLLOWED, parentPath, pathParts } from '../base/paths.js';
import { COPYFILE_EXCL, isDirectory, isFile, isSymlink, PERMISSIONS } from '../fs/mode.js';
import { checkCount } from '../fs/paths/file-handle.js';
import type { ReadOptions, WriteOptions } from '../fs/paths/filesystem.js';
import { type Readable, toReadable, toWritable, type Writable } from '../fs/paths/node-streams.js';
import { MAX_READ_BYTES } from '../fs/paths/path-ops.js';
import type { GrepMatch, GrepOptions, LinePattern, Searched, SearchOptions } from '../fs/paths/search.js';
import type { DirEntry, Stats } from '../fs/paths/stats.js';
import type { FileEvent, WatchOptions } from '../fs/paths/watch.js';
import type { DownloadOptions, Transferring } from './download.js';
import type { FileRoutes } from './file-routes.js';
import { type Content, importUpper } from './sources.js';
import { watch } from './watch.js';
import { pathOf, type RemoteStat } from './wire.js';

const STREAM_MEMORY_BYTES = 8 * 2 ** 20;

/** The gateway keeps no owners, and shows one time. */
export interface RemoteStats extends Stats {
  /** Names this version of the file, for `ifMatch`. */
  etag: string;
}

export interface RemoteWriteOptions extends WriteOptions, Transferring {
  /** Fails with ESTALE unless the file has this `etag`. */
  ifMatch?: string | undefined;
}

function toStats(stat: RemoteStat): RemoteStats {
  const { ino, mode, nlink, size, mtimeMs, etag } = stat;
  const time = Math.floor(mtimeMs / 1000);
  return {
    ...{ ino, mode, nlink, uid: 0, gid: 0, size, atime: time, mtime: time, ctime: time, mtimeMs, etag },
    isFile: () => isFile(stat),
    isDirectory: () => isDirectory(stat),
    isSymbolicLink: () => isSymlink(stat),
  };
}

function toMs(time: Date | number): number {
  const ms = time instanceof Date ? time.getTime() : time * 1000;
  if (!Number.isFinite(ms)) throw new FsError('EINVAL', 'a time must be a Date or Unix seconds');
  return ms;
}

/** Where there is no `Buffer`, it is plain bytes. */
const asBuffer = (bytes: Uint8Array): Buffer =>
  globalThis.Buffer?.from(bytes.buffer, bytes.byteOffset, bytes.length) ?? bytes;

/** A gateway's workspace by path, with the calls and the errors of a local one's `fs`. */
export class RemoteFilesystem {
  /** @internal */
  constructor(private readonly routes: FileRoutes) {}

  readFile(path: string, options?: DownloadOptions): Promise<Buffer>;
  readFile(path: string, options: BufferEncoding | ({ encoding: BufferEncoding } & DownloadOptions)): Promise<string>;
  readFile(path: string, options?: ReadOptions): Promise<Buffer | string>;
  async readFile(path: string, options?: ReadOptions | DownloadOptions): Promise<Buffer | string> {
    const given: DownloadOptions & Exclude<ReadOptions, string> =
      typeof options === 'string' ? { encoding: options } : (options ?? {});
    const pieces: Uint8Array[] = [];
    let size = 0;
    for await (const piece of this.readStream(path, given)) {
      size += piece.length;
      if (size > MAX_READ_BYTES)
        throw new FsError('EFBIG', 'the file is over 2 GiB; read it as a stream').at('open', path);
      pieces.push(piece);
    }
    const bytes = new Uint8Array(size);
    for (const piece of pieces.reverse()) {
      size -= piece.length;
      bytes.set(piece, size);
    }
    if (!given.encoding) return asBuffer(bytes);
    if (/^utf-?8$/i.test(given.encoding)) return new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes);
    return Buffer.from(bytes.buffer).toString(given.encoding);
  }

  /** Makes missing parent directories. The content may be of any size, and the file appears only once it is whole. */
  async writeFile(path: string, content: Content, options?: BufferEncoding | RemoteWriteOptions): Promise<void> {
    const { encoding, flag = 'w', ...how } = typeof options === 'string' ? { encoding: options } : (options ?? {});
    if (!/^[wa]x?$/.test(flag)) throw new FsError('EINVAL', 'the flag must be w, wx, a or ax').at('open', path);
    const source = await importUpper(content, encoding, STREAM_MEMORY_BYTES);
    try {
      await this.routes.write(path, source, { ...how, append: flag === 'a', exclusive: flag.endsWith('x') });
    } finally {
      await source.close?.();
    }
  }

  appendFile(path: string, content: Content, options?: BufferEncoding | RemoteWriteOptions): Promise<void> {
    return this.writeFile(path, content, {
      flag: 'a',
      ...(typeof options === 'string' ? { encoding: options } : options),
    });
  }

  /** A file of any size, in pieces. It gives one version of the file, or fails with ESTALE. */
  async *readStream(path: string, options: DownloadOptions = {}): AsyncIterable<Buffer> {
    checkCount(options.start ?? 0, 'start');
    if (options.end !== undefined && options.end !== Infinity) checkCount(options.end, 'end');
    for await (const piece of this.routes.read(path, options)) yield asBuffer(piece);
  }

  createReadStream(path: string, options: DownloadOptions & { encoding?: BufferEncoding | undefined } = {}): Readable {
    return toReadable(this.readStream(path, options), options.encoding);
  }

  createWriteStream(path: string, options: { flags?: WriteOptions['flag']; mode?: number | undefined } = {}): Writable {
    return toWritable((source) => this.writeFile(path, source, { flag: options.flags, mode: options.mode }));
  }

  /** Replaces exact text, which must be there just once unless `all` is set. Resolves to how often it was. */
  async edit(
    path: string,
    oldText: string,
    newText: string,
    options: { all?: boolean | undefined } = {},
  ): Promise<number> {
    return (await this.routes.op('edit', path, { oldText, newText, all: options.all })).replacements;
  }

  /** It walks from here, at a request for each directory. */
  async glob(pattern: string, options: SearchOptions = {}): Promise<string[]> {
    return (await import('../fs/paths/search.js')).glob(this.searched(), pattern, options);
  }

  /** It downloads each file that it searches. */
  async grep(pattern: LinePattern, options: GrepOptions = {}): Promise<GrepMatch[]> {
    return (await import('../fs/paths/search.js')).grep(this.searched(), pattern, options);
  }

  /** The changes at or below a path, until `signal` aborts. It loses none when it has to connect again. */
  watch(path = '/', options: WatchOptions = {}): AsyncIterable<FileEvent> {
    return watch(this.routes.transport, pathOf(path), options);
  }

  async readdir(path: string): Promise<string[]> {
    return (await this.readdirPlus(path)).map(({ name }) => name);
  }

  async readdirPlus(path: string): Promise<DirEntry[]> {
    const entries: DirEntry[] = [];
    for await (const entry of this.routes.list(path)) entries.push({ name: entry.name, stats: toStats(entry) });
    return entries;
  }

  async stat(path: string): Promise<RemoteStats> {
    return toStats(await this.routes.stat(path, true));
  }

  async lstat(path: string): Promise<RemoteStats> {
    return toStats(await this.routes.stat(path, false));
  }

  async access(path: string): Promise<void> {
    await this.stat(path);
  }

  async exists(path: string): Promise<boolean> {
    try {
      await this.access(path);
      return true;
    } catch (error) {
      // A workspace that is missing is another matter.
      if (error instanceof FsError && (error.code === 'ENOENT' || error.code === 'ENOTDIR')) return false;
      throw error;
    }
  }

  async realpath(path: string): Promise<string> {
    const remaining = pathParts(pathOf(path)).reverse();
    let found = '/';
    for (let links = 0, name = remaining.pop(); name !== undefined; name = remaining.pop()) {
      if (name === '..') found = parentPath(found);
      if (name === '.' || name === '..') continue;
      const { target } = await this.routes.stat(childPath(found, name), false);
      if (target === undefined) found = childPath(found, name);
      else if (++links > MAX_LINKS_FOLLOWED) throw new FsError('ELOOP').at('realpath', path);
      else if (target.startsWith('/')) found = '/';
      remaining.push(...pathParts(target ?? '').reverse());
    }
    return found;
  }

  async readlink(path: string): Promise<string> {
    const { target } = await this.routes.stat(path, false);
    if (target === undefined) throw new FsError('EINVAL').at('open', path);
    return target;
  }

  mkdir(path: string, options: { recursive?: boolean | undefined; mode?: number | undefined } = {}): Promise<void> {
    return this.op('mkdir', path, { recursive: options.recursive, mode: options.mode });
  }

  rmdir(path: string): Promise<void> {
    return this.routes.rmdir(path);
  }

  unlink(path: string): Promise<void> {
    return this.routes.remove(path, false);
  }

  deleteFile(path: string): Promise<void> {
    return this.unlink(path);
  }

  async rm(
    path: string,
    options: { force?: boolean | undefined; recursive?: boolean | undefined } = {},
  ): Promise<void> {
    try {
      await this.routes.remove(path, options.recursive ?? false);
    } catch (error) {
      if (!options.force || !(error instanceof FsError) || errorCode(error) !== 'ENOENT') throw error;
    }
  }

  /** Replaces what is at `to`, unless `overwrite` is false. */
  async rename(from: string, to: string, options: { overwrite?: boolean | undefined } = {}): Promise<void> {
    await this.op('rename', from, { to: pathOf(to), overwrite: options.overwrite });
  }

  /** With `COPYFILE_EXCL` in `mode`, an existing file is an error. */
  async copyFile(from: string, to: string, mode = 0): Promise<void> {
    await this.op('copy', from, { to: pathOf(to), exclusive: mode & COPYFILE_EXCL ? true : undefined });
  }

  /** Copies a file, or with `recursive` a tree. Existing files are replaced, unless `force` is false. */
  async cp(
    from: string,
    to: string,
    options: { recursive?: boolean | undefined; force?: boolean | undefined } = {},
  ): Promise<void> {
    await this.op('copy', from, { to: pathOf(to), recursive: options.recursive, overwrite: options.force });
  }

  symlink(target: string, path: string): Promise<void> {
    return this.op('symlink', path, { target });
  }

  async link(existing: string, path: string): Promise<void> {
    await this.op('link', path, { target: pathOf(existing) });
  }

  async chmod(path: string, mode: number): Promise<void> {
    if (!Number.isInteger(mode) || mode < 0)
      throw new FsError('EINVAL', 'a mode must be a number such as 0o644').at('chmod', path);
    await this.op('chmod', path, { mode: mode & PERMISSIONS });
  }

  /** A number is Unix seconds. */
  async utimes(path: string, atime: Date | number, mtime: Date | number): Promise<void> {
    await this.op('utimes', path, { atimeMs: toMs(atime), mtimeMs: toMs(mtime) });
  }

  truncate(path: string, size = 0): Promise<void> {
    return this.op('truncate', path, { size });
  }

  private async op(op: string, path: string, details: object): Promise<void> {
    await this.routes.op(op, path, details);
  }

  private searched(): Searched {
    return {
      locate: async (path) => ({ path: await this.realpath(path), attr: await this.stat(path) }),
      children: async (path) => (await this.readdirPlus(path)).map(({ name, stats }) => ({ name, attr: stats })),
      read: (path) => this.readStream(path),
    };
  }
}
