import { FsError, invalidArgument } from '../../base/errors.js';
import { longerThan, PATH_MAX } from '../../base/names.js';
import { MAX_LINKS_FOLLOWED, pathParts } from '../../base/paths.js';
import { isDirectory, isSymlink, S_IFDIR } from '../mode.js';
import { type Attr, type Caller, type Entry, ROOT, type Vfs } from '../vfs.js';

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
 * `directories` is the way from the root to where the walk begins, and is left as the way to the last name.
 */
export async function resolve(
  vfs: Vfs,
  caller: Caller,
  path: string,
  options: ResolveOptions,
  directories = [ROOT],
): Promise<Resolved> {
  if (typeof path !== 'string') throw invalidArgument(`A path must be a string, not ${typeof path}.`);
  if (path.includes('\0')) throw new FsError('EINVAL', 'a path cannot hold a NUL');
  if (longerThan(path, PATH_MAX)) throw new FsError('ENAMETOOLONG');
  const remaining = pathParts(path).reverse();
  let wantsDirectory = path.endsWith('/');
  for (let links = 0, name = remaining.pop(); name !== undefined; name = remaining.pop()) {
    if (name === '..' && directories.length > 1) directories.pop();
    if (name === '.' || name === '..') continue;
    const parent = directories.at(-1) as number;
    const isLast = remaining.length === 0;
    let attr = await vfs.lookup(caller, parent, name);
    if (attr && isSymlink(attr) && (!isLast || options.follow)) {
      if (++links > MAX_LINKS_FOLLOWED) throw new FsError('ELOOP');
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
