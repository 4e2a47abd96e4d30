// A mount and a rename can nest directories further than any path can name, and every walk must get through them.
import { FsError } from '../../../base/errors.js';
import { longerThan } from '../../../base/names.js';
import { childPath, pathParts } from '../../../base/paths.js';
import { isDirectory } from '../../mode.js';
import type { Attr } from '../../vfs.js';
import type { Entries } from './entries.js';
import type { Inodes } from './inodes.js';

/** Both limits leave room for all that a path of 4,095 bytes can name. */
const MAX_LEVELS = 2048;
const MAX_DIRECTORY_PATH = 16_384;
/** New names up to this level can add only so much to a path, so such a rename stays instant. */
const UNWALKED_LEVELS = 32;

export function checkDepth(path: string): void {
  if (path.length > 2 * MAX_LEVELS && pathParts(path).length > MAX_LEVELS)
    throw new FsError('ENAMETOOLONG', `directories can be ${MAX_LEVELS} levels deep at most`);
  if (longerThan(path, MAX_DIRECTORY_PATH))
    throw new FsError('ENAMETOOLONG', `a directory's path can have ${MAX_DIRECTORY_PATH} bytes at most`);
}

/** Refuses a move that would take a directory, or one below it, past those limits. */
export async function checkMove(
  { entries, inodes }: { entries: Entries; inodes: Inodes },
  moved: Attr,
  from: string,
  to: string,
): Promise<void> {
  const [before, after] = [pathParts(from).length, pathParts(to).length];
  if (after <= before && (after <= UNWALKED_LEVELS || (after < before && to.length <= from.length))) return;
  const waiting = [{ directory: moved, path: to }];
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const { directory, path } = next;
    checkDepth(path);
    // A link count of 2 means no subdirectories. A count of 1 means that they are not counted.
    if (directory.nlink === 2) continue;
    for (const { name, ino } of await entries.list(directory.ino)) {
      const attr = await inodes.get(ino);
      if (isDirectory(attr)) waiting.push({ directory: attr, path: childPath(path, name) });
    }
  }
}
