// Git's index, as gitformat-index(5) lays it out.
import { createHash } from 'node:crypto';
import { decodeName, encodeName } from '../../../base/names.js';

/** About two million files. A larger index is an ordinary binary file. */
export const INDEX_LIMIT = 256 * 2 ** 20;
export const GITLINK = 0o160000;

const HEADER_BYTES = 12;
const MODE_AT = 24;
const STAT_BYTES = 40;
const ASSUME_UNCHANGED = 0x8000;
const EXTENDED = 0x4000;
const STAGE = 0x3000;
const NAME_LENGTH = 0xfff;
const SKIP_WORKTREE = 0x4000;
const SPARSE_DIRECTORY = 0o40000;
const SLASH = 0x2f;
/** SHA-1 and SHA-256. The file doesn't say which it uses. */
const ID_BYTES = [20, 32];
/** Extensions that git can work out again. */
const CACHES = new Set(['TREE', 'UNTR', 'FSMN', 'EOIE', 'IEOT']);

export interface IndexEntry {
  readonly position: number;
  /** From the checkout's top, without a leading slash. */
  readonly name: string;
  readonly mode: number;
  readonly id: string;
  /** A sparse checkout leaves the file out, or the person has told git not to look at it. */
  readonly skipsWorktree: boolean;
  /** What the file's lstat gave when git last found it unchanged. Sizes and inode numbers are cut to 32 bits. */
  readonly stat: Record<'ctimeNs' | 'mtimeNs' | 'ino' | 'uid' | 'gid' | 'size', bigint>;
}

export const isGitIndex = (path: string): boolean =>
  path.endsWith('/index') && /\.git\/(modules\/.+\/)?index$|\/worktrees\/[^/]+\/index$/s.test(path);

/** An index's entries, by position. They are decoded only when asked for, since there can be millions. */
export class GitIndex {
  readonly extensions = new Map<string, Buffer>();
  private readonly view: DataView;
  private readonly starts: Uint32Array;
  private readonly nameStarts: Uint32Array;
  private readonly nameEnds: Uint32Array;
  /** The file itself, unless version 4 has abbreviated the names. */
  private names: Buffer;

  private constructor(
    private readonly bytes: Buffer,
    private readonly idBytes: number,
    readonly count: number,
  ) {
    this.starts = new Uint32Array(count);
    this.nameStarts = new Uint32Array(count);
    this.nameEnds = new Uint32Array(count);
    this.names = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** Nothing unless the bytes are an index to their end. */
  static parse(bytes: Uint8Array | undefined, idSizes: readonly number[] = ID_BYTES): GitIndex | undefined {
    const file = bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    if (!file || file.length < HEADER_BYTES || file.toString('latin1', 0, 4) !== 'DIRC') return undefined;
    const [version, count] = [file.readUInt32BE(4), file.readUInt32BE(8)];
    if (version < 2 || version > 4 || count * STAT_BYTES > file.length) return undefined;
    for (const idBytes of idSizes) {
      const index = new GitIndex(file, idBytes, count);
      if (index.scan(version === 4)) return index;
    }
    return undefined;
  }

  name(position: number): string {
    return decodeName(this.nameBytes(position));
  }

  entry(position: number): IndexEntry {
    const { bytes } = this;
    const at = this.starts[position] as number;
    const field = (index: number): bigint => BigInt(bytes.readUInt32BE(at + 4 * index));
    const time = (index: number): bigint => field(index) * 1_000_000_000n + field(index + 1);
    return {
      position,
      name: this.name(position),
      mode: this.mode(position),
      id: bytes.toString('hex', at + STAT_BYTES, at + STAT_BYTES + this.idBytes),
      skipsWorktree: this.skipsWorktree(position),
      stat: { ctimeNs: time(0), mtimeNs: time(2), ino: field(5), uid: field(7), gid: field(8), size: field(9) },
    };
  }

  *entries(): Generator<IndexEntry> {
    for (let position = 0; position < this.count; position++) yield this.entry(position);
  }

  /** Submodules, and the files that `git status` doesn't look at. */
  unwatched(): IndexEntry[] {
    const found: IndexEntry[] = [];
    for (let position = 0; position < this.count; position++) {
      if (this.flags(position) & ASSUME_UNCHANGED || this.skipsWorktree(position) || this.mode(position) === GITLINK)
        found.push(this.entry(position));
    }
    return found;
  }

  /** The names of the files whose inode changed after their last write, as by a chmod or a rename. */
  *changedAfterWrite(): Generator<string> {
    for (let position = 0; position < this.count; position++)
      if (this.isChangedAfterWrite(position)) yield this.name(position);
  }

  isChangedAfterWrite(position: number): boolean {
    const { view } = this;
    const at = this.starts[position] as number;
    return view.getUint32(at) !== view.getUint32(at + 8) || view.getUint32(at + 4) !== view.getUint32(at + 12);
  }

  /** Every directory that holds a staged file, at any depth. */
  directories(): Set<string> {
    const { names, nameStarts, nameEnds } = this;
    const found = new Set<string>();
    for (let position = 0, previous = 0, previousEnd = 0; position < this.count; position++) {
      const [start, end] = [nameStarts[position] as number, nameEnds[position] as number];
      // Names are sorted, so only a slash after the part that is shared with the name before begins anything new.
      let at = start;
      while (at < end && previous < previousEnd && names[at] === names[previous++]) at++;
      for (; at < end; at++) if (names[at] === SLASH) found.add(decodeName(names.subarray(start, at)));
      previous = start;
      previousEnd = end;
    }
    return found;
  }

  find(name: string): IndexEntry | undefined {
    const wanted = encodeName(name);
    const position = this.firstFrom(wanted);
    return position < this.count && this.nameBytes(position).equals(wanted) ? this.entry(position) : undefined;
  }

  hasDirectory(name: string): boolean {
    const prefix = encodeName(`${name}/`);
    return this.startsWith(this.firstFrom(prefix), prefix);
  }

  /** The files and directories directly in a directory, which is empty for the top. */
  list(directory: string): string[] {
    const prefix = encodeName(directory && `${directory}/`);
    const names: string[] = [];
    for (let position = this.firstFrom(prefix); this.startsWith(position, prefix); ) {
      const name = this.nameBytes(position);
      const slash = name.indexOf(SLASH, prefix.length);
      names.push(decodeName(name.subarray(prefix.length, slash < 0 ? undefined : slash)));
      position =
        slash < 0 ? position + 1 : this.firstFrom(Buffer.concat([name.subarray(0, slash), Buffer.of(SLASH + 1)]));
    }
    return names;
  }

  /** Whether a sparse checkout leaves this path out, by itself or with a directory above it. */
  leavesOut(name: string): boolean {
    if (this.find(name)?.skipsWorktree) return true;
    for (let end = name.length; end > 0; end = name.lastIndexOf('/', end - 1))
      if (this.find(`${name.slice(0, end)}/`)) return true;
    return false;
  }

  /** The names that the two don't stage alike. */
  differences(other: GitIndex): Set<string> {
    const names = new Set<string>();
    for (let [here, there] = [0, 0]; here < this.count || there < other.count; ) {
      const order =
        here === this.count ? 1 : there === other.count ? -1 : this.nameBytes(here).compare(other.nameBytes(there));
      if (order > 0) names.add(other.name(there));
      else if (order < 0 || this.mode(here) !== other.mode(there) || !this.idAndStage(here, other, there))
        names.add(this.name(here));
      if (order <= 0) here++;
      if (order >= 0) there++;
    }
    return names;
  }

  /** A hash of what is staged, without stat data and caches. */
  digest(): string {
    const hash = createHash('sha256');
    for (let position = 0; position < this.count; position++) {
      const at = this.starts[position] as number;
      const end = at + STAT_BYTES + this.idBytes + (this.flags(position) & EXTENDED ? 4 : 2);
      hash.update(this.bytes.subarray(at + MODE_AT, at + MODE_AT + 4));
      hash.update(this.bytes.subarray(at + STAT_BYTES, end)).update(this.nameBytes(position));
    }
    for (const [signature, whole] of this.extensions) if (!CACHES.has(signature)) hash.update(whole);
    return hash.digest('hex');
  }

  /** Whether all of its paths pass `isAllowed`. */
  stagesOnly(isAllowed: (path: string) => boolean): boolean {
    for (let position = 0; position < this.count; position++) {
      const name = this.name(position);
      const path = this.mode(position) === SPARSE_DIRECTORY ? name.replace(/\/$/, '') : name;
      // An entry of a split index that replaces one of the shared index takes its name from there.
      if (name === '' ? !this.extensions.has('link') : !isAllowed(path)) return false;
    }
    return true;
  }

  /** Names are short, so a loop is quicker than a call of `Buffer.compare`. */
  private isBefore(position: number, other: Uint8Array): boolean {
    const { names } = this;
    const start = this.nameStarts[position] as number;
    const length = (this.nameEnds[position] as number) - start;
    for (let i = 0; i < length && i < other.length; i++)
      if (names[start + i] !== other[i]) return (names[start + i] as number) < (other[i] as number);
    return length < other.length;
  }

  private mode(position: number): number {
    return this.view.getUint32((this.starts[position] as number) + MODE_AT);
  }

  private flags(position: number, word = 0): number {
    return this.view.getUint16((this.starts[position] as number) + STAT_BYTES + this.idBytes + 2 * word);
  }

  private skipsWorktree(position: number): boolean {
    return (this.flags(position) & EXTENDED) !== 0 && (this.flags(position, 1) & SKIP_WORKTREE) !== 0;
  }

  private idAndStage(position: number, other: GitIndex, otherPosition: number): boolean {
    const [at, otherAt] = [this.starts[position] as number, other.starts[otherPosition] as number];
    const id = [at + STAT_BYTES, at + STAT_BYTES + this.idBytes];
    return (
      ((this.flags(position) ^ other.flags(otherPosition)) & STAGE) === 0 &&
      this.bytes.compare(other.bytes, otherAt + STAT_BYTES, otherAt + STAT_BYTES + other.idBytes, ...id) === 0
    );
  }

  private nameBytes(position: number): Buffer {
    return this.names.subarray(this.nameStarts[position], this.nameEnds[position]);
  }

  private startsWith(position: number, prefix: Uint8Array): boolean {
    return position < this.count && this.nameBytes(position).subarray(0, prefix.length).equals(prefix);
  }

  /** The first position whose name doesn't sort before this one. */
  private firstFrom(name: Uint8Array): number {
    let [low, high] = [0, this.count];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.isBefore(middle, name)) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  private scan(isAbbreviated: boolean): boolean {
    const { bytes, idBytes, starts, nameStarts, nameEnds } = this;
    const end = bytes.length - idBytes;
    let at = HEADER_BYTES;
    if (isAbbreviated) this.names = Buffer.allocUnsafe(bytes.length);
    for (let position = 0; position < this.count; position++) {
      const flagsAt = at + STAT_BYTES + idBytes;
      if (flagsAt + 2 > end) return false;
      const flags = this.view.getUint16(flagsAt);
      const nameAt = flagsAt + (flags & EXTENDED ? 4 : 2);
      starts[position] = at;
      if (isAbbreviated) at = this.expandName(position, nameAt, end);
      else {
        const nameEnd = bytes.indexOf(0, nameAt);
        if (nameEnd < 0) return false;
        nameStarts[position] = nameAt;
        nameEnds[position] = nameEnd;
        at += (nameEnd - at + 8) & ~7;
      }
      if (at > end || (nameEnds[position] as number) - (nameStarts[position] as number) !== (flags & NAME_LENGTH))
        return false;
    }
    while (at + 8 <= end) {
      const next = at + 8 + bytes.readUInt32BE(at + 4);
      this.extensions.set(bytes.toString('latin1', at, at + 4), bytes.subarray(at, next));
      at = next;
    }
    return at === end;
  }

  /** Version 4 says how much to cut from the name before, and gives what follows that. Returns where the entry ends. */
  private expandName(position: number, from: number, end: number): number {
    const { bytes, nameStarts, nameEnds } = this;
    const [previous, start] = [nameStarts[position - 1] ?? 0, nameEnds[position - 1] ?? 0];
    let [at, cut] = [from, -1];
    for (let hasMore = true; hasMore && at < end; at++) {
      cut = (cut + 1) * 128 + (bytes.readUInt8(at) & 127);
      hasMore = bytes.readUInt8(at) > 127;
    }
    const [kept, suffixEnd] = [start - previous - cut, bytes.indexOf(0, at)];
    const nameEnd = start + kept + suffixEnd - at;
    if (suffixEnd < 0 || cut < 0 || kept < 0 || nameEnd > 4 * INDEX_LIMIT) return Infinity;
    if (nameEnd > this.names.length) this.names = Buffer.concat([this.names], 2 * nameEnd);
    this.names.copyWithin(start, previous, previous + kept);
    bytes.copy(this.names, start + kept, at, suffixEnd);
    nameStarts[position] = start;
    nameEnds[position] = nameEnd;
    return suffixEnd + 1;
  }
}

/** Nothing if the bytes are no index. */
export const stagedDigest = (bytes: Uint8Array | undefined): string | undefined => GitIndex.parse(bytes)?.digest();

/** `git status` rewrites an index's stat data, though nothing was staged. */
export function stagesTheSame(a: Uint8Array | undefined, b: Uint8Array | undefined): boolean {
  if (a && b && Buffer.compare(a, b) === 0) return true;
  const staged = stagedDigest(a);
  return staged !== undefined && staged === stagedDigest(b);
}
