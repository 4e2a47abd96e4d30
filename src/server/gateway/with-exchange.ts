import { errorCode, FsError } from '../../base/errors.js';
import { compareNames } from '../../base/names.js';
import { canonicalPath, isWithin } from '../../base/paths.js';
import type { Actor } from '../../fs/paths/actor.js';
import { Filesystem } from '../../fs/paths/filesystem.js';
import { glob, grep, type SearchTree, searchTreeOf } from '../../fs/paths/search.js';
import type { DirEntry } from '../../fs/paths/stats.js';
import { crossesExchange, EXCHANGE } from './call.js';

const NAME = EXCHANGE.slice(1);

/** The calls that MCP's tools make, on a workspace with an exchange area. Each goes to the side that its path is on. */
export class WithExchange extends Filesystem {
  private readonly near: Filesystem;

  constructor(
    private readonly own: Actor,
    private readonly exchange: () => Promise<Actor>,
  ) {
    super(own);
    this.near = new Filesystem(own);
  }

  override stat: Filesystem['stat'] = (path) => this.at(path, (fs, there) => fs.stat(there));
  override lstat: Filesystem['lstat'] = (path) => this.at(path, (fs, there) => fs.lstat(there));
  override access: Filesystem['access'] = (path) => this.at(path, (fs, there) => fs.access(there));
  override readlink: Filesystem['readlink'] = (path) => this.at(path, (fs, there) => fs.readlink(there));
  override rmdir: Filesystem['rmdir'] = (path) => this.at(path, (fs, there) => fs.rmdir(there));
  override rm: Filesystem['rm'] = (path, ...rest) => this.at(path, (fs, there) => fs.rm(there, ...rest));
  override mkdir: Filesystem['mkdir'] = (path, ...rest) => this.at(path, (fs, there) => fs.mkdir(there, ...rest));
  override edit: Filesystem['edit'] = (path, ...rest) => this.at(path, (fs, there) => fs.edit(there, ...rest));
  override writeFile: Filesystem['writeFile'] = (path, ...rest) =>
    this.at(path, (fs, there) => fs.writeFile(there, ...rest));
  override glob: Filesystem['glob'] = (pattern, options = {}) => glob(this.searched(), pattern, options);
  override grep: Filesystem['grep'] = (pattern, options = {}) => grep(this.searched(), pattern, options);

  override rename: Filesystem['rename'] = async (from, to, options) => {
    if ((inExchange(from) === undefined) !== (inExchange(to) === undefined)) throw crossesExchange();
    await this.at(from, (fs, there) => fs.rename(there, inExchange(to) ?? to, options));
  };

  override async *readStream(...[path, range]: Parameters<Filesystem['readStream']>): AsyncGenerator<Buffer> {
    const pieces = await this.at(path, async (fs, there) => fs.readStream(there, range));
    try {
      yield* pieces;
    } catch (error) {
      throw naming(path, error);
    }
  }

  override async readdirPlus(path: string): Promise<DirEntry[]> {
    const entries = await this.at(path, (fs, there) => fs.readdirPlus(there));
    if (canonicalPath(path) !== '/') return entries;
    const stats = await this.stat(EXCHANGE).catch((error) => {
      if (errorCode(error) !== 'ENOENT' && errorCode(error) !== 'EACCES') throw error;
    });
    const others = entries.filter(({ name }) => name !== NAME);
    return stats ? [...others, { name: NAME, stats }].sort((a, b) => compareNames(a.name, b.name)) : others;
  }

  private searched(): SearchTree {
    return {
      locate: async (path) => {
        const there = inExchange(path);
        if (there === undefined) return searchTreeOf(this.own).locate(path);
        const found = await searchTreeOf(await this.exchange()).locate(there);
        return { ...found, path: canonicalPath(EXCHANGE + found.path) };
      },
      children: async (path) => (await this.readdirPlus(path)).map(({ name, stats }) => ({ name, attr: stats })),
      read: (path) => this.readStream(path),
    };
  }

  private async at<T>(path: string, work: (fs: Filesystem, there: string) => Promise<T>): Promise<T> {
    const there = inExchange(path);
    if (there === undefined) return work(this.near, path);
    return work(new Filesystem(await this.exchange()), there).catch((error) => Promise.reject(naming(path, error)));
  }
}

/** The path from the exchange area's root, if it lies there. */
function inExchange(path: string): string | undefined {
  const canonical = canonicalPath(path);
  return isWithin(canonical, EXCHANGE) ? canonical.slice(EXCHANGE.length) || '/' : undefined;
}

/** A failure names the path as the agent gave it. */
function naming(path: string, error: unknown): unknown {
  if (!(error instanceof FsError)) return error;
  return Object.assign(error, { path, message: error.message.replace(`'${error.path}'`, () => `'${path}'`) });
}
