// Files of any size, a piece to a transaction, so that a slow reader or writer holds nobody up.

import { FsError } from '../../base/errors.js';
import { inPiecesOf } from '../../base/pieces.js';
import { PERMISSIONS } from '../mode.js';
import type { Attr, Entry, Handle, Ino } from '../vfs.js';
import { type ByteRange, checkRange, type Pieces, toBytes, type WriteHow } from './arguments.js';
import type { Step } from './path-call.js';
import { type PathOps, READ } from './path-ops.js';

const PIECE_BYTES = 2 ** 20;

const release = (step: Step, handle: Handle): Promise<void> => step('write', (ops) => ops.vfs.release(handle));

interface FileState {
  readonly attr: Attr;
  readonly paths: string;
}

const stateOf = async ({ vfs, caller }: PathOps, ino: Ino): Promise<FileState> => ({
  attr: await vfs.getattr(caller, ino),
  paths: (await vfs.paths(ino)).join('\0'),
});

/** A writer can set mtime back, but not ctime. So a new ctime means a write, unless a rename or such explains it. */
function isSameContent({ attr: a, paths }: FileState, { attr: b, paths: newPaths }: FileState): boolean {
  if (a.size !== b.size || a.mtime !== b.mtime || a.mtimeNsec !== b.mtimeNsec) return false;
  if (a.ctime === b.ctime && a.ctimeNsec === b.ctimeNsec) return true;
  return paths !== newPaths || a.nlink !== b.nlink || a.mode !== b.mode || a.uid !== b.uid || a.gid !== b.gid;
}

/** Yields one version of the file, or fails: a file that is changed in place meanwhile gives ESTALE. */
export async function* readPieces(step: Step, path: string, { start = 0, end }: ByteRange): AsyncGenerator<Buffer> {
  const pieceAt = async (ops: PathOps, handle: Handle, offset: number, stop: number): Promise<Buffer> => {
    const piece = Buffer.allocUnsafe(Math.max(0, Math.min(PIECE_BYTES, stop - offset)));
    return piece.subarray(0, await ops.vfs.read(handle, offset, piece));
  };
  // A write, so that other processes learn that the file is open, and keep it if they delete it.
  const { seen, handle, stop, first } = await step('write', async (ops) => {
    checkRange({ start, end });
    const attr = await ops.stat(path);
    const stop = Math.min(attr.size, (end ?? Infinity) + 1);
    const handle = await ops.vfs.open(ops.caller, attr.ino, READ);
    const first = await pieceAt(ops, handle, start, stop);
    if (stop - start > PIECE_BYTES)
      return { seen: { attr, paths: (await stateOf(ops, attr.ino)).paths }, handle, stop, first };
    await ops.vfs.release(handle);
    return { stop, first };
  });
  try {
    if (first.length > 0) yield first;
    for (let offset = start + PIECE_BYTES, last = seen; handle && last && offset < stop; offset += PIECE_BYTES) {
      const before: FileState = last;
      const { piece, now } = await step('read', async (ops) => {
        const piece = await pieceAt(ops, handle, offset, stop);
        const now = await stateOf(ops, handle.ino);
        if (isSameContent(before, now)) return { piece, now };
        throw new FsError('ESTALE', 'the file changed while it was being read');
      });
      last = now;
      yield piece;
    }
  } finally {
    if (handle) await release(step, handle);
  }
}

/** Nothing shows until the source has ended. Then a new file takes the name, or all of it is appended at once. */
export async function writePieces(
  step: Step,
  path: string,
  source: Pieces,
  how: WriteHow,
  encoding?: BufferEncoding,
  /** Runs the step that makes the file appear, for a caller with a condition or a record to join to it. */
  lastStep = step,
): Promise<void> {
  const appends = how.existing === 'keep';
  const place = (ops: PathOps): Promise<{ entry: Entry; attr: Attr | undefined }> => ops.placeToWrite(path, how);
  // Without a listener, a Node stream that fails before it is read would end the process. The read still gets the
  // error.
  const stream = source as { on?(event: 'error', listener: () => void): unknown };
  stream.on?.('error', () => {});
  let draft: Handle | undefined;
  try {
    const handle = await step('write', async (ops) => {
      const { entry, attr } = await place(ops);
      return ops.vfs.draft(ops.caller, entry, (attr?.mode ?? how.mode ?? 0o644) & PERMISSIONS);
    });
    draft = handle;
    // Small pieces are joined, since each write is a commit.
    for await (const piece of inPiecesOf(PIECE_BYTES, source, (given) => toBytes(given, encoding)))
      await step('write', (ops) => ops.vfs.write(handle, 'end', piece));
    await lastStep('write', async (ops) => {
      const { entry, attr } = await place(ops);
      if (appends && attr) await ops.copyFromHandle(handle, path, how);
      else await ops.vfs.publish(ops.caller, handle, entry);
      await ops.vfs.release(handle);
    });
  } catch (error) {
    // If this fails too, closing the workspace drops the draft.
    if (draft) await release(step, draft).catch(() => {});
    throw error;
  }
}
