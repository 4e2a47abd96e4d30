import { AUDIT, BLOB_LINKS, INODES } from '../store/tables.js';
import { isFile } from '../vfs/mode.js';
import type { Attr } from '../vfs/vfs.js';
import type { Inspection } from './inspection.js';
import type { TreeCheck } from './tree.js';

const PIECE_BYTES = 2 ** 20;

/** Enough of a hash to tell damage by, as a number, which takes less memory. */
const abridged = (sha256: string): number => Number.parseInt(sha256.slice(0, 13), 16);

/**
 * SQLite has no checksums, but the log has a hash of most files. It covers a file that hasn't changed, and hasn't
 * moved, since a write was logged at its path.
 */
export async function checkHashes(inspection: Inspection, tree: TreeCheck): Promise<void> {
  const { rows, hashing, tree: stored } = inspection.store;
  const latest = new Map<string | null, { time: number; size: number | null }>();
  // A restore or a moved directory can put an older file at a path, so any logged hash will do.
  const logged = new Set<number>();
  for await (const { op, path, time, size, sha256 } of inspection.rowsOf(AUDIT)) {
    if (op !== 'write') continue;
    if (sha256 !== null) logged.add(abridged(sha256));
    latest.set(path, { time, size: sha256 === null ? null : size });
  }
  const piece = new Uint8Array(PIECE_BYTES);
  for (const node of tree.nodes.values()) {
    const write = isFile(node) ? latest.get(tree.pathOf(node.ino)) : undefined;
    if (write?.size !== node.size) continue;
    const attr = await rows.transaction.get(INODES, [node.ino]);
    if (!attr || changedMs(attr) > write.time || (await rows.transaction.get(BLOB_LINKS, [node.ino]))) continue;
    if (await stored.inodes.holds.isOpenForWriting(node.ino)) continue;
    const hash = hashing.start();
    for (let offset = 0; offset < attr.size; offset += PIECE_BYTES)
      hash.update(piece.subarray(0, await stored.inodes.content.read(attr, offset, piece)));
    if (logged.has(abridged(hash.digest('hex')))) continue;
    await inspection.report('contents', tree.pathOf(node.ino), "doesn't match the hash that was logged at its writing");
  }
}

const changedMs = ({ ctime, ctimeNsec }: Attr): number => ctime * 1000 + Math.floor(ctimeNsec / 1e6);
