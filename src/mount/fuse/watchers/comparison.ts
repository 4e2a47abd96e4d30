import { isDirectory, isFile } from '../../../fs/mode.js';
import type { Attr, Caller, Entry, Ino, Name, Vfs } from '../../../fs/vfs.js';
import type { KnownTree } from './known-tree.js';

/** Something that happened to an entry, and that its watchers have not heard of. */
export interface News extends Entry {
  readonly kind: 'removed' | 'made' | 'written' | 'touched';
  /** The path of `parent`. */
  readonly directory: string;
  /** For a removal, those that the entry had. */
  readonly attr: Attr;
}

// A refusal is logged only if it ends the transaction. No program asked for these calls, so none may.
const REFUSED = Symbol('refused');
const quietly = <T>(call: Promise<T>): Promise<T | typeof REFUSED> => call.catch(() => REFUSED);

/** Nothing if the caller may not list it, or it is gone. */
export async function listQuietly(vfs: Vfs, caller: Caller, directory: Ino): Promise<Set<Name> | undefined> {
  const names = await quietly(vfs.readdir(caller, directory));
  return names === REFUSED ? undefined : new Set(names);
}

/**
 * Brings these names of a directory up to date in `known`, and returns how they differed. A name that is not known yet
 * must come from the caller's own listing, so that a hidden one is never news.
 */
export async function compare(
  vfs: Vfs,
  caller: Caller,
  known: KnownTree,
  parent: Ino,
  names: readonly Name[],
): Promise<News[]> {
  const paths = await quietly(vfs.paths(parent));
  const directory = paths === REFUSED ? undefined : paths[0];
  if (directory === undefined) return [];
  const isListed = known.directories.get(parent)?.isListed;
  const news: News[] = [];
  for (const name of names) {
    const entry = { parent, name };
    const after = await quietly(vfs.lookup(caller, parent, name));
    if (after === REFUSED) continue;
    const before = known.at(entry);
    if (before && before.ino === after?.ino && known.isBeingWritten(before.ino)) continue;
    if (before !== after) known.set(entry, after);
    if (!before && !isListed) continue;
    for (const [kind, attr] of differences(before, after)) news.push({ ...entry, directory, kind, attr });
  }
  return news;
}

function* differences(before: Attr | undefined, after: Attr | undefined): Generator<[News['kind'], Attr]> {
  if (before && before.ino !== after?.ino) yield ['removed', before];
  if (!after) return;
  if (before?.ino !== after.ino) {
    yield ['made', after];
    if (isFile(after)) yield ['written', after];
  } else if (!isDirectory(after) && !hasSameContents(before, after)) yield ['written', after];
  else if (before.mode !== after.mode) yield ['touched', after];
}

// Not by ctime, which a rename or a new link changes too.
const hasSameContents = (a: Attr, b: Attr): boolean =>
  a.size === b.size && a.mtime === b.mtime && a.mtimeNsec === b.mtimeNsec;
