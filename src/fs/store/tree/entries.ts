import { FsError } from '../../../base/errors.js';
import { childPath, isWithin, pathParts } from '../../../base/paths.js';
import { isDirectory } from '../../mode.js';
import { type Attr, type Entry, type Ino, type Name, ROOT } from '../../vfs.js';
import { DENTRIES, type Dentry, ORPHANS } from '../tables.js';
import type { Feed } from '../transactions/feed.js';
import type { Rows } from '../transactions/rows.js';
import type { Usage } from '../usage.js';
import type { Inodes } from './inodes.js';

/** Also stops a walk up a damaged tree in which a directory is its own ancestor. */
const MAX_DEPTH = 4096;

/** Names in directories, and the way back from an inode to its paths. */
export class Entries {
  /** The entry by which an inode was last reached: its only one, unless it has hard links. */
  private readonly lastEntry = new Map<Ino, Dentry>();
  private latest: { dentry: Dentry; parent: string; path: string } | undefined;
  private readonly directoryPaths = new Map<Ino, string>();

  constructor(
    private readonly rows: Rows,
    private readonly inodes: Inodes,
    private readonly feed: Feed,
    readonly usage: Usage,
  ) {
    rows.onReset(() => {
      this.lastEntry.clear();
      this.directoryPaths.clear();
    });
  }

  async child(parent: Ino, name: Name): Promise<Attr | undefined> {
    const dentry = this.rows.peek(DENTRIES, parent, name) ?? (await this.rows.get(DENTRIES, parent, name));
    if (!dentry) return undefined;
    this.lastEntry.set(dentry.ino, dentry);
    return this.inodes.peek(dentry.ino) ?? (await this.inodes.find(dentry.ino));
  }

  /** Follows no links. */
  async at(path: string): Promise<Attr | undefined> {
    let attr = await this.inodes.find(ROOT);
    for (const name of pathParts(path)) attr = attr && (await this.child(attr.ino, name));
    return attr;
  }

  /** In no particular order. */
  list(parent: Ino, limit?: number): Promise<Dentry[]> {
    return this.rows.list(DENTRIES, parent, limit);
  }

  async isEmpty(directory: Ino): Promise<boolean> {
    return (await this.list(directory, 1)).length === 0;
  }

  /** The name must be free. */
  async add(parent: Ino, name: Name, attr: Attr): Promise<void> {
    const { ino } = attr;
    if (this.usage.mayCount) await this.charge(await this.pathOf({ parent, name }), attr, 1);
    const dentry = { parent, name, ino };
    this.rows.insert(DENTRIES, dentry);
    this.lastEntry.set(ino, dentry);
    this.announce({ parent, name });
  }

  async remove(parent: Ino, name: Name, attr: Attr): Promise<void> {
    const { ino } = attr;
    if (this.usage.mayCount) await this.charge(await this.pathOf({ parent, name }), attr, -1);
    await this.rows.delete(DENTRIES, parent, name);
    this.lastEntry.delete(ino);
    this.directoryPaths.delete(ino);
    this.announce({ parent, name });
  }

  /** Keeps the place of an open file that has no name. */
  async addOrphan(attr: Attr, path: string): Promise<void> {
    this.rows.insert(ORPHANS, { ino: attr.ino, path });
    await this.charge(path, attr, 1);
  }

  async removeOrphan(attr: Attr): Promise<void> {
    const path = await this.orphanPath(attr.ino);
    if (path !== undefined) await this.charge(path, attr, -1);
    await this.rows.delete(ORPHANS, attr.ino);
  }

  async orphanPath(ino: Ino): Promise<string | undefined> {
    return (await this.rows.get(ORPHANS, ino))?.path;
  }

  /** An inode's weight is changing, under each of its names. */
  async chargeGrowth(attr: Attr, bytes: number): Promise<void> {
    if (bytes === 0 || !this.usage.mayCount) return;
    const known = this.knownPath(attr.ino);
    if (known !== undefined) return this.usage.charge(known, bytes, 0);
    const paths = attr.nlink > 0 ? await this.pathsOf(attr) : [await this.orphanPath(attr.ino)];
    for (const path of paths) if (path !== undefined) await this.usage.charge(path, bytes, 0);
  }

  /** Adds all that is below a directory to the quotas, or with a `sign` of -1 subtracts it. */
  async chargeBelow(directory: Ino, path: string, sign: 1 | -1, enforce = true): Promise<void> {
    for (const { name, ino } of await this.list(directory)) {
      const attr = await this.inodes.get(ino);
      await this.charge(childPath(path, name), attr, sign, enforce);
      if (isDirectory(attr)) await this.chargeBelow(ino, childPath(path, name), sign, enforce);
    }
    await this.rows.relieve();
  }

  async chargeEverything(): Promise<void> {
    // The root has no name to count, but it can have xattrs.
    await this.usage.charge('/', await this.inodes.xattrs.bytes(ROOT), 0, false);
    await this.chargeBelow(ROOT, '/', 1, false);
    for (const { ino, path } of await this.rows.scan(ORPHANS, {}))
      await this.charge(path, await this.inodes.get(ino), 1, false);
  }

  /** Whether some quota would count a directory's contents differently after a move. */
  async crossesQuota(from: string, to: string): Promise<boolean> {
    return (await this.usage.all()).some(
      ({ prefix }) => isWithin(from, prefix) !== isWithin(to, prefix) || isWithin(prefix, from) || isWithin(prefix, to),
    );
  }

  async pathOf({ parent, name }: Entry): Promise<string> {
    return childPath(this.knownDirectoryPath(parent) ?? (await this.directoryPath(parent)), name);
  }

  announce(entry: Entry): void {
    if (!this.inodes.isUnseen(entry.parent)) this.feed.noteEntry(entry);
  }

  directoryMoved(): void {
    this.directoryPaths.clear();
  }

  knownDirectoryPath(ino: Ino): string | undefined {
    return ino === ROOT ? '/' : this.directoryPaths.get(ino);
  }

  /** The path of a stored inode that has just one, if it is known without a query. */
  knownPath(ino: Ino): string | undefined {
    const directory = this.knownDirectoryPath(ino);
    const dentry = directory === undefined && this.inodes.peek(ino)?.nlink === 1 ? this.lastEntry.get(ino) : undefined;
    const parent = dentry && this.knownDirectoryPath(dentry.parent);
    if (!dentry || parent === undefined) return directory;
    // The very same string, which every layer can then look up and compare at no cost.
    if (this.latest?.dentry !== dentry || this.latest.parent !== parent)
      this.latest = { dentry, parent, path: childPath(parent, dentry.name) };
    return this.latest.path;
  }

  async pathsOf(attr: Attr): Promise<string[]> {
    if (isDirectory(attr)) return [await this.directoryPath(attr.ino)];
    const paths: string[] = [];
    for (const dentry of await this.of(attr.ino, attr.nlink)) paths.push(await this.pathOf(dentry));
    return paths;
  }

  /** The first of `pathsOf`, at the same cost however many names a file has. */
  async firstPathOf(ino: Ino): Promise<string | undefined> {
    const [dentry] = await this.rows.scan(DENTRIES, { by: ['ino'], equal: [ino], limit: 1 });
    return dentry && this.pathOf(dentry);
  }

  async directoryPath(ino: Ino, depth = 0): Promise<string> {
    let path = this.knownDirectoryPath(ino);
    if (path !== undefined) return path;
    const [dentry] = await this.of(ino, 1);
    if (!dentry) throw new FsError('ESTALE');
    if (depth > MAX_DEPTH) throw new FsError('ENAMETOOLONG');
    path = childPath(await this.directoryPath(dentry.parent, depth + 1), dentry.name);
    this.directoryPaths.set(ino, path);
    return path;
  }

  private async charge(path: string, attr: Attr, sign: 1 | -1, enforce = true): Promise<void> {
    const weight = this.inodes.xattrs.mayExist ? await this.inodes.weight(attr) : attr.size;
    await this.usage.charge(path, sign * weight, sign, enforce);
  }

  private async of(ino: Ino, nlink: number): Promise<Dentry[]> {
    if (nlink === 0) return [];
    const known = nlink === 1 && this.lastEntry.get(ino);
    return known ? [known] : this.rows.scan(DENTRIES, { by: ['ino'], equal: [ino] });
  }
}
