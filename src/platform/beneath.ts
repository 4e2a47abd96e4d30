// Files in a directory that a hostile process can change. No link in it is followed, even if one is swapped in meanwhile.
import {
  chmodSync,
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { pathParts } from '../base/paths.js';
import { NO_LINK, READ_NO_LINK } from './files.js';
import { IS_LINUX } from './platform.js';

/** Calls `use` with a path for the directory at `path`, of which only the last name may be followed. */
export function inDirectory<T>(path: string, use: (directory: string) => T): T {
  const fd = openSync(path, READ_NO_LINK | constants.O_DIRECTORY);
  try {
    // macOS has no such path, but refuses a link anywhere in the one that is opened.
    return use(IS_LINUX ? `/proc/self/fd/${fd}` : path);
  } finally {
    closeSync(fd);
  }
}

/** Calls `use` with a path for the entry at `path` below `root`. With `makesWay`, its parents become directories. */
export function atEntry<T>(root: string, path: string, makesWay: boolean, use: (entry: string) => T): T {
  const descend = (directory: string, [name = '', ...rest]: string[]): T => {
    const entry = join(directory, name);
    if (rest.length === 0) return use(entry);
    if (makesWay) makeDirectory(entry);
    return inDirectory(entry, (inner) => descend(inner, rest));
  };
  return descend(root, pathParts(path));
}

/** Whatever else has the name gives way. Returns whether the directory is new. */
export function makeDirectory(entry: string): boolean {
  const stat = lstatSync(entry, { throwIfNoEntry: false });
  if (stat?.isDirectory()) return false;
  if (stat) rmSync(entry);
  return mkdirSync(entry, { recursive: true, mode: 0o700 }) !== undefined;
}

/** Nothing unless it is a plain file of at most `maxBytes`. */
export function readBeneath(root: string, path: string, maxBytes: number): Buffer | undefined {
  let fd: number | undefined;
  try {
    fd = atEntry(root, path, false, (entry) => openSync(entry, READ_NO_LINK));
    const stat = fstatSync(fd);
    return stat.isFile() && stat.size <= maxBytes ? readFileSync(fd) : undefined;
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Replaces the file in one step. */
export function writeBeneath(root: string, path: string, contents: string | Uint8Array, mode = 0o600): void {
  atEntry(root, path, true, (entry) => {
    const draft = `${entry}.sluice-${process.pid}-${process.hrtime.bigint()}`;
    const fd = openSync(draft, constants.O_WRONLY | constants.O_CREAT | constants.O_EXCL | NO_LINK, mode);
    try {
      writeFileSync(fd, contents);
      renameSync(draft, entry);
    } finally {
      closeSync(fd);
      rmSync(draft, { force: true });
    }
  });
}

/** A command may have taken its own rights to the directory away. */
export const reclaim = (root: string): void => chmodSync(root, 0o700);
