import { closeSync, constants, type Dirent, fsyncSync, openSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import { isWithin } from '../base/paths.js';
import { IS_MAC, IS_WINDOWS } from './platform.js';

/** From macOS's <sys/fcntl.h>. It refuses a link anywhere in the path, and can't be given with O_NOFOLLOW. */
const O_NOFOLLOW_ANY = 0x20000000;

/** Refuses a link as a path's last name, and on macOS anywhere in it. */
export const NO_LINK = IS_MAC ? O_NOFOLLOW_ANY : constants.O_NOFOLLOW;

/** Opens a real path for reading, and no link. Without O_NONBLOCK, a FIFO in the file's place would stop this process. */
export const READ_NO_LINK = constants.O_RDONLY | constants.O_NONBLOCK | NO_LINK;

/** One form for all the spellings that the host's disks may take for the same path. */
export function hostKey(path: string): string {
  if (IS_WINDOWS) return path.replaceAll('\\', '/').toUpperCase();
  return IS_MAC ? path.normalize('NFD').toLowerCase().toUpperCase().normalize('NFD') : path;
}

export const mayBeWithin = (path: string, area: string): boolean => isWithin(hostKey(path), hostKey(area));

const MAX_SMALL_FILE_BYTES = 64 * 2 ** 20;

/** The text of a file of settings. Nothing if it is missing, unreadable, huge or not a plain file. */
export function readSmallFile(path: string): string | undefined {
  try {
    const stat = statSync(path, { throwIfNoEntry: false });
    return stat?.isFile() && stat.size <= MAX_SMALL_FILE_BYTES ? readFileSync(path, 'utf8') : undefined;
  } catch {
    return undefined;
  }
}

// Windows flushes only what is open for writing, and so no directory.
const FLUSH_FLAG = IS_WINDOWS ? 'r+' : 'r';

/** Puts a file, or a directory's names, on the disk. */
export function flushSync(path: string | Buffer): void {
  if (IS_WINDOWS && statSync(path).isDirectory()) return;
  const fd = openSync(path, FLUSH_FLAG);
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

export async function flush(path: string): Promise<void> {
  if (IS_WINDOWS && (await stat(path)).isDirectory()) return;
  const file = await open(path, FLUSH_FLAG);
  await file.sync().finally(() => file.close());
}

/** None if it is not a directory that can be read. */
export function entriesOf(directory: string): Dirent[] {
  try {
    return readdirSync(directory, { withFileTypes: true });
  } catch {
    return [];
  }
}
