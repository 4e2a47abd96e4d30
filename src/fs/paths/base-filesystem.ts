// The interface of `fs`, local or remote. Options, defaults and errors are decided here, once for both.

import { errorCode, FsError, invalidArgument, SluiceError } from '../../base/errors.js';
import { COPYFILE_EXCL } from '../mode.js';
import {
  type ByteRange,
  type Content,
  checkCount,
  checkStream,
  type Pieces,
  type ReadOptions,
  toBytes,
  toOptions,
  toPermissions,
  toText,
  toTimestamp,
  toWriteHow,
  type WriteHow,
  type WriteOptions,
} from './arguments.js';
import type { FileOps } from './file-ops.js';
import { type Readable, toReadable, toWritable, type Writable } from './node-streams.js';
import type { GrepMatch, GrepOptions, LinePattern, SearchOptions, SearchTree } from './search.js';
import { glob, grep } from './search.js';
import type { DirEntry, Stats } from './stats.js';
import type { FileEvent, WatchOptions } from './watch.js';

/** A gateway's missing workspace is a `SluiceError`, and must not pass for a missing file. */
const isFileError = (error: unknown, ...codes: string[]): boolean =>
  !(error instanceof SluiceError) && codes.includes(errorCode(error) ?? '');

/**
 * A workspace's files, by path from its root. Failures have `code`, `syscall` and `path`, as in `node:fs`.
 * `Reading` and `Writing` are the further options that an implementation takes.
 */
export abstract class BaseFilesystem<S extends Stats = Stats, Reading = unknown, Writing = unknown> {
  /** Runs one call, and names `syscall` and `path` in its failure. */
  protected abstract call<T>(
    mode: 'read' | 'write',
    syscall: string,
    path: string,
    work: (ops: FileOps<S>) => Promise<T>,
  ): Promise<T>;
  protected abstract readBytes(path: string, options: Partial<Reading>): Promise<Buffer>;
  protected abstract writeContent(
    path: string,
    content: Uint8Array | Blob | Pieces,
    how: WriteHow,
    options: Partial<WriteOptions & Writing>,
  ): Promise<void>;
  protected abstract searchTree(): Promise<SearchTree>;

  /** A file of any size, in pieces. It gives one version of the file, or fails with ESTALE. */
  abstract readStream(path: string, options?: ByteRange & Reading): AsyncIterable<Buffer>;

  /** The changes at or below a path from now on, by anybody in any process, until `signal` aborts. */
  abstract watch(path?: string, options?: WatchOptions): AsyncIterable<FileEvent>;

  readFile(path: string, options?: { encoding?: null | undefined } & Reading): Promise<Buffer>;
  readFile(path: string, options: BufferEncoding | ({ encoding: BufferEncoding } & Reading)): Promise<string>;
  readFile(path: string, options?: ReadOptions): Promise<Buffer | string>;
  async readFile(path: string, options?: ReadOptions): Promise<Buffer | string> {
    const given = toOptions(options);
    const bytes = await this.readBytes(path, given as Partial<Reading>);
    return given.encoding ? toText(bytes, given.encoding) : bytes;
  }

  /** Makes missing parent directories. The content may be of any size, and the file appears only once it is whole. */
  async writeFile(path: string, content: Content, options?: BufferEncoding | (WriteOptions & Writing)): Promise<void> {
    const given = toOptions(options);
    try {
      const how = toWriteHow(given);
      const isWhole = typeof content === 'string' || content instanceof Uint8Array;
      const data = isWhole
        ? toBytes(content, given.encoding)
        : content instanceof Blob
          ? content
          : checkStream(content);
      return this.writeContent(path, data, how, given);
    } catch (error) {
      throw error instanceof FsError ? error.at('open', path) : error;
    }
  }

  appendFile(path: string, content: Content, options?: BufferEncoding | (WriteOptions & Writing)): Promise<void> {
    const given = toOptions(options);
    return this.writeFile(path, content, { ...given, flag: given.flag ?? 'a' } as WriteOptions & Writing);
  }

  createReadStream(path: string, options?: ByteRange & Reading & { encoding?: BufferEncoding | undefined }): Readable {
    const given = toOptions(options);
    return toReadable(this.readStream(path, given as ByteRange & Reading), given.encoding);
  }

  createWriteStream(path: string, options?: WriteOptions & Writing & { flags?: WriteOptions['flag'] }): Writable {
    const given = toOptions(options);
    const forWrite = { ...given, flag: given.flags ?? given.flag } as WriteOptions & Writing;
    return toWritable((source) => this.writeFile(path, source, forWrite), given.encoding);
  }

  /** Replaces exact text, which must be there just once unless `all` is set. Resolves to how often it was. */
  edit(path: string, oldText: string, newText: string, options?: { all?: boolean | undefined }): Promise<number> {
    return this.call('write', 'open', path, (ops) => {
      if (typeof oldText !== 'string' || typeof newText !== 'string')
        throw invalidArgument('The old and the new text must be strings.');
      return ops.edit(path, oldText, newText, Boolean(options?.all));
    });
  }

  /** The paths, from the root, that match a pattern relative to `options.path`. Dotfiles match too. */
  async glob(pattern: string, options?: SearchOptions): Promise<string[]> {
    return glob(await this.searchTree(), pattern, options ?? {});
  }

  /** The matching lines of text files. It follows no links, and skips files that may not be read. */
  async grep(pattern: LinePattern, options?: GrepOptions): Promise<GrepMatch[]> {
    return grep(await this.searchTree(), pattern, options ?? {});
  }

  /** Sorted by bytes. */
  readdir(path: string): Promise<string[]> {
    return this.call('read', 'scandir', path, (ops) => ops.readdir(path));
  }

  readdirPlus(path: string): Promise<DirEntry[]> {
    return this.call('read', 'scandir', path, (ops) => ops.readdirPlus(path));
  }

  stat(path: string): Promise<S> {
    return this.call('read', 'stat', path, (ops) => ops.stats(path, true));
  }

  lstat(path: string): Promise<S> {
    return this.call('read', 'stat', path, (ops) => ops.stats(path, false));
  }

  async access(path: string): Promise<void> {
    await this.call('read', 'access', path, (ops) => ops.stats(path, true));
  }

  async exists(path: string): Promise<boolean> {
    try {
      await this.access(path);
      return true;
    } catch (error) {
      if (isFileError(error, 'ENOENT', 'ENOTDIR')) return false;
      throw error;
    }
  }

  realpath(path: string): Promise<string> {
    return this.call('read', 'realpath', path, (ops) => ops.realpath(path));
  }

  readlink(path: string): Promise<string> {
    return this.call('read', 'open', path, (ops) => ops.readlink(path));
  }

  mkdir(path: string, options?: { recursive?: boolean | undefined; mode?: number | undefined }): Promise<void> {
    return this.call('write', 'mkdir', path, (ops) =>
      ops.mkdir(path, Boolean(options?.recursive), toPermissions(options?.mode ?? 0o755)),
    );
  }

  rmdir(path: string): Promise<void> {
    return this.call('write', 'rmdir', path, (ops) => ops.rmdir(path));
  }

  unlink(path: string): Promise<void> {
    return this.call('write', 'unlink', path, (ops) => ops.remove(path, false));
  }

  deleteFile(path: string): Promise<void> {
    return this.unlink(path);
  }

  async rm(path: string, options?: { force?: boolean | undefined; recursive?: boolean | undefined }): Promise<void> {
    try {
      await this.call('write', 'rm', path, (ops) => ops.remove(path, Boolean(options?.recursive)));
    } catch (error) {
      if (!options?.force || !isFileError(error, 'ENOENT')) throw error;
    }
  }

  /** Replaces what is at `to`, unless `overwrite` is false. */
  rename(from: string, to: string, options?: { overwrite?: boolean | undefined }): Promise<void> {
    return this.call('write', 'rename', from, (ops) => ops.rename(from, to, Boolean(options?.overwrite ?? true)));
  }

  /** With `COPYFILE_EXCL` in `mode`, an existing file is an error. */
  copyFile(from: string, to: string, mode = 0): Promise<void> {
    return this.call('write', 'copyfile', from, (ops) =>
      ops.copyFile(from, to, mode & COPYFILE_EXCL ? 'refuse' : 'truncate'),
    );
  }

  /** Copies a file, or with `recursive` a tree. Existing files are replaced, unless `force` is false. */
  cp(
    from: string,
    to: string,
    options?: { recursive?: boolean | undefined; force?: boolean | undefined },
  ): Promise<void> {
    return this.call('write', 'cp', from, (ops) =>
      ops.cp(from, to, Boolean(options?.recursive), Boolean(options?.force ?? true)),
    );
  }

  symlink(target: string, path: string): Promise<void> {
    return this.call('write', 'open', path, (ops) => {
      if (typeof target !== 'string') throw invalidArgument("A link's target must be a string.");
      return ops.symlink(target, path);
    });
  }

  link(existing: string, path: string): Promise<void> {
    return this.call('write', 'link', path, (ops) => ops.link(existing, path));
  }

  chmod(path: string, mode: number): Promise<void> {
    return this.call('write', 'chmod', path, (ops) => ops.setattr(path, { mode: toPermissions(mode) }));
  }

  /** A number is Unix seconds. */
  utimes(path: string, atime: Date | number, mtime: Date | number): Promise<void> {
    return this.call('write', 'utime', path, (ops) =>
      ops.setattr(path, { atime: toTimestamp(atime), mtime: toTimestamp(mtime) }),
    );
  }

  truncate(path: string, size = 0): Promise<void> {
    return this.call('write', 'truncate', path, (ops) => {
      checkCount(size, 'size');
      return ops.setattr(path, { size });
    });
  }
}
