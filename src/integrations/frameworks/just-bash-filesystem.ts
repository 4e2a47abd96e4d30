import { randomUUID } from 'node:crypto';
import type { BufferEncoding, CpOptions, FsStat, IFileSystem, MkdirOptions, RmOptions } from 'just-bash';
import * as justBash from 'just-bash';
import { errorCode, FsError, invalidArgument } from '../../base/errors.js';
import { ancestorsOf, canonicalPath, isWithin, parentPath, pathParts } from '../../base/paths.js';
import { PERMISSIONS } from '../../fs/mode.js';
import type { Stats } from '../../fs/paths/stats.js';
import { Workspace } from '../../sdk/node/workspace.js';
import type { FileSystem, Filesystem } from '../../sdk/workspace-api.js';

export interface AgentFsHandle {
  fs: FileSystem;
}

export interface AgentFsOptions {
  fs: AgentFsHandle;
  /** Where the shell sees the workspace's root. By default `/`. */
  mountPoint?: string | undefined;
}

type Encoding = BufferEncoding | { encoding?: BufferEncoding | null };
type Content = string | Uint8Array;
type Kind = Pick<FsStat, 'isFile' | 'isDirectory' | 'isSymbolicLink'>;
type Entry = Kind & { name: string };

const DEVICES = '/dev';
const COMMANDS = '/usr/bin';
/** The failures that `test -e` answers with "no". */
const UNREACHABLE = ['ENOENT', 'ENOTDIR', 'ELOOP', 'EACCES', 'EINVAL', 'ENAMETOOLONG'];

const encodingOf = (options?: Encoding): BufferEncoding =>
  (typeof options === 'string' ? options : options?.encoding) ?? 'utf8';

const kindOf = (stats: Stats): Kind => ({
  isFile: stats.isFile(),
  isDirectory: stats.isDirectory(),
  isSymbolicLink: stats.isSymbolicLink(),
});

async function unlessUnreachable(answer: Promise<boolean>): Promise<boolean> {
  try {
    return await answer;
  } catch (error) {
    if (UNREACHABLE.includes(errorCode(error) ?? '')) return false;
    throw error;
  }
}

function filesOf(handle: AgentFsHandle): Filesystem {
  // A workspace's own `fs` is the owner's, and passes no gate.
  const fs = handle instanceof Workspace ? handle.agent('just-bash').fs : handle?.fs;
  if (typeof (fs as Partial<Filesystem> | undefined)?.realpath === 'function') return fs as Filesystem;
  throw invalidArgument("The filesystem must come from sluicefs: pass workspace.agent(name), or sluicefs's AgentFS.");
}

/**
 * A workspace as just-bash's filesystem. The shell brings fixtures of its own, such as `/bin/ls` and an empty `/tmp`.
 * Those stay in memory and give way to what the workspace has, except for the devices and the commands in `/usr/bin`.
 */
export class AgentFsWrapper implements IFileSystem {
  readonly #fs: Filesystem;
  readonly #mountPoint: string;
  readonly #fixtures = new justBash.InMemoryFs();
  readonly #fixturePaths = new Set<string>();
  /** Tells this workspace's inodes from those of another in the same shell. */
  readonly #device = randomUUID();

  constructor(options: AgentFsOptions) {
    const { fs, mountPoint = '/' } = options ?? {};
    if (typeof mountPoint !== 'string' || !mountPoint.startsWith('/')) {
      throw invalidArgument('A mount point must be an absolute path, such as /workspace.');
    }
    this.#fs = filesOf(fs);
    this.#mountPoint = canonicalPath(mountPoint);
    this.mkdirSync(parentPath(this.#mountPoint));
  }

  getMountPoint(): string {
    return this.#mountPoint;
  }

  /** @internal How just-bash sets up its fixtures. */
  mkdirSync(path: string): void {
    this.#fixtures.mkdirSync(path, { recursive: true });
    this.#noteFixture(path);
  }

  /** @internal How just-bash sets up its fixtures. */
  writeFileSync(path: string, content: Content): void {
    this.#fixtures.writeFileSync(path, content);
    this.#noteFixture(path);
  }

  async readFile(path: string, options?: Encoding): Promise<string> {
    const { buffer, byteOffset, length } = await this.readFileBuffer(path);
    return Buffer.from(buffer, byteOffset, length).toString(encodingOf(options));
  }

  readFileBuffer(path: string): Promise<Uint8Array> {
    // A Buffer's `slice` and `toString` differ from a Uint8Array's, and a small one shares its memory with others.
    const read = async (stored: string): Promise<Uint8Array> => {
      const bytes = await this.#fs.readFile(stored);
      return bytes.length === bytes.buffer.byteLength ? new Uint8Array(bytes.buffer) : new Uint8Array(bytes);
    };
    return this.#read(path, read, () => this.#fixtures.readFileBuffer(path));
  }

  writeFile(path: string, content: Content, options?: Encoding): Promise<void> {
    return this.#write(path, (stored) => this.#fs.writeFile(stored, content, encodingOf(options)));
  }

  appendFile(path: string, content: Content, options?: Encoding): Promise<void> {
    return this.#write(path, (stored) => this.#fs.appendFile(stored, content, encodingOf(options)));
  }

  exists(path: string): Promise<boolean> {
    const read = (stored: string): Promise<boolean> => unlessUnreachable(this.#fs.exists(stored));
    return this.#read(path, read, async () => true);
  }

  stat(path: string): Promise<FsStat> {
    const read = async (stored: string): Promise<FsStat> => this.#toStat(await this.#fs.stat(stored));
    return this.#read(path, read, () => this.#fixtures.stat(path));
  }

  lstat(path: string): Promise<FsStat> {
    const read = async (stored: string): Promise<FsStat> => this.#toStat(await this.#fs.lstat(stored));
    return this.#read(path, read, () => this.#fixtures.lstat(path));
  }

  readdir(path: string): Promise<string[]> {
    const read = (stored: string): Promise<string[]> => this.#fs.readdir(stored);
    return this.#read(path, read, () => this.#fixtures.readdir(path));
  }

  readdirWithFileTypes(path: string): Promise<Entry[]> {
    const read = async (stored: string): Promise<Entry[]> =>
      (await this.#fs.readdirPlus(stored)).map(({ name, stats }) => ({ name, ...kindOf(stats) }));
    return this.#read(path, read, () => this.#fixtures.readdirWithFileTypes(path));
  }

  readlink(path: string): Promise<string> {
    const read = async (stored: string): Promise<string> => {
      const target = await this.#fs.readlink(stored);
      return target.startsWith('/') ? this.#shown(target) : target;
    };
    return this.#read(path, read, () => this.#fixtures.readlink(path));
  }

  realpath(path: string): Promise<string> {
    const read = async (stored: string): Promise<string> => {
      const real = await this.#fs.realpath(stored);
      return isWithin(canonicalPath(path), this.#mountPoint) ? this.#shown(real) : real;
    };
    return this.#read(path, read, () => this.#fixtures.realpath(path));
  }

  mkdir(path: string, options?: MkdirOptions): Promise<void> {
    return this.#create(path, (stored) => this.#fs.mkdir(stored, { recursive: options?.recursive }));
  }

  createExclusive(path: string, { mode, directory }: { mode: number; directory?: boolean }): Promise<void> {
    return this.#create(path, async (stored) => {
      if (directory) return this.#fs.mkdir(stored, { mode });
      // writeFile would make a missing parent.
      await this.#fs.access(parentPath(stored));
      await this.#fs.writeFile(stored, '', { flag: 'wx', mode });
    });
  }

  /** just-bash has no call for `rmdir`, so this one removes an empty directory too. */
  rm(path: string, options?: RmOptions): Promise<void> {
    const stored = this.#stored(path);
    return this.#onHost(async () => {
      try {
        await this.#fs.rm(stored, options);
      } catch (error) {
        if (errorCode(error) !== 'EISDIR') throw error;
        await this.#fs.rmdir(stored);
      }
    });
  }

  cp(source: string, path: string, options?: CpOptions): Promise<void> {
    return this.#write(path, async (stored) => {
      if (await this.#isFixture(source)) return this.#fs.writeFile(stored, await this.readFileBuffer(source));
      const from = this.#stored(source);
      await (options?.recursive ? this.#fs.cp(from, stored, options) : this.#fs.copyFile(from, stored));
    });
  }

  mv(source: string, path: string): Promise<void> {
    return this.#create(path, (stored) => this.#fs.rename(this.#stored(source), stored));
  }

  /** Makes missing parents, as just-bash's own filesystems do. */
  symlink(target: string, path: string): Promise<void> {
    // The workspace resolves an absolute target from its own root.
    const isMounted = this.#mountPoint !== '/' && isWithin(target, this.#mountPoint);
    const storedTarget = isMounted ? target.slice(this.#mountPoint.length) || '/' : target;
    return this.#create(path, async (stored) => {
      try {
        await this.#fs.symlink(storedTarget, stored);
      } catch (error) {
        if (errorCode(error) !== 'ENOENT' || storedTarget === '') throw error;
        await this.#fs.mkdir(parentPath(stored), { recursive: true });
        await this.#fs.symlink(storedTarget, stored);
      }
    });
  }

  link(existing: string, path: string): Promise<void> {
    return this.#create(path, (stored) => this.#fs.link(this.#stored(existing), stored));
  }

  chmod(path: string, mode: number): Promise<void> {
    return this.#change(path, (stored) => this.#fs.chmod(stored, mode));
  }

  utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    return this.#change(path, (stored) => this.#fs.utimes(stored, atime, mtime));
  }

  resolvePath(base: string, path: string): string {
    return this.#fixtures.resolvePath(base, path);
  }

  /** Empty, as just-bash allows where a listing can't be had synchronously. Globs use `readdir`. */
  getAllPaths(): string[] {
    return [];
  }

  /** While a script runs, just-bash takes timers and other globals away from all but the host's trusted code. */
  #onHost<T>(work: () => Promise<T>): Promise<T> {
    // Early releases of just-bash 2 take nothing away, and lack this.
    return justBash.DefenseInDepthBox?.runTrustedAsync?.(work) ?? work();
  }

  #read<T>(path: string, read: (stored: string) => Promise<T>, readFixture: () => Promise<T>): Promise<T> {
    return this.#onHost(async () => ((await this.#isFixture(path)) ? readFixture() : read(this.#stored(path))));
  }

  /** A fixture directory becomes real when something is put into it. */
  #create(path: string, create: (stored: string) => Promise<void>): Promise<void> {
    return this.#onHost(async () => {
      await this.#makeReal(parentPath(canonicalPath(path)));
      await create(this.#stored(path));
    });
  }

  async #write(path: string, write: (stored: string) => Promise<void>): Promise<void> {
    if (!this.#isReserved(path)) return this.#create(path, write);
    if (!isWithin(canonicalPath(path), DEVICES)) throw new FsError('EROFS').at('open', path);
  }

  #change(path: string, change: (stored: string) => Promise<void>): Promise<void> {
    return this.#write(path, async (stored) => {
      await this.#makeReal(path);
      await change(stored);
    });
  }

  async #makeReal(directory: string): Promise<void> {
    if (!(await this.#isFixture(directory)) || !(await this.#fixtures.stat(directory)).isDirectory) return;
    await this.#fs.mkdir(this.#stored(directory), { recursive: true });
  }

  /** Nearly every command touches these, so the workspace is not asked about them. */
  #isReserved(path: string): boolean {
    const shown = canonicalPath(path);
    return this.#fixturePaths.has(shown) && [DEVICES, COMMANDS].includes(parentPath(shown));
  }

  async #isFixture(path: string): Promise<boolean> {
    if (!this.#fixturePaths.has(canonicalPath(path))) return false;
    if (this.#isReserved(path)) return true;
    // Asking for the path outright would log a denial if the agent's rules don't cover it.
    const stored = this.#stored(path);
    const [top = ''] = pathParts(stored);
    const isStored = this.#fs.readdir('/').then((names) => names.includes(top) && this.#fs.exists(stored));
    return !(await unlessUnreachable(isStored));
  }

  #noteFixture(path: string): void {
    for (const noted of [path, ...ancestorsOf(path)]) {
      const isWorkspaces = noted === '/' || (this.#mountPoint !== '/' && isWithin(noted, this.#mountPoint));
      if (!isWorkspaces) this.#fixturePaths.add(noted);
    }
  }

  /** As in `agentfs-sdk`, a path outside the mount point is taken from the workspace's root. */
  #stored(path: string): string {
    const shown = canonicalPath(path);
    return isWithin(shown, this.#mountPoint) ? canonicalPath(shown.slice(this.#mountPoint.length)) : shown;
  }

  #shown(stored: string): string {
    if (this.#mountPoint === '/') return stored;
    return stored === '/' ? this.#mountPoint : this.#mountPoint + stored;
  }

  #toStat(stats: Stats): FsStat {
    const { mode, size, mtimeMs, ino } = stats;
    const identity = `${this.#device}:${ino}`;
    return { ...kindOf(stats), mode: mode & PERMISSIONS, size, mtime: new Date(mtimeMs), identity };
  }
}
