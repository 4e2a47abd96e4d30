import type { AttrChange } from '../vfs.js';
import type { DirEntry, Stats } from './stats.js';

/** What an implementation does for one call. All arguments but the paths have been checked. */
export interface FileOps<S extends Stats = Stats> {
  stats(path: string, follow: boolean): Promise<S>;
  readdir(path: string): Promise<string[]>;
  readdirPlus(path: string): Promise<DirEntry[]>;
  realpath(path: string): Promise<string>;
  readlink(path: string): Promise<string>;
  edit(path: string, oldText: string, newText: string, all: boolean): Promise<number>;
  mkdir(path: string, recursive: boolean, mode: number): Promise<void>;
  rmdir(path: string): Promise<void>;
  remove(path: string, recursive: boolean): Promise<void>;
  rename(from: string, to: string, overwrite: boolean): Promise<void>;
  copyFile(from: string, to: string, existing: 'truncate' | 'refuse'): Promise<void>;
  cp(from: string, to: string, recursive: boolean, overwrite: boolean): Promise<void>;
  symlink(target: string, path: string): Promise<void>;
  link(existing: string, path: string): Promise<void>;
  /** Changes one of: the mode, the size, or both times. */
  setattr(path: string, change: AttrChange): Promise<void>;
}
