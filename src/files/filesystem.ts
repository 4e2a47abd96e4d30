import { errorCode, FsError, invalidArgument } from '../vfs/errors.js';
import type { Timestamp } from '../vfs/vfs.js';
import type { Actor } from './actor.js';
import { PathOps, type WriteHow } from './path-ops.js';
import { type DirEntry, type Stats, toStats } from './stats.js';

export type ReadOptions = BufferEncoding | { encoding?: BufferEncoding | null | undefined };

export interface WriteOptions {
  encoding?: BufferEncoding | undefined;
  /** `w` replaces, `a` appends, and with `x` an existing file is an error. */
  flag?: 'w' | 'wx' | 'a' | 'ax' | undefined;
  /** For a new file. */
  mode?: number | undefined;
}

const EXISTING: Record<string, WriteHow['existing']> = { w: 'truncate', a: 'keep', wx: 'refuse', ax: 'refuse' };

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
    const bytes = await this.call('read', 'open', path, (ops) => ops.readFile(path, Buffer.alloc));
    const encoding = typeof options === 'string' ? options : options?.encoding;
    return encoding ? bytes.toString(encoding) : bytes;
  }

  /** Makes missing parent directories. */
  async writeFile(path: string, content: string | Uint8Array, options?: BufferEncoding | WriteOptions): Promise<void> {
    const { encoding, flag = 'w', mode } = typeof options === 'string' ? { encoding: options } : (options ?? {});
    const existing = EXISTING[flag];
    if (!existing) throw new FsError('EINVAL', 'the flag must be w, wx, a or ax').at('open', path);
    if (typeof content !== 'string' && !(content instanceof Uint8Array)) {
      throw invalidArgument('The content must be a string or bytes.');
    }
    const data = typeof content === 'string' ? Buffer.from(content, encoding) : content;
    await this.call('write', 'open', path, (ops) => ops.writeFile(path, data, { existing, makeParents: true, mode }));
  }

  appendFile(path: string, content: string | Uint8Array, options?: BufferEncoding | WriteOptions): Promise<void> {
    return this.writeFile(path, content, {
      flag: 'a',
      ...(typeof options === 'string' ? { encoding: options } : options),
    });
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
    return this.call('write', 'mkdir', path, (ops) => ops.mkdir(path, options.recursive ?? false, options.mode));
  }

  rmdir(path: string): Promise<void> {
    return this.call('write', 'rmdir', path, (ops) => ops.rmdir(path));
  }

  unlink(path: string): Promise<void> {
    return this.call('write', 'unlink', path, (ops) => ops.unlink(path));
  }

  async rm(
    path: string,
    options: { force?: boolean | undefined; recursive?: boolean | undefined } = {},
  ): Promise<void> {
    try {
      await this.call('write', 'rm', path, async (ops) =>
        options.recursive ? ops.removeTree(await ops.entry(path)) : ops.unlink(path),
      );
    } catch (error) {
      if (!options.force || errorCode(error) !== 'ENOENT') throw error;
    }
  }

  /** Replaces what is at `to`, unless `overwrite` is false. */
  rename(from: string, to: string, options: { overwrite?: boolean | undefined } = {}): Promise<void> {
    return this.call('write', 'rename', from, (ops) => ops.rename(from, to, options.overwrite));
  }

  copyFile(from: string, to: string): Promise<void> {
    return this.call('write', 'copyfile', from, (ops) => ops.copyFile(from, to));
  }

  symlink(target: string, path: string): Promise<void> {
    return this.call('write', 'open', path, (ops) => ops.symlink(target, path));
  }

  link(existing: string, path: string): Promise<void> {
    return this.call('write', 'link', path, (ops) => ops.link(existing, path));
  }

  chmod(path: string, mode: number): Promise<void> {
    return this.call('write', 'chmod', path, (ops) => {
      if (!Number.isInteger(mode) || mode < 0) throw new FsError('EINVAL', 'a mode must be a number such as 0o644');
      return ops.setattr(path, { mode });
    });
  }

  /** A number is Unix seconds. */
  utimes(path: string, atime: Date | number, mtime: Date | number): Promise<void> {
    return this.call('write', 'utime', path, (ops) =>
      ops.setattr(path, { atime: toTimestamp(atime), mtime: toTimestamp(mtime) }),
    );
  }

  truncate(path: string, size = 0): Promise<void> {
    return this.call('write', 'truncate', path, (ops) => ops.setattr(path, { size }));
  }

  private async call<T>(
    mode: 'read' | 'write',
    syscall: string,
    path: string,
    work: (ops: PathOps) => Promise<T>,
  ): Promise<T> {
    try {
      return await this.actor.transact(mode, (vfs) => work(new PathOps(vfs, this.actor.caller)));
    } catch (error) {
      throw error instanceof FsError ? error.at(syscall, path) : error;
    }
  }
}
