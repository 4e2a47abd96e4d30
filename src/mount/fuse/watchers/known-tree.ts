import { isDirectory } from '../../../fs/mode.js';
import { type Attr, type Entry, type Handle, type Ino, type Name, ROOT } from '../../../fs/vfs.js';

interface Directory {
  readonly names: Map<Name, Ino>;
  /** Otherwise `names` has only those that the kernel has asked for. */
  isListed: boolean;
}

interface Known {
  attr: Attr;
  entry: Entry;
  names: number;
}

/**
 * The directories that the kernel holds, which are all that can be watched, as their watchers believe them to be. The
 * mount's own changes are entered as they are made, since the kernel tells watchers of those.
 */
export class KnownTree {
  readonly directories = new Map<Ino, Directory>([[ROOT, { names: new Map(), isListed: false }]]);
  /** The directories whose listing has not been tried yet. */
  readonly unsurveyed = new Set<Ino>([ROOT]);
  private readonly inodes = new Map<Ino, Known>();
  private readonly writers = new Map<Ino, number>();

  constructor(private readonly hooks: { onUnsurveyed(): void; onDropped(ino: Ino): void }) {}

  at({ parent, name }: Entry): Attr | undefined {
    const ino = this.directories.get(parent)?.names.get(name);
    return ino === undefined ? undefined : this.inodes.get(ino)?.attr;
  }

  entryOf(ino: Ino): Entry | undefined {
    return this.inodes.get(ino)?.entry;
  }

  isBeingWritten(ino: Ino): boolean {
    return this.writers.has(ino);
  }

  /** The kernel is given an entry. That tells its watchers nothing, so what they believe stays. */
  shown(parent: Ino, name: Name, attr: Attr): void {
    const directory = this.directories.get(parent);
    if (directory && !directory.isListed && !directory.names.has(name)) this.set({ parent, name }, attr);
    if (!isDirectory(attr) || this.directories.has(attr.ino)) return;
    this.directories.set(attr.ino, { names: new Map(), isListed: false });
    this.unsurveyed.add(attr.ino);
    this.hooks.onUnsurveyed();
  }

  made(entry: Entry, attr: Attr): void {
    this.set(entry, attr);
    if (isDirectory(attr)) this.directories.set(attr.ino, { names: new Map(), isListed: true });
  }

  /** Without `attr`, the name is gone. */
  set(entry: Entry, attr: Attr | undefined): void {
    const names = this.directories.get(entry.parent)?.names;
    if (!names) return;
    const old = names.get(entry.name);
    if (attr) {
      names.set(entry.name, attr.ino);
      this.inodes.set(attr.ino, { attr, entry, names: (this.inodes.get(attr.ino)?.names ?? 0) + 1 });
    } else names.delete(entry.name);
    if (old !== undefined) this.unname(old);
  }

  changed(attr: Attr): void {
    const known = this.inodes.get(attr.ino);
    if (known) known.attr = attr;
  }

  countWriter({ ino, access }: Handle, step: 1 | -1): void {
    if (!access.write && !access.truncate) return;
    const count = (this.writers.get(ino) ?? 0) + step;
    if (count > 0) this.writers.set(ino, count);
    else this.writers.delete(ino);
  }

  /** The kernel has let go of an inode, so nobody watches it. */
  forget(ino: Ino): void {
    const directory = this.directories.get(ino);
    if (!directory) return;
    this.directories.delete(ino);
    this.unsurveyed.delete(ino);
    for (const child of directory.names.values()) if (this.unname(child)) this.hooks.onDropped(child);
  }

  private unname(ino: Ino): boolean {
    const known = this.inodes.get(ino);
    return known !== undefined && --known.names === 0 && this.inodes.delete(ino);
  }
}
