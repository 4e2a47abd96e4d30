import { FsError } from '../../base/errors.js';
import { MAX_LINKS_FOLLOWED, pathParts } from '../../base/paths.js';
import { isDirectory, isSymlink, S_IFDIR } from '../mode.js';
import { type Attr, type Caller, type Entry, type Ino, ROOT, type Vfs } from '../vfs.js';
import { checkPath, type WriteHow } from './arguments.js';

export type Walkable = Pick<Vfs, 'lookup' | 'readlink' | 'getattr' | 'mknod'>;

export interface Resolved {
  /** Where the last name is or would be. Absent when the path ends at the root, or in `.` or `..`. */
  readonly entry: Entry | undefined;
  readonly attr: Attr | undefined;
  /** The path ends in a slash. */
  readonly wantsDirectory: boolean;
}

export interface ResolveOptions {
  /** Whether a link in the last place is followed. */
  readonly follow: boolean;
  readonly makeParents?: boolean;
}

/**
 * Walks a path as the kernel does. `..` stops at the root and absolute links start there, so nothing leads out.
 * `directories` leads from the root to where the walk begins. The walk changes it to lead to the last name's parent.
 */
export async function resolve(
  vfs: Walkable,
  caller: Caller,
  path: string,
  options: ResolveOptions,
  directories = [ROOT],
): Promise<Resolved> {
  const links: Entry[] = [];
  const resolved = await walk(vfs, caller, path, options, directories, links);
  if (links.length > 0) await caller.checkLinks?.({ ...resolved, links });
  return resolved;
}

/** Adds each link that it follows to `links`. */
async function walk(
  vfs: Walkable,
  caller: Caller,
  path: string,
  options: ResolveOptions,
  directories: Ino[],
  links: Entry[],
): Promise<Resolved> {
  checkPath(path);
  const remaining = pathParts(path).reverse();
  let wantsDirectory = path.endsWith('/');
  for (let name = remaining.pop(); name !== undefined; name = remaining.pop()) {
    if (name === '..' && directories.length > 1) directories.pop();
    if (name === '.' || name === '..') continue;
    const parent = directories.at(-1) as number;
    const isLast = remaining.length === 0;
    let attr = await vfs.lookup(caller, parent, name);
    if (attr && isSymlink(attr) && (!isLast || options.follow)) {
      if (links.push({ parent, name }) > MAX_LINKS_FOLLOWED) throw new FsError('ELOOP');
      const target = await vfs.readlink(caller, attr.ino);
      if (target.startsWith('/')) directories.length = 1;
      wantsDirectory ||= isLast && target.endsWith('/');
      remaining.push(...pathParts(target).reverse());
      continue;
    }
    if (attr && !isDirectory(attr) && (!isLast || wantsDirectory) && !(isLast && options.makeParents)) {
      throw new FsError('ENOTDIR');
    }
    if (isLast) return { entry: { parent, name }, attr, wantsDirectory };
    if (!attr && !options.makeParents) throw new FsError('ENOENT');
    attr ??= await vfs.mknod(caller, parent, name, { mode: S_IFDIR | 0o755 });
    directories.push(attr.ino);
  }
  return { entry: undefined, attr: await vfs.getattr(caller, directories.at(-1) as number), wantsDirectory: true };
}

/** Where a file may be written. */
export function writableEntry({ entry, attr, wantsDirectory }: Resolved, existing: WriteHow['existing']): Entry {
  if (attr && existing === 'refuse') throw new FsError('EEXIST');
  if (!entry || wantsDirectory || isDirectory(attr)) throw new FsError('EISDIR');
  return entry;
}

/** Where a link may be made. */
export function newEntry({ entry, attr, wantsDirectory }: Resolved): Entry {
  if (!entry || attr) throw new FsError('EEXIST');
  if (wantsDirectory) throw new FsError('ENOENT');
  return entry;
}

/** A name that may be removed or renamed. */
export function namedEntry({ entry, attr }: Resolved): Entry {
  if (entry) return entry;
  throw new FsError(attr?.ino === ROOT ? 'EPERM' : 'EINVAL');
}
