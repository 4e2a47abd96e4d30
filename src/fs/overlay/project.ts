import {
  type BigIntStats,
  closeSync,
  existsSync,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  realpathSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { errorCode, FsError } from '../../base/errors.js';
import { decodeName } from '../../base/names.js';
import { childPath, isWithin, OUTSIDE, OUTSIDE_GIT, parentPath } from '../../base/paths.js';
import { hostKey, READ_NO_LINK } from '../../platform/files.js';
import { hostPath } from '../../platform/host-path.js';
import { nextData } from '../../platform/linux/file-calls.js';
import { IS_LINUX, IS_MAC } from '../../platform/platform.js';
import { isDirectory, isFile } from '../mode.js';
import type { Attr, Ino, Name } from '../vfs.js';
import { Spellings } from './spellings.js';

/** Where an apply prepares its files. It is never shown and never applied, at any depth. */
export const STAGING_NAME = '.sluice-apply';

const STAT_FIELDS = ['ino', 'mode', 'nlink', 'uid', 'gid', 'rdev', 'size', 'atimeNs', 'mtimeNs', 'ctimeNs'] as const;
const STAGING_KEY = hostKey(`/${STAGING_NAME}/`);
const NSEC = 1_000_000_000n;
const ABSENT = new Set(['ENOENT', 'ENOTDIR', 'ELOOP']);
const PASSED_ON = ['EACCES', 'ENAMETOOLONG', 'EMFILE'] as const;
const CHECK_LIFE_MS = 2;
/** git looks at a project from many threads at once. */
const CHECKS_KEPT = 64;

export type RawStat = Pick<BigIntStats, (typeof STAT_FIELDS)[number]>;

export interface HostStat {
  readonly mode: number;
  readonly size: number;
  /** Differs whenever the contents may. */
  readonly stamp: string;
  readonly raw: RawStat;
  /** Set for a tracked file that the host has as it was pinned. It holds for as long as this pin does. */
  readonly pin?: string;
}

/** As much of an inode number as git's index keeps. A pinned file is known by that alone. */
export const shortIno = (ino: bigint): bigint => BigInt.asUintN(32, ino);

export function toHostStat(raw: RawStat): HostStat {
  const stamp = `${shortIno(raw.ino)}:${raw.mtimeNs}:${raw.ctimeNs}`;
  return { mode: Number(raw.mode), size: Number(raw.size), stamp, raw };
}

/** For keeping in memory: Node's own object is three times as large. */
export function compact(stat: HostStat): HostStat {
  const { ino, mode, nlink, uid, gid, rdev, size, atimeNs, mtimeNs, ctimeNs } = stat.raw;
  return { ...stat, raw: { ino, mode, nlink, uid, gid, rdev, size, atimeNs, mtimeNs, ctimeNs } };
}

/** For storing. The access time is left out, since it changes with every read. */
export const formatStat = ({ raw }: HostStat): string =>
  STAT_FIELDS.map((field) => raw[field === 'atimeNs' ? 'mtimeNs' : field]).join(' ');

export function parseStat(text: string): HostStat {
  const values = text.split(' ');
  return toHostStat(Object.fromEntries(STAT_FIELDS.map((field, i) => [field, BigInt(values[i] ?? 0)])) as RawStat);
}

/** A directory's count is given as 1, "not counted", since the workspace may add or hide subdirectories. */
export const linkCount = (stat: HostStat): number => (isDirectory(stat) ? 1 : Number(stat.raw.nlink));

export function toAttr(ino: Ino, { mode, size, raw }: HostStat, nlink = 1): Attr {
  const nsec = (time: bigint): bigint => ((time % NSEC) + NSEC) % NSEC;
  const sec = (time: bigint): number => Number((time - nsec(time)) / NSEC);
  return {
    ino,
    mode,
    nlink,
    uid: Number(raw.uid),
    gid: Number(raw.gid),
    size,
    rdev: Number(raw.rdev),
    atime: sec(raw.atimeNs),
    atimeNsec: Number(nsec(raw.atimeNs)),
    mtime: sec(raw.mtimeNs),
    mtimeNsec: Number(nsec(raw.mtimeNs)),
    ctime: sec(raw.ctimeNs),
    ctimeNsec: Number(nsec(raw.ctimeNs)),
  };
}

function toFsError(error: unknown): FsError {
  const code = errorCode(error) ?? '';
  return new FsError(ABSENT.has(code) ? 'ESTALE' : (PASSED_ON.find((passed) => passed === code) ?? 'EIO'));
}

/** A file of the project, open for reading. */
export interface HostFile extends Contents {
  /** Absent for a pinned or frozen file, which can't change. */
  readonly fd: number | undefined;
  stat(): HostStat;
}

export interface Contents {
  /** Returns the count, which is short only at the end. */
  read(offset: number, into: Uint8Array): number;
  /** Where the hole at `offset` ends, which is `offset` itself in data. */
  nextData?(offset: number): number;
  close(): void;
}

export const contentsIn = (fd: number): Contents => new LiveFile(fd);

export const contentsOf = (bytes: Buffer): Contents => ({
  read: (offset, into) => (offset < bytes.length ? bytes.copy(into, 0, offset) : 0),
  close: () => {},
});

class LiveFile implements HostFile {
  constructor(readonly fd: number) {}

  stat(): HostStat {
    return toHostStat(fstatSync(this.fd, { bigint: true }));
  }

  read(offset: number, into: Uint8Array): number {
    // Node refuses such an offset, which is past the end of any file.
    if (!Number.isSafeInteger(offset + into.length)) return 0;
    try {
      let filled = 0;
      for (let count = -1; count !== 0 && filled < into.length; filled += count) {
        count = readSync(this.fd, into, filled, into.length - filled, offset + filled);
      }
      return filled;
    } catch (error) {
      throw toFsError(error);
    }
  }

  nextData(offset: number): number {
    return IS_LINUX ? (nextData(this.fd, offset) ?? Infinity) : offset;
  }

  close(): void {
    closeSync(this.fd);
  }
}

/** The mount points that this process serves. No project shows them, since looking into one would deadlock. */
export const ownMounts = new Set<string>();

/** Read-only access to the project, by workspace path. No link is followed, so nothing outside can be reached. */
export class Project {
  /** The person's edits show in a `live` project at once, in a `pinned` one at an update, and in a `frozen` one never. */
  readonly kind: 'live' | 'pinned' | 'frozen' = 'live';
  /** The id of its manifest, if it is pinned. */
  readonly id: string | undefined;
  private readonly hidden = new Set<string>();
  private readonly spellings: Spellings | undefined;
  /** Whether the project existed when it was opened. If not, the workspace's own files can still be read. */
  private readonly wasThere: boolean;
  /** When each directory was last found to be reached by no link. */
  private readonly checked = new Map<string, number>();

  /** Both are real paths. `outsideGit` appears at `OUTSIDE_GIT`. */
  constructor(
    readonly root: string,
    readonly outsideGit?: string | undefined,
  ) {
    this.wasThere = existsSync(root);
    this.spellings = IS_MAC ? new Spellings(root) : undefined;
  }

  locate(path: string): string {
    if (this.outsideGit === undefined || !isWithin(path, OUTSIDE)) return path === '/' ? this.root : this.root + path;
    return path === OUTSIDE ? dirname(this.outsideGit) : this.outsideGit + path.slice(OUTSIDE_GIT.length);
  }

  /** The reverse of `locate`. Nothing for a host path that is no part of the project. */
  pathOf(realPath: string): string | undefined {
    const { root, outsideGit } = this;
    if (isWithin(realPath, root)) return realPath.slice(root.length) || '/';
    return outsideGit && isWithin(realPath, outsideGit) ? OUTSIDE_GIT + realPath.slice(outsideGit.length) : undefined;
  }

  /** Whether the host's changes at a path show at once. */
  follows(_path: string): boolean {
    return this.kind === 'live';
  }

  /** Makes a host path, and all below it, look absent. */
  hide(realPath: string): void {
    const [key, root] = [hostKey(realPath), hostKey(this.root)];
    if (key.startsWith(`${root}/`)) this.hidden.add(key.slice(root.length));
    else if (this.pathOf(realPath)?.startsWith(`${OUTSIDE_GIT}/`)) this.hidden.add(this.pathOf(realPath) as string);
  }

  isHidden(path: string): boolean {
    const key = hostKey(path);
    if (`${key}/`.includes(STAGING_KEY)) return true;
    if (isWithin(key, OUTSIDE) && !(this.outsideGit && (path === OUTSIDE || isWithin(path, OUTSIDE_GIT)))) return true;
    for (const area of this.hidden) if (isWithin(key, area)) return true;
    for (const mount of ownMounts) if (mount.startsWith(this.root) && isWithin(this.root + path, mount)) return true;
    return false;
  }

  /** A file that `isKnown` recognises is the right one by whatever way it was reached, which spares checking the way. */
  stat(path: string, isKnown?: (stat: HostStat) => boolean): HostStat | undefined {
    if (this.isHidden(path)) return undefined;
    const found = this.find(path, isKnown);
    // If a vanished project looked empty, programs would create anew the files that they meant to change.
    if (!found && this.wasThere && !existsSync(this.root)) throw new FsError('EIO', 'the project is gone or has moved');
    return found;
  }

  private find(path: string, isKnown: ((stat: HostStat) => boolean) | undefined): HostStat | undefined {
    try {
      if (this.spellings?.isExact(path) === false) return undefined;
      const raw = lstatSync(hostPath(this.locate(path)), { bigint: true, throwIfNoEntry: false });
      const stat = raw && toHostStat(raw);
      return stat && (isKnown?.(stat) || this.isRealDirectory(parentPath(path), CHECK_LIFE_MS)) ? stat : undefined;
    } catch (error) {
      // A path too long for the host is one that the host doesn't have.
      if (ABSENT.has(errorCode(error) ?? '') || errorCode(error) === 'ENAMETOOLONG') return undefined;
      throw toFsError(error);
    }
  }

  /** Whether the disk would take `path` for an entry that it spells another way. */
  hasTwin(path: string): boolean {
    if (!this.spellings || this.spellings.isExact(path)) return false;
    return lstatSync(hostPath(this.locate(path)), { throwIfNoEntry: false }) !== undefined;
  }

  /** Empty unless `path` is a directory. */
  list(path: string): Name[] {
    return this.listAll(path).filter((name) => !this.isHidden(childPath(path, name)));
  }

  /** With the hidden names too. */
  listAll(path: string): Name[] {
    if (!isDirectory(this.stat(path))) return [];
    try {
      const directory = hostPath(this.locate(path));
      const names = readdirSync(directory);
      return names.some((name) => name.includes('\ufffd')) ? readdirSync(directory, 'buffer').map(decodeName) : names;
    } catch (error) {
      throw toFsError(error);
    }
  }

  /** A directory's names on the host, hidden ones too, each with whether it is a directory. Cheaper than a stat of each. */
  listKinds(path: string): (readonly [name: Name, isDirectory: boolean])[] {
    try {
      const entries = readdirSync(hostPath(this.locate(path)), { withFileTypes: true });
      if (!entries.some(({ name }) => name.includes('\ufffd')))
        return entries.map((entry) => [entry.name, entry.isDirectory()]);
    } catch {
      // Where a filesystem gives no kinds, Node takes a stat of each entry, and fails if one has gone.
    }
    return this.list(path).map((name) => [name, isDirectory(this.stat(childPath(path, name)))]);
  }

  /** The paths that this project has records of, whatever the host has now. */
  recordedPaths(): Iterable<string> {
    return [];
  }

  readlink(path: string): Uint8Array {
    try {
      return readlinkSync(hostPath(this.locate(path)), 'buffer');
    } catch (error) {
      throw toFsError(error);
    }
  }

  /** Nothing for what is not a file, is larger than `limit`, or can't be read. */
  readFile(path: string, limit: number): Buffer | undefined {
    try {
      const stat = this.stat(path);
      return stat && isFile(stat) && stat.size <= limit ? this.readBytes(path, stat) : undefined;
    } catch (error) {
      if (errorCode(error) === undefined) throw error;
      return undefined;
    }
  }

  /** At most as many bytes as `stat` says. */
  readBytes(path: string, stat: HostStat): Buffer {
    const { file } = this.open(path, stat.raw.ino);
    try {
      const bytes = Buffer.allocUnsafe(stat.size);
      return bytes.subarray(0, file.read(0, bytes));
    } finally {
      file.close();
    }
  }

  /** Opens the very file that had host inode `hostIno`, or fails with ESTALE. `known` is a stat that the caller has of it. */
  open(path: string, hostIno: bigint, known?: HostStat): { file: HostFile; stat: HostStat } {
    let file: HostFile | undefined;
    try {
      file = new LiveFile(openSync(hostPath(this.locate(path)), READ_NO_LINK));
      const stat = file.stat();
      const isSame = shortIno(stat.raw.ino) === shortIno(hostIno);
      if (isSame && isFile(stat) && (stat.stamp === known?.stamp || this.isRealDirectory(parentPath(path), 0)))
        return { file, stat };
    } catch (error) {
      file?.close();
      throw toFsError(error);
    }
    file.close();
    throw new FsError('ESTALE');
  }

  /** A listing checks one directory many times over, so an answer may be reused for `lifeMs`. */
  private isRealDirectory(directory: string, lifeMs: number): boolean {
    const time = performance.now();
    if (directory === '/' || time - (this.checked.get(directory) ?? -Infinity) < lifeMs) return true;
    const expected = hostPath(this.locate(directory));
    const isReal =
      typeof expected === 'string'
        ? realpathSync.native(expected) === expected
        : realpathSync.native(expected, 'buffer').equals(expected);
    if (this.checked.size >= CHECKS_KEPT) this.checked.clear();
    if (isReal) this.checked.set(directory, time);
    else this.checked.delete(directory);
    return isReal;
  }
}
