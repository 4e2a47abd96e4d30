import { FsError } from '../vfs/errors.js';
import { isDirectory } from '../vfs/mode.js';
import { childPath, pathParts } from '../vfs/paths.js';
import { type Attr, type Entry, type Ino, type Name, ROOT } from '../vfs/vfs.js';
import type { Feed } from './feed.js';
import type { Inodes } from './inodes.js';
import type { Rows } from './rows.js';
import { DENTRIES, type Dentry } from './tables.js';

/** Also stops a walk up a damaged tree in which a directory is its own ancestor. */
const MAX_DEPTH = 4096;

/** Names in directories, and the way back from an inode to its paths. */
export class Entries {
  /** The entry by which an inode was last reached: its only one, unless it has hard links. */
  private readonly lastEntry = new Map<Ino, Dentry>();
  private readonly directoryPaths = new Map<Ino, string>();

  constructor(
    private readonly rows: Rows,
    private readonly inodes: Inodes,
    private readonly feed: Feed,
  ) {
    rows.onReset(() => {
      this.lastEntry.clear();
      this.directoryPaths.clear();
    });
  }

  async child(parent: Ino, name: Name): Promise<Attr | undefined> {
    const dentry = await this.rows.get(DENTRIES, parent, name);
    if (!dentry) return undefined;
    this.lastEntry.set(dentry.ino, dentry);
    return this.inodes.find(dentry.ino);
  }

  /** Follows no links. */
  async at(path: string): Promise<Attr | undefined> {
    let attr = await this.inodes.find(ROOT);
    for (const name of pathParts(path)) attr = attr && (await this.child(attr.ino, name));
    return attr;
  }

  list(parent: Ino, limit?: number): Promise<Dentry[]> {
    return this.rows.scan(DENTRIES, { equal: [parent], limit });
  }

  async isEmpty(directory: Ino): Promise<boolean> {
    return (await this.list(directory, 1)).length === 0;
  }

  /** The name must be free. */
  add(parent: Ino, name: Name, ino: Ino): void {
    const dentry = { parent, name, ino };
    this.rows.insert(DENTRIES, dentry);
    this.lastEntry.set(ino, dentry);
    this.announce({ parent, name });
  }

  async remove(parent: Ino, name: Name, ino: Ino): Promise<void> {
    await this.rows.delete(DENTRIES, parent, name);
    this.lastEntry.delete(ino);
    this.directoryPaths.delete(ino);
    this.announce({ parent, name });
  }

  announce(entry: Entry): void {
    if (!this.inodes.isUnseen(entry.parent)) this.feed.noteEntry(entry);
  }

  directoryMoved(): void {
    this.directoryPaths.clear();
  }

  async pathsOf(attr: Attr): Promise<string[]> {
    if (isDirectory(attr)) return [await this.directoryPath(attr.ino)];
    const paths: string[] = [];
    for (const { parent, name } of await this.of(attr.ino, attr.nlink)) {
      paths.push(childPath(await this.directoryPath(parent), name));
    }
    return paths;
  }

  async directoryPath(ino: Ino, depth = 0): Promise<string> {
    let path = ino === ROOT ? '/' : this.directoryPaths.get(ino);
    if (path !== undefined) return path;
    const [dentry] = await this.of(ino, 1);
    if (!dentry) throw new FsError('ESTALE');
    if (depth > MAX_DEPTH) throw new FsError('ENAMETOOLONG');
    path = childPath(await this.directoryPath(dentry.parent, depth + 1), dentry.name);
    this.directoryPaths.set(ino, path);
    return path;
  }

  private async of(ino: Ino, nlink: number): Promise<Dentry[]> {
    if (nlink === 0) return [];
    const known = nlink === 1 && this.lastEntry.get(ino);
    return known ? [known] : this.rows.scan(DENTRIES, { by: ['ino'], equal: [ino] });
  }
}
