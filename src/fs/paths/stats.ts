import { mtimeMsOf } from '../../base/clock.js';
import { isDirectory, isFile, isSymlink } from '../mode.js';
import type { Attr } from '../vfs.js';

/** `atime`, `mtime` and `ctime` are whole Unix seconds. */
export interface Stats {
  ino: number;
  mode: number;
  nlink: number;
  uid: number;
  gid: number;
  size: number;
  atime: number;
  mtime: number;
  ctime: number;
  mtimeMs: number;
  isFile(): boolean;
  isDirectory(): boolean;
  isSymbolicLink(): boolean;
}

export interface DirEntry {
  name: string;
  stats: Stats;
}

export function toStats(attr: Attr): Stats {
  const { ino, mode, nlink, uid, gid, size, atime, mtime, ctime } = attr;
  return {
    ino,
    mode,
    nlink,
    uid,
    gid,
    size,
    atime,
    mtime,
    ctime,
    mtimeMs: mtimeMsOf(attr),
    isFile: () => isFile(attr),
    isDirectory: () => isDirectory(attr),
    isSymbolicLink: () => isSymlink(attr),
  };
}
