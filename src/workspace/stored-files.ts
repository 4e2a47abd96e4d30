// The owner's direct view of what is stored, for handing it over.

import { SluiceError } from '../base/errors.js';
import { compareNames, encodeName, isPossibleName } from '../base/names.js';
import { childPath } from '../base/paths.js';
import { isDirectory, isFile, isSymlink } from '../fs/mode.js';
import { INDEX_LIMIT, isGitIndex, stagesTheSame } from '../fs/overlay/git/git-index.js';
import { HOLE, isHole } from '../fs/overlay/steady-read.js';
import type { Store } from '../fs/store/store.js';
import { ORIGINAL_TEXTS, XATTRS } from '../fs/store/tables.js';
import { DAMAGED_MARK } from '../fs/store/tree/xattrs.js';
import type { Attr, Ino } from '../fs/vfs.js';
import type { WorkspaceCore } from './core.js';

const PIECE_BYTES = HOLE.length;

/** Differs after any change to an inode: its ctime can't be set back. */
export const stateOf = (attr: Attr): string => `${attr.ino}:${attr.ctime}:${attr.ctimeNsec}:${attr.size}`;
export const isSameState = (a: Attr, b: Attr): boolean => stateOf(a) === stateOf(b);

export class BeingChanged extends SluiceError {
  constructor(path: string) {
    super('EBUSY', `${path} is being changed by a live run.`, 'Try again when it is quiet.');
  }
}

/** By path, parents first. It doesn't look below a path that isn't wanted. Only inside a transaction. */
export async function storedBelow(
  store: Store,
  top: string,
  isWanted: (path: string) => boolean = () => true,
): Promise<Map<string, Attr>> {
  const { entries, inodes } = store.tree;
  const found = new Map<string, Attr>();
  const visit = async (directory: Ino, path: string): Promise<void> => {
    for (const { name, ino } of (await entries.list(directory)).sort((a, b) => compareNames(a.name, b.name))) {
      const inside = childPath(path, name);
      // AgentFS stores names such as `..`, and a file can be crafted: none may become a path on the host.
      if (!isPossibleName(name) || !isWanted(inside)) continue;
      const attr = await inodes.get(ino);
      found.set(inside, attr);
      if (isDirectory(attr)) await visit(ino, inside);
    }
    await store.rows.relieve();
  };
  const start = await entries.at(top);
  if (start && isDirectory(start)) await visit(start.ino, top);
  return found;
}

export function damagedInodes(workspace: WorkspaceCore): Promise<Set<Ino>> {
  return workspace.read(async () => {
    const damaged = new Set<Ino>();
    for await (const { ino, name } of workspace.store.rows.walk(XATTRS)) if (name === DAMAGED_MARK) damaged.add(ino);
    return damaged;
  });
}

/** Those whose file a repair has marked. */
export function findDamaged<T extends { stored: Attr | undefined }>(
  workspace: WorkspaceCore,
  all: readonly T[],
): Promise<Set<T>> {
  const { store } = workspace;
  return workspace.read(async () => {
    const damaged = new Set<T>();
    for (const each of all) {
      if (each.stored && (await store.tree.inodes.xattrs.list(each.stored.ino)).includes(DAMAGED_MARK))
        damaged.add(each);
    }
    return damaged;
  });
}

/** Only inside a transaction. */
export async function hashStored(store: Store, attr: Attr): Promise<string> {
  const hash = store.hashing.start();
  for (let offset = 0; offset < attr.size; offset += PIECE_BYTES) hash.update(await pieceAt(store, attr, offset));
  return hash.digest('hex');
}

/** The pieces must be those of `piecesOf`. What is a hole on both sides is not read. Only inside a transaction. */
export async function hasContents(store: Store, attr: Attr, pieces: Iterable<Uint8Array>): Promise<boolean> {
  let [offset, holeEnd] = [0, 0];
  for (const piece of pieces) {
    if (piece === HOLE && holeEnd <= offset) holeEnd = await store.tree.inodes.content.nextData(attr, offset);
    const isSame =
      (piece === HOLE && offset + piece.length <= holeEnd) ||
      !Buffer.compare(piece, await pieceAt(store, attr, offset));
    if (!isSame) return false;
    offset += piece.length;
  }
  return offset === attr.size;
}

/** Whether this is a git index that stages just what its original did. Only inside a transaction. */
export async function isRefreshedIndex(store: Store, path: string, attr: Attr): Promise<boolean> {
  const old =
    isGitIndex(path) && isFile(attr) && attr.size <= INDEX_LIMIT && (await store.rows.get(ORIGINAL_TEXTS, path));
  return old ? stagesTheSame(old.data, await storedBytes(store, attr)) : false;
}

/** All of a file at once; check its size first. Only inside a transaction. */
export async function storedBytes(store: Store, attr: Attr): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(attr.size);
  await store.tree.inodes.content.read(attr, 0, bytes);
  return bytes;
}

/** A file's contents or a link's target. Each piece has its own transaction, so a slow reader holds nobody up. */
export async function* storedContent(workspace: WorkspaceCore, path: string, attr: Attr): AsyncGenerator<Uint8Array> {
  const { store } = workspace;
  for (let offset = 0, holeEnd = 0; offset < attr.size; offset += PIECE_BYTES) {
    if (offset + PIECE_BYTES < holeEnd) {
      yield HOLE;
      continue;
    }
    yield await workspace.read(async () => {
      const current = await store.tree.inodes.find(attr.ino);
      if (!current || !isSameState(current, attr)) throw new BeingChanged(path);
      const piece = await pieceAt(store, attr, offset);
      if (piece.length === PIECE_BYTES && isHole(piece))
        holeEnd = await store.tree.inodes.content.nextData(attr, offset);
      return piece;
    });
  }
}

async function pieceAt({ tree }: Store, attr: Attr, offset: number): Promise<Uint8Array> {
  if (isSymlink(attr)) return encodeName(await tree.inodes.target(attr.ino));
  const piece = Buffer.allocUnsafe(Math.min(PIECE_BYTES, attr.size - offset));
  await tree.inodes.content.read(attr, offset, piece);
  return piece;
}
