import { sleep } from '../../base/clock.js';
import { FsError } from '../../base/errors.js';
import { hasWriters } from '../../platform/linux/lease.js';
import type { Contents, HostFile, HostStat } from './project.js';

const PIECE_BYTES = 2 ** 20;
const GIVE_UP_MS = 3000;
/** File times advance in ticks, so two writes closer than this can carry the same stamp. */
const TICK_MS = 12;
/** How long a file must have rested when it may be half-written: someone has it open, or we can't tell. */
const REST_MS = 300;

/** The file's bytes, in pieces that share one buffer. A whole piece of a hole is `HOLE`, and is not read. */
export function* piecesOf(file: Contents, size: number): Generator<Uint8Array, undefined> {
  const buffer = Buffer.allocUnsafe(Math.min(size, PIECE_BYTES));
  for (let offset = 0; offset < size; ) {
    const data = size - offset < PIECE_BYTES ? offset : Math.min(size, file.nextData?.(offset) ?? offset);
    for (; offset + PIECE_BYTES <= data; offset += PIECE_BYTES) yield HOLE;
    const count = file.read(offset, buffer.subarray(0, size - offset));
    if (count === 0) return;
    offset += count;
    yield buffer.subarray(0, count);
  }
}

/** Waits until the file looks finished, and resolves to its state; a copy is whole if that still holds afterwards. */
export async function whenAtRest(file: HostFile, beforeLongWait?: () => void): Promise<HostStat> {
  const { fd } = file;
  if (fd === undefined) return file.stat();
  for (const deadline = Date.now() + GIVE_UP_MS; Date.now() < deadline; ) {
    const writers = hasWriters(fd);
    const stat = file.stat();
    const age = Math.abs(Date.now() - Number(stat.raw.ctimeNs / 1_000_000n));
    // A truncation shows its size before its time, so with a writer about, age proves nothing.
    const wait = writers ? REST_MS : (writers === false ? TICK_MS : REST_MS) - age;
    if (wait <= 0) return stat;
    if (wait > TICK_MS) beforeLongWait?.();
    await sleep(wait);
    if (isUnchanged(file, stat) && (writers || !hasWriters(fd))) return stat;
  }
  throw keepsChanging();
}

export function isUnchanged(file: HostFile, before: HostStat): boolean {
  const after = file.stat();
  return after.stamp === before.stamp && after.size === before.size;
}

export const keepsChanging = (): FsError => new FsError('EBUSY', 'the file keeps changing in the project');

/** A piece of zeros, shared by all. */
export const HOLE = Buffer.alloc(PIECE_BYTES);

/** Whether a piece is all zeros, and so need not be stored. */
export const isHole = (piece: Uint8Array): boolean => piece === HOLE || HOLE.subarray(0, piece.length).equals(piece);
