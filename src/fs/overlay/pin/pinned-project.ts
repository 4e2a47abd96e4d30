import { FsError, remedy, SluiceError } from '../../../base/errors.js';
import { isPossibleName } from '../../../base/names.js';
import { baseName, childPath, isWithin, OUTSIDE, parentPath } from '../../../base/paths.js';
import { isDirectory, isFile, isSymlink, S_IFDIR, S_IFREG } from '../../mode.js';
import type { Name } from '../../vfs.js';
import { nameIn } from '../git/checkouts.js';
import { GITLINK, GitIndex, type IndexEntry } from '../git/git-index.js';
import { IgnoreRules } from '../git/ignore-rules.js';
import { type Contents, type HostFile, type HostStat, Project, parseStat, shortIno, toHostStat } from '../project.js';
import { Blobs } from './blobs.js';
import { damagedPin, type PinContents } from './contents.js';
import { type Manifest, type PinnedCheckout, type PinnedEntry, type PinnedFile, usualPermissions } from './manifest.js';
import { PinnedHostFile } from './pinned-file.js';
import { UnreadModes } from './unread-modes.js';

const EXECUTABLE = 0o111;
/** Such a file is read whole at once, or the kernel has it and it is not read at all. */
const MAX_OPENED_LATE_BYTES = 65_536;
const NEIGHBOURS_SEARCHED = 2000;

/** A pinned file whose contents are gone from the host, and are neither stored nor in git. */
export class PinnedFileLost extends SluiceError {
  constructor(path: string, why: string) {
    super(
      'EIO',
      `${path} has changed in the project since it was pinned, and ${why}.`,
      remedy("Update the workspace to take the project's version", 'update'),
    );
  }
}

interface Tracked {
  readonly checkout: PinnedCheckout;
  readonly entry: IndexEntry;
}

type Resolved = PinnedEntry | Tracked;

/** Whether the host's file is still the one that an index describes. */
function isAsIndexed({ stat }: IndexEntry, { raw }: HostStat): boolean {
  return (
    raw.ctimeNs === stat.ctimeNs &&
    raw.mtimeNs === stat.mtimeNs &&
    BigInt.asUintN(32, raw.size) === stat.size &&
    shortIno(raw.ino) === stat.ino
  );
}

/**
 * A git checkout as it was when it was pinned. Changed and untracked files and git's own state are stored. The others
 * are listed by the index, and come from the host while they are unchanged there, and after that from git's objects.
 * Ignored files and the objects follow the host.
 */
export class PinnedProject extends Project {
  override readonly kind = 'pinned';
  readonly entries: ReadonlyMap<string, PinnedEntry>;
  readonly modes: ReadonlyMap<string, number>;
  private readonly children = new Map<string, Name[]>();
  private readonly directories = new Map<string, 'directory' | 'follows'>([['/', 'directory']]);
  private readonly indexes = new Map<string | undefined, GitIndex | undefined>([[undefined, undefined]]);
  private readonly blobs = new Map<string, Blobs>();
  private readonly unreadModes = new Map<PinnedCheckout, UnreadModes | undefined>();
  private readonly rules: IgnoreRules;
  /** Innermost first. */
  private readonly checkouts: readonly PinnedCheckout[];

  constructor(
    private readonly host: Project,
    private readonly contents: PinContents,
    override readonly id: string,
    readonly manifest: Manifest,
  ) {
    super(host.root, host.outsideGit);
    this.entries = new Map(manifest.entries);
    this.modes = new Map(manifest.modes);
    this.checkouts = manifest.checkouts.toSorted((a, b) => b.root.length - a.root.length);
    for (const path of this.entries.keys())
      this.children.get(parentPath(path))?.push(baseName(path)) ??
        this.children.set(parentPath(path), [baseName(path)]);
    this.rules = new IgnoreRules({
      readFile: (path, limit) => this.readFile(path, limit),
      excludesAt: (directory) => this.checkouts.find(({ root }) => root === directory)?.excludes,
    });
  }

  get top(): PinnedCheckout {
    return this.manifest.checkouts[0] as PinnedCheckout;
  }

  /** The files that were too large to store. */
  get unstored(): string[] {
    return this.manifest.entries.flatMap(([path, entry]) => (typeof entry === 'object' && !entry.content ? path : []));
  }

  override hide(realPath: string): void {
    this.host.hide(realPath);
  }

  override isHidden(path: string): boolean {
    return this.host.isHidden(path);
  }

  override follows(path: string): boolean {
    return this.resolve(path) === 'follows';
  }

  override stat(path: string): HostStat | undefined {
    const found = this.isHidden(path) ? 'absent' : this.resolve(path);
    if (found === 'absent') return undefined;
    if (typeof found === 'object' && 'stat' in found) return parseStat(found.stat);
    const current = this.host.stat(path, (stat) => typeof found === 'object' && isAsIndexed(found.entry, stat));
    if (found === 'follows') return current;
    if (found === 'directory') return isDirectory(current) ? current : this.vanishedDirectory(path);
    return this.trackedStat(path, found, current);
  }

  override listAll(path: string): Name[] {
    const found = this.resolve(path);
    if (found === 'follows') return this.host.listAll(path);
    if (found !== 'directory' || this.isHidden(path)) return [];
    const checkout = this.checkoutOf(path);
    const tracked = new Set(this.indexOf(checkout)?.list(nameIn(checkout.root, path)));
    const names = new Set([...tracked, ...(this.children.get(path) ?? []), ...this.host.listAll(path)]);
    return [...names].filter((name) => {
      const child = childPath(path, name);
      const isListed = tracked.has(name) && !this.entries.has(child);
      return isPossibleName(name) && child !== OUTSIDE && (isListed || this.stat(child) !== undefined);
    });
  }

  override *recordedPaths(): Iterable<string> {
    for (const [path, entry] of this.entries) if (typeof entry === 'object') yield path;
    for (const checkout of this.checkouts) {
      const index = this.indexOf(checkout);
      for (let position = 0; index && position < index.count; position++)
        yield childPath(checkout.root, index.name(position).replace(/\/$/, ''));
    }
  }

  override readlink(path: string): Uint8Array {
    const [found, stat] = [this.resolve(path), this.stat(path)];
    if (!stat || typeof found === 'string' || this.host.stat(path)?.stamp === stat.stamp)
      return this.host.readlink(path);
    const target = new Uint8Array(stat.size);
    this.keptContents(path, found, stat).read(0, target);
    return target;
  }

  override open(path: string, hostIno: bigint, known?: HostStat): { file: HostFile; stat: HostStat } {
    if (known?.pin === this.id && known.size <= MAX_OPENED_LATE_BYTES) {
      const kept = (): Contents => this.keptContents(path, this.resolve(path) as Tracked, known);
      return { stat: known, file: new PinnedHostFile(known, () => this.openOnHost(path, known), kept) };
    }
    const found = this.resolve(path);
    if (found === 'follows') return this.host.open(path, hostIno, known);
    const stat = this.stat(path);
    if (typeof found === 'string' || !stat || !isFile(stat)) throw new FsError('ESTALE');
    const kept = (): Contents => this.keptContents(path, found, stat);
    const isStored = 'stat' in found && found.content !== undefined;
    return {
      stat,
      file: new PinnedHostFile(stat, () => (isStored ? undefined : this.openOnHost(path, stat)), kept).opened(),
    };
  }

  indexOf({ index: id, gitDir }: PinnedCheckout): GitIndex | undefined {
    if (!this.indexes.has(id)) {
      const index = GitIndex.parse(this.contents.whole(id as string));
      if (!index) throw damagedPin(childPath(gitDir, 'index'));
      this.indexes.set(id, index);
    }
    return this.indexes.get(id);
  }

  private resolve(path: string): Resolved {
    const known = this.directories.get(path);
    if (known) return known;
    const parent = this.resolve(parentPath(path));
    if (parent !== 'directory') return parent === 'follows' ? parent : 'absent';
    const found = this.entries.get(path) ?? this.findTracked(path) ?? this.findUnlisted(path);
    if (found === 'directory' || (found === 'follows' && isDirectory(this.host.stat(path))))
      this.directories.set(path, found);
    return found;
  }

  private checkoutOf(directory: string): PinnedCheckout {
    return this.checkouts.find(({ root }) => isWithin(directory, root)) as PinnedCheckout;
  }

  private findTracked(path: string): Tracked | 'directory' | undefined {
    const checkout = this.checkoutOf(parentPath(path));
    const [index, name] = [this.indexOf(checkout), nameIn(checkout.root, path)];
    const entry = index?.find(name);
    if (entry && entry.mode !== GITLINK) return { checkout, entry };
    return entry || index?.hasDirectory(name) ? 'directory' : undefined;
  }

  /** What the host has made since shows only if git would pay it no attention. */
  private findUnlisted(path: string): 'follows' | 'absent' {
    const stat = `${path}/`.includes('/.git/') ? undefined : this.host.stat(path);
    if (!stat) return 'absent';
    if (!isFile(stat) && !isDirectory(stat) && !isSymlink(stat)) return 'follows';
    const { root } = this.checkoutOf(parentPath(path));
    for (let at = path; at !== root; at = parentPath(at))
      if (this.rules.matches(at, at !== path || isDirectory(stat))) return 'follows';
    return 'absent';
  }

  private trackedStat(path: string, { checkout, entry }: Tracked, current: HostStat | undefined): HostStat {
    if (!this.unreadModes.has(checkout))
      this.unreadModes.set(checkout, UnreadModes.of(this.indexOf(checkout) as GitIndex));
    const unread = this.unreadModes.get(checkout);
    if (current && isAsIndexed(entry, current)) {
      unread?.note(entry, current);
      return { mode: current.mode, size: current.size, stamp: current.stamp, raw: current.raw, pin: this.id };
    }
    const recorded = this.permissionsOf(path, (entry.mode & EXECUTABLE) !== 0);
    return indexedStat(entry, unread?.permissionsOf(entry, recorded, current) ?? recorded, current);
  }

  private permissionsOf(path: string, isExecutable: boolean): number {
    return this.modes.get(path) ?? usualPermissions(isExecutable, this.manifest.umask);
  }

  private vanishedDirectory(path: string): HostStat | undefined {
    const top = this.host.stat('/');
    return top && toHostStat({ ...top.raw, mode: BigInt(S_IFDIR | this.permissionsOf(path, true)) });
  }

  private openOnHost(path: string, pinned: HostStat): HostFile | undefined {
    try {
      const { file, stat } = this.host.open(path, pinned.raw.ino, pinned);
      if (stat.stamp === pinned.stamp) return file;
      file.close();
    } catch (error) {
      // The host's error counts only if it is about the pinned file.
      if (!(error instanceof FsError) || (error.code !== 'ESTALE' && this.host.stat(path)?.stamp === pinned.stamp))
        throw error;
    }
    return undefined;
  }

  private keptContents(path: string, found: PinnedFile | Tracked, { size }: HostStat): Contents {
    if ('entry' in found) {
      const { checkout, entry } = found;
      const blobs = this.blobs.get(checkout.root) ?? new Blobs(this.locate(checkout.root));
      this.blobs.set(checkout.root, blobs);
      const contents = blobs.open(entry, () => this.changedOnHostNear(path, checkout));
      if (!contents) throw new PinnedFileLost(path, "git can't give its earlier contents back");
      return contents;
    }
    const { content } = found;
    if (content === undefined) throw new PinnedFileLost(path, 'was too large to keep');
    const read = (offset: number, into: Uint8Array): number => {
      const wanted = into.subarray(0, Math.max(0, size - offset));
      if (this.contents.read(content, offset, wanted) < wanted.length) throw damagedPin(path);
      return wanted.length;
    };
    return { read, close: () => {} };
  }

  /** The nearest first. */
  private *changedOnHostNear(start: string, checkout: PinnedCheckout): Generator<IndexEntry> {
    const [index, seen] = [this.indexOf(checkout), new Set([parentPath(start)])];
    let searched = 0;
    for (const directory of seen) {
      for (const name of index?.list(nameIn(checkout.root, directory)) ?? []) {
        const path = childPath(directory, name);
        const found = this.resolve(path);
        if (found === 'directory' && seen.size < NEIGHBOURS_SEARCHED) seen.add(path);
        if (typeof found !== 'object' || !('entry' in found)) continue;
        if (++searched > NEIGHBOURS_SEARCHED) return;
        const current = this.host.stat(path);
        if (!(current && isAsIndexed(found.entry, current))) yield found.entry;
      }
      if (directory !== checkout.root) seen.add(parentPath(directory));
    }
  }
}

function indexedStat({ mode, stat }: IndexEntry, permissions: number, successor: HostStat | undefined): HostStat {
  const full = isSymlink({ mode }) ? mode | 0o777 : S_IFREG | permissions;
  const nlink = successor && shortIno(successor.raw.ino) === stat.ino ? successor.raw.nlink : 1n;
  return toHostStat({ ...stat, mode: BigInt(full), nlink, rdev: 0n, atimeNs: stat.mtimeNs });
}
