import { errorCode, FsError, invalidArgument } from '../../base/errors.js';
import { requireFile } from '../checks.js';
import { COPYFILE_EXCL, isDirectory } from '../mode.js';
import type { Timestamp } from '../vfs.js';
import type { Actor } from './actor.js';
import { editFile } from './edit.js';
import { checkCount, type FileHandle, fileHandle } from './file-handle.js';
import { type Readable, toReadable, toWritable, type Writable } from './node-streams.js';
import { stepsFor } from './path-call.js';
import type { PathOps, WriteHow } from './path-ops.js';
import type { GrepMatch, GrepOptions, LinePattern, SearchOptions } from './search.js';
import { type DirEntry, type Stats, toStats } from './stats.js';
import { type ByteRange, type Pieces, readPieces, writePieces } from './streams.js';
import { type FileEvent, type WatchOptions, watch } from './watch.js';

export type ReadOptions = BufferEncoding | { encoding?: BufferEncoding | null | undefined };

export interface WriteOptions {
  encoding?: BufferEncoding | undefined;
  /** `w` replaces, `a` appends, and with `x` an existing file is an error. */
  flag?: 'w' | 'wx' | 'a' | 'ax' | undefined;
  /** For a new file. */
  mode?: number | undefined;
}

type Content = string | Uint8Array | Pieces;

export interface FilesystemStats {
  inodes: number;
  bytesUsed: number;
}

const EXISTING: Record<string, WriteHow['existing']> = { w: 'truncate', a: 'keep', wx: 'refuse', ax: 'refuse' };

function checkMode(mode: number): number {
  if (Number.isInteger(mode) && mode >= 0) return mode;
  throw new FsError('EINVAL', 'a mode must be a number such as 0o644');
}

function toTimestamp(time: Date | number): Timestamp {
  const ms = time instanceof Date ? time.getTime() : time * 1000;
  if (!Number.isFinite(ms)) throw new FsError('EINVAL', 'a time must be a Date or Unix seconds');
  const sec = Math.floor(ms / 1000);
  return { sec, nsec: Math.floor((ms - sec * 1000) * 1e6) };
}

/**
 * A workspace's files, by path from its root. Each call is atomic, and once it has resolved it survives the death
 * of the process. Failures have `code`, `syscall` and `path`, as in `node:fs`.
 */
export class Filesystem {
  /** @internal */
  constructor(private readonly actor: Actor) {}

  readFile(path: string): Promise<Buffer>;
  readFile(path: string, options: BufferEncoding | { encoding: BufferEncoding }): Promise<string>;
  readFile(path: string, options?: ReadOptions): Promise<Buffer | string>;
  async readFile(path: string, options?: ReadOptions): Promise<Buffer | string> {
    const bytes = await this.call('read', 'open', path, (ops) => ops.readFile(path, Buffer.allocUnsafe));
    const encoding = typeof options === 'string' ? options : options?.encoding;
    return encoding ? bytes.toString(encoding) : bytes;
  }

  /** Makes missing parent directories. A stream may be of any size, and its file appears only once it is whole. */
  async writeFile(path: string, content: Content, options?: BufferEncoding | WriteOptions): Promise<void> {
    const { encoding, flag = 'w', mode } = typeof options === 'string' ? { encoding: options } : (options ?? {});
    const existing = EXISTING[flag];
    if (!existing) throw new FsError('EINVAL', 'the flag must be w, wx, a or ax').at('open', path);
    const how = { existing, makeParents: true, mode: mode === undefined ? mode : checkMode(mode) };
    if (typeof content !== 'string' && !(content instanceof Uint8Array)) {
      if (!content?.[Symbol.asyncIterator]) throw invalidArgument('The content must be a string, bytes or a stream.');
      return writePieces(stepsFor(this.actor, 'open', path), path, content, how, encoding);
    }
    const data = typeof content === 'string' ? Buffer.from(content, encoding) : content;
    await this.call('write', 'open', path, (ops) => ops.writeFile(path, data, how));
  }

  appendFile(path: string, content: Content, options?: BufferEncoding | WriteOptions): Promise<void> {
    const given = typeof options === 'string' ? { encoding: options } : options;
    return this.writeFile(path, content, { ...given, flag: given?.flag ?? 'a' });
  }

  /** A file of any size, in pieces. It gives one version of the file, or fails with ESTALE. */
  readStream(path: string, range: ByteRange = {}): AsyncIterable<Buffer> {
    return readPieces(stepsFor(this.actor, 'open', path), path, range);
  }

  createReadStream(path: string, options: ByteRange & { encoding?: BufferEncoding | undefined } = {}): Readable {
    return toReadable(this.readStream(path, options), options.encoding);
  }

  createWriteStream(path: string, options: WriteOptions & { flags?: WriteOptions['flag'] } = {}): Writable {
    return toWritable((source) =>
      this.writeFile(path, source, { flag: options.flags ?? options.flag, mode: options.mode }),
    );
  }

  /** A file that exists, for reads and writes at offsets. */
  async open(path: string): Promise<FileHandle> {
    const step = stepsFor(this.actor, 'open', path);
    const ino = await step('read', async (ops) => {
      const attr = await ops.stat(path);
      requireFile(attr);
      return attr.ino;
    });
    return fileHandle(ino, step, () => this.actor.store.transactor.sync());
  }

  /** Replaces exact text, which must be there just once unless `all` is set. Resolves to how often it was. */
  edit(path: string, oldText: string, newText: string, options: { all?: boolean | undefined } = {}): Promise<number> {
    return this.call('write', 'open', path, (ops) => editFile(ops, path, oldText, newText, options.all ?? false));
  }

  /** The paths, from the root, that match a pattern relative to `options.path`. Dotfiles match too. */
  async glob(pattern: string, options: SearchOptions = {}): Promise<string[]> {
    const { glob, searchedAs } = await import('./search.js');
    return glob(searchedAs(this.actor), pattern, options);
  }

  /** The matching lines of text files. It follows no links, and passes over what may not be read. */
  async grep(pattern: LinePattern, options: GrepOptions = {}): Promise<GrepMatch[]> {
    const { grep, searchedAs } = await import('./search.js');
    return grep(searchedAs(this.actor), pattern, options);
  }

  /** The changes at or below a path from now on, by anybody in any process, until `signal` aborts. */
  watch(path = '/', options: WatchOptions = {}): AsyncIterable<FileEvent> {
    return watch(this.actor, path, options);
  }

  /** Sorted by bytes. */
  readdir(path: string): Promise<string[]> {
    return this.call('read', 'scandir', path, async (ops) => ops.names((await ops.stat(path)).ino));
  }

  readdirPlus(path: string): Promise<DirEntry[]> {
    return this.call('read', 'scandir', path, async (ops) => {
      const children = await ops.children((await ops.stat(path)).ino);
      return children.map(({ name, attr }) => ({ name, stats: toStats(attr) }));
    });
  }

  async stat(path: string): Promise<Stats> {
    return toStats(await this.call('read', 'stat', path, (ops) => ops.stat(path)));
  }

  async lstat(path: string): Promise<Stats> {
    return toStats(await this.call('read', 'stat', path, (ops) => ops.stat(path, false)));
  }

  async access(path: string): Promise<void> {
    await this.call('read', 'access', path, (ops) => ops.stat(path));
  }

  async exists(path: string): Promise<boolean> {
    try {
      await this.access(path);
      return true;
    } catch (error) {
      if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return false;
      throw error;
    }
  }

  realpath(path: string): Promise<string> {
    return this.call('read', 'realpath', path, (ops) => ops.realpath(path));
  }

  readlink(path: string): Promise<string> {
    return this.call('read', 'open', path, async (ops) =>
      ops.vfs.readlink(ops.caller, (await ops.stat(path, false)).ino),
    );
  }

  mkdir(path: string, options: { recursive?: boolean | undefined; mode?: number | undefined } = {}): Promise<void> {
    return this.call('write', 'mkdir', path, (ops) =>
      ops.mkdir(path, options?.recursive ?? false, checkMode(options?.mode ?? 0o755)),
    );
  }

  rmdir(path: string): Promise<void> {
    return this.call('write', 'rmdir', path, (ops) => ops.rmdir(path));
  }

  unlink(path: string): Promise<void> {
    return this.call('write', 'unlink', path, (ops) => ops.unlink(path));
  }

  deleteFile(path: string): Promise<void> {
    return this.unlink(path);
  }

  async rm(
    path: string,
    options: { force?: boolean | undefined; recursive?: boolean | undefined } = {},
  ): Promise<void> {
    try {
      await this.call('write', 'rm', path, async (ops) =>
        options?.recursive ? ops.removeTree(await ops.entry(path)) : ops.unlink(path),
      );
    } catch (error) {
      if (!options?.force || errorCode(error) !== 'ENOENT') throw error;
    }
  }

  /** Replaces what is at `to`, unless `overwrite` is false. */
  rename(from: string, to: string, options: { overwrite?: boolean | undefined } = {}): Promise<void> {
    return this.call('write', 'rename', from, (ops) => ops.rename(from, to, options.overwrite));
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
    options: { recursive?: boolean | undefined; force?: boolean | undefined } = {},
  ): Promise<void> {
    return this.call('write', 'cp', from, async (ops) => {
      if (!options.recursive && isDirectory(await ops.stat(from, false))) throw new FsError('EISDIR');
      await ops.copyTree(from, to, options.force ?? true);
    });
  }

  symlink(target: string, path: string): Promise<void> {
    return this.call('write', 'open', path, (ops) => ops.symlink(target, path));
  }

  link(existing: string, path: string): Promise<void> {
    return this.call('write', 'link', path, (ops) => ops.link(existing, path));
  }

  chmod(path: string, mode: number): Promise<void> {
    return this.call('write', 'chmod', path, (ops) => ops.setattr(path, { mode: checkMode(mode) }));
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

  /** What the workspace itself stores, without its project. */
  statfs(): Promise<FilesystemStats> {
    return this.actor.transact('read', async () => {
      this.actor.admit();
      return this.actor.store.tree.inodes.totals();
    });
  }

  getChunkSize(): number {
    return this.actor.store.tree.inodes.content.chunkSize;
  }

  private call<T>(
    mode: 'read' | 'write',
    syscall: string,
    path: string,
    work: (ops: PathOps) => Promise<T>,
  ): Promise<T> {
    return stepsFor(this.actor, syscall, path)(mode, work);
  }
}
