// The POSIX preconditions that don't depend on how a tree is kept.
import { FsError } from '../base/errors.js';
import { checkNewName, longerThan, PATH_MAX } from '../base/names.js';
import { isWithin } from '../base/paths.js';
import { isDirectory, isFile } from './mode.js';
import type { Attr, Caller, Entry, Ino, RenameMode, Vfs } from './vfs.js';

export function checkTarget(target: string): string {
  if (target === '') throw new FsError('ENOENT');
  if (target.includes('\0')) throw new FsError('EINVAL');
  if (longerThan(target, PATH_MAX)) throw new FsError('ENAMETOOLONG');
  return target;
}

export function requireFile(attr: { readonly mode: number }): void {
  if (!isFile(attr)) throw new FsError(isDirectory(attr) ? 'EISDIR' : 'EINVAL');
}

export function checkRemovable(victim: Attr | undefined, asDirectory: boolean): asserts victim is Attr {
  if (!victim) throw new FsError('ENOENT');
  if (isDirectory(victim) !== asDirectory) throw new FsError(asDirectory ? 'ENOTDIR' : 'EISDIR');
}

interface RenamePlan {
  readonly source: Attr;
  readonly target: Attr | undefined;
}

/** Checks a rename against any layer's view of the tree. Resolves to nothing when there is nothing to do. */
export async function planRename(
  vfs: Vfs,
  caller: Caller,
  from: Entry,
  to: Entry,
  mode: RenameMode,
): Promise<RenamePlan | undefined> {
  const source = await vfs.lookup(caller, from.parent, from.name);
  if (!source) throw new FsError('ENOENT');
  const target = await vfs.lookup(caller, to.parent, to.name);
  if (target && mode === 'noreplace') throw new FsError('EEXIST');
  if (!target && mode === 'exchange') throw new FsError('ENOENT');
  if (!target) checkNewName(to.name);
  const contains = async (outer: Attr | undefined, directory: Ino): Promise<boolean> =>
    outer !== undefined &&
    isDirectory(outer) &&
    isWithin((await vfs.paths(directory))[0] as string, (await vfs.paths(outer.ino))[0] as string);
  if (await contains(source, to.parent)) throw new FsError('EINVAL');
  if (await contains(target, from.parent)) throw new FsError(mode === 'exchange' ? 'EINVAL' : 'ENOTEMPTY');
  if (source.ino === target?.ino) return undefined;
  if (target && mode !== 'exchange') {
    checkRemovable(target, isDirectory(source));
    if (isDirectory(target) && (await vfs.readdir(caller, target.ino)).length > 0) throw new FsError('ENOTEMPTY');
  }
  return { source, target };
}
