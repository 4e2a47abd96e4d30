import { FsError } from '../base/errors.js';
import { isDirectory } from '../fs/mode.js';
import type { WriteHow } from '../fs/paths/arguments.js';
import type { FileOps } from '../fs/paths/file-ops.js';
import { namedEntry, newEntry, type Resolved, type ResolveOptions, writableEntry } from '../fs/paths/resolve.js';
import { type DirEntry, type Stats, toStats } from '../fs/paths/stats.js';
import type { AttrChange } from '../fs/vfs.js';
import type { FileRoutes, WriteRequest } from './file-routes.js';
import { resolveRemotely, wantsDirectory } from './resolve.js';
import type { Source } from './sources.js';
import { pathOf, type RemoteStat, toAttr, toMs } from './wire.js';

/** The gateway keeps no owners, and shows one time. */
export interface RemoteStats extends Stats {
  /** Names this version of the file, for `ifMatch`. */
  etag: string;
}

const toRemoteStats = (stat: RemoteStat): RemoteStats =>
  Object.assign(toStats(toAttr(stat)), { mtimeMs: stat.mtimeMs, etag: stat.etag });

/**
 * The calls of `fs`, as requests. A path that ends in `/`, `.` or `..` must name a directory, but the gateway only
 * sees the path without that ending. So such a path is resolved here first, at the cost of more requests.
 */
export class RemoteFileOps implements FileOps<RemoteStats> {
  constructor(private readonly routes: FileRoutes) {}

  async stats(path: string, follow: boolean): Promise<RemoteStats> {
    return toRemoteStats(await this.stat(path, follow));
  }

  async readdir(path: string): Promise<string[]> {
    return (await this.readdirPlus(path)).map(({ name }) => name);
  }

  async readdirPlus(path: string): Promise<DirEntry[]> {
    const entries: DirEntry[] = [];
    for await (const entry of this.routes.list(path)) entries.push({ name: entry.name, stats: toRemoteStats(entry) });
    return entries;
  }

  async realpath(path: string): Promise<string> {
    const found = await resolveRemotely(this.routes, path, { follow: true });
    if (!found.attr) throw new FsError('ENOENT');
    return found.path;
  }

  async readlink(path: string): Promise<string> {
    const { target } = await this.stat(path, false);
    if (target === undefined) throw new FsError('EINVAL');
    return target;
  }

  async write(path: string, source: Source, { existing, mode }: WriteHow, options: WriteRequest): Promise<void> {
    const { ifMatch, signal, onProgress } = options;
    const [append, exclusive] = [existing === 'keep', existing === 'refuse'];
    await this.checked(path, (found) => writableEntry(found, existing), { follow: !exclusive, makeParents: true });
    await this.routes.write(path, source, { mode, append, exclusive, ifMatch, signal, onProgress });
  }

  async edit(path: string, oldText: string, newText: string, all: boolean): Promise<number> {
    return (await this.routes.op('edit', await this.followed(path), { oldText, newText, all })).replacements;
  }

  async mkdir(path: string, recursive: boolean, mode: number): Promise<void> {
    await this.checked(path, () => {}, { follow: recursive, makeParents: recursive });
    await this.routes.op('mkdir', path, { recursive, mode });
  }

  async rmdir(path: string): Promise<void> {
    await this.routes.rmdir(await this.checked(path, namedEntry));
  }

  async remove(path: string, recursive: boolean): Promise<void> {
    await this.routes.remove(await this.checked(path, namedEntry), recursive);
  }

  async rename(from: string, to: string, overwrite: boolean): Promise<void> {
    const source = await this.checked(from, namedEntry);
    if (to?.endsWith?.('/') && !isDirectory(await this.stat(from, false))) throw new FsError('ENOTDIR');
    await this.routes.op('rename', source, { to: await this.checked(to, namedEntry), overwrite });
  }

  async copyFile(from: string, to: string, existing: 'truncate' | 'refuse'): Promise<void> {
    const source = await this.followed(from);
    const target = await this.checked(to, (found) => writableEntry(found, existing), { follow: true });
    await this.routes.op('copy', source, { to: target, exclusive: existing === 'refuse' });
  }

  async cp(from: string, to: string, recursive: boolean, overwrite: boolean): Promise<void> {
    const target = pathOf(to);
    if (wantsDirectory(to) && !isDirectory(await this.stat(from, false))) {
      const { attr } = await resolveRemotely(this.routes, to, { follow: false, makeParents: true });
      throw new FsError(attr && !isDirectory(attr) ? 'ENOTDIR' : 'EISDIR');
    }
    const source = wantsDirectory(from) ? await this.realpath(from) : from;
    await this.routes.op('copy', source, { to: target, recursive, overwrite });
  }

  async symlink(target: string, path: string): Promise<void> {
    await this.routes.op('symlink', await this.checked(path, newEntry), { target });
  }

  async link(existing: string, path: string): Promise<void> {
    const target = wantsDirectory(existing) ? await this.realpath(existing) : pathOf(existing);
    await this.routes.op('link', await this.checked(path, newEntry), { target });
  }

  async setattr(given: string, { mode, size, atime, mtime }: AttrChange): Promise<void> {
    const path = await this.followed(given);
    if (atime && mtime) await this.routes.op('utimes', path, { atimeMs: toMs(atime), mtimeMs: toMs(mtime) });
    else await this.routes.op(size === undefined ? 'chmod' : 'truncate', path, { mode, size });
  }

  /** The path to send, for a call that follows a link at the end. */
  async followed(path: string): Promise<string> {
    if (wantsDirectory(path)) await this.stat(path, true);
    return pathOf(path);
  }

  /** The path to send, for a call whose local counterpart resolves it with `options` and then applies `check`. */
  private async checked(
    path: string,
    check: (found: Resolved) => unknown,
    options: ResolveOptions = { follow: false },
  ) {
    if (wantsDirectory(path)) check(await resolveRemotely(this.routes, path, options));
    return pathOf(path);
  }

  private async stat(path: string, follow: boolean): Promise<RemoteStat> {
    const stat = await this.routes.stat(path, follow || wantsDirectory(path));
    if (wantsDirectory(path) && !isDirectory(stat)) throw new FsError('ENOTDIR');
    return stat;
  }
}
