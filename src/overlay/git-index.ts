// Git's index, as gitformat-index(5) lays it out. Inode numbers differ between the project and a workspace, so each
// `git status` rewrites the stat data in it, though nothing was staged.
import { createHash } from 'node:crypto';

/** About half a million files. A larger index is an ordinary binary file. */
export const INDEX_LIMIT = 64 * 2 ** 20;

const HEADER_BYTES = 12;
const MODE_AT = 24;
const STAT_BYTES = 40;
const EXTENDED = 0x4000;
const NAME_LENGTH = 0xfff;
/** SHA-1 and SHA-256. The file doesn't say which it uses. */
const ID_BYTES = [20, 32];
/** Extensions that git can work out again. */
const CACHES = new Set(['TREE', 'UNTR', 'FSMN', 'EOIE', 'IEOT']);

export const isGitIndex = (path: string): boolean =>
  path.endsWith('/index') && /\.git\/(modules\/.+\/)?index$|\/worktrees\/[^/]+\/index$/s.test(path);

/** A digest of what is staged, without stat data and caches. Nothing if the bytes are no index. */
export function stagedDigest(bytes: Uint8Array | undefined): string | undefined {
  const index = bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (!index || index.length < HEADER_BYTES || index.toString('latin1', 0, 4) !== 'DIRC') return undefined;
  const version = index.readUInt32BE(4);
  if (version < 2 || version > 4) return undefined;
  return ID_BYTES.reduce<string | undefined>((found, size) => found ?? digest(index, version, size), undefined);
}

function digest(index: Buffer, version: number, idBytes: number): string | undefined {
  const hash = createHash('sha256');
  const end = index.length - idBytes;
  let at = HEADER_BYTES;
  let name: Buffer = Buffer.alloc(0);
  for (let left = index.readUInt32BE(8); left > 0; left--) {
    const flagsAt = at + STAT_BYTES + idBytes;
    if (flagsAt + 2 > end) return undefined;
    const flags = index.readUInt16BE(flagsAt);
    let nameAt = flagsAt + (flags & EXTENDED ? 4 : 2);
    hash.update(index.subarray(at + MODE_AT, at + MODE_AT + 4)).update(index.subarray(at + STAT_BYTES, nameAt));
    // Version 4 says how much to cut from the name before, and gives what follows that.
    let cut = version === 4 ? -1 : name.length;
    for (let hasMore = version === 4; hasMore && nameAt < end; nameAt++) {
      cut = (cut + 1) * 128 + (index.readUInt8(nameAt) & 127);
      hasMore = index.readUInt8(nameAt) > 127;
    }
    const nameEnd = index.indexOf(0, nameAt);
    if (nameEnd < 0 || cut > name.length) return undefined;
    name = Buffer.concat([name.subarray(0, name.length - cut), index.subarray(nameAt, nameEnd)]);
    if (name.length !== (flags & NAME_LENGTH)) return undefined;
    hash.update(name);
    at = version === 4 ? nameEnd + 1 : at + ((nameEnd - at + 8) & ~7);
  }
  while (at + 8 <= end) {
    const next = at + 8 + index.readUInt32BE(at + 4);
    if (!CACHES.has(index.toString('latin1', at, at + 4))) hash.update(index.subarray(at, next));
    at = next;
  }
  return at === end ? hash.digest('hex') : undefined;
}

export function stagesTheSame(a: Uint8Array | undefined, b: Uint8Array | undefined): boolean {
  const staged = stagedDigest(a);
  return staged !== undefined && staged === stagedDigest(b);
}
