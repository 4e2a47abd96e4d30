// Git's index, as gitformat-index(5) lays it out. Inode numbers differ between the project and a workspace, so each
// `git status` rewrites the stat data in it, though nothing was staged.
import { createHash } from 'node:crypto';
import { decodeName } from '../vfs/names.js';

/** About half a million files. A larger index is an ordinary binary file. */
export const INDEX_LIMIT = 64 * 2 ** 20;

const HEADER_BYTES = 12;
const MODE_AT = 24;
const STAT_BYTES = 40;
const EXTENDED = 0x4000;
const NAME_LENGTH = 0xfff;
/** SHA-1 and SHA-256. The file doesn't say which it uses. */
const ID_BYTES = [20, 32];
const SPARSE_DIRECTORY = 0o40000;
/** Extensions that git can work out again. */
const CACHES = new Set(['TREE', 'UNTR', 'FSMN', 'EOIE', 'IEOT']);

export const isGitIndex = (path: string): boolean =>
  path.endsWith('/index') && /\.git\/(modules\/.+\/)?index$|\/worktrees\/[^/]+\/index$/s.test(path);

/** A digest of what is staged, without stat data and caches. Nothing if the bytes are no index. */
export function stagedDigest(bytes: Uint8Array | undefined): string | undefined {
  for (const idBytes of ID_BYTES) {
    const hash = createHash('sha256');
    const isIndex = walk(bytes, idBytes, {
      entry: (mode, idAndFlags, name) => hash.update(mode).update(idAndFlags).update(name),
      extension: (signature, whole) => CACHES.has(signature) || hash.update(whole),
    });
    if (isIndex) return hash.digest('hex');
  }
  return undefined;
}

/** Whether the bytes are an index, with object ids of this size, all of whose paths pass `isAllowed`. */
export function stagesOnly(
  bytes: Uint8Array | undefined,
  idBytes: number,
  isAllowed: (path: string) => boolean,
): boolean {
  let [allPass, hasNameless, isSplit] = [true, false, false];
  const isIndex = walk(bytes, idBytes, {
    entry: (mode, _idAndFlags, name) => {
      const path = decodeName(name);
      if (path === '') hasNameless = true;
      else allPass &&= isAllowed(mode.readUInt32BE() === SPARSE_DIRECTORY ? path.replace(/\/$/, '') : path);
    },
    extension: (signature) => {
      isSplit ||= signature === 'link';
    },
  });
  // An entry of a split index that replaces one of the shared index takes its name from there.
  return isIndex && allPass && (isSplit || !hasNameless);
}

interface Visitor {
  entry(mode: Buffer, idAndFlags: Buffer, name: Buffer): void;
  extension(signature: string, whole: Buffer): void;
}

/** Says whether the bytes were an index to their end. */
function walk(bytes: Uint8Array | undefined, idBytes: number, visitor: Visitor): boolean {
  const index = bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (!index || index.length < HEADER_BYTES || index.toString('latin1', 0, 4) !== 'DIRC') return false;
  const version = index.readUInt32BE(4);
  if (version < 2 || version > 4) return false;
  const end = index.length - idBytes;
  let at = HEADER_BYTES;
  let name: Buffer = Buffer.alloc(0);
  for (let left = index.readUInt32BE(8); left > 0; left--) {
    const flagsAt = at + STAT_BYTES + idBytes;
    if (flagsAt + 2 > end) return false;
    const flags = index.readUInt16BE(flagsAt);
    let nameAt = flagsAt + (flags & EXTENDED ? 4 : 2);
    const idAndFlags = index.subarray(at + STAT_BYTES, nameAt);
    // Version 4 says how much to cut from the name before, and gives what follows that.
    let cut = version === 4 ? -1 : name.length;
    for (let hasMore = version === 4; hasMore && nameAt < end; nameAt++) {
      cut = (cut + 1) * 128 + (index.readUInt8(nameAt) & 127);
      hasMore = index.readUInt8(nameAt) > 127;
    }
    const nameEnd = index.indexOf(0, nameAt);
    if (nameEnd < 0 || cut > name.length) return false;
    name = Buffer.concat([name.subarray(0, name.length - cut), index.subarray(nameAt, nameEnd)]);
    if (name.length !== (flags & NAME_LENGTH)) return false;
    visitor.entry(index.subarray(at + MODE_AT, at + MODE_AT + 4), idAndFlags, name);
    at = version === 4 ? nameEnd + 1 : at + ((nameEnd - at + 8) & ~7);
  }
  while (at + 8 <= end) {
    const next = at + 8 + index.readUInt32BE(at + 4);
    visitor.extension(index.toString('latin1', at, at + 4), index.subarray(at, next));
    at = next;
  }
  return at === end;
}

export function stagesTheSame(a: Uint8Array | undefined, b: Uint8Array | undefined): boolean {
  const staged = stagedDigest(a);
  return staged !== undefined && staged === stagedDigest(b);
}
