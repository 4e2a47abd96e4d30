import { AUDIT, type AuditRow, BLOB_LINKS, INODES } from '../store/tables.js';
import { isFile } from '../vfs/mode.js';
import { ancestorsOf } from '../vfs/paths.js';
import type { Attr } from '../vfs/vfs.js';
import type { Inspection } from './inspection.js';
import type { TreeCheck } from './tree.js';

const PIECE_BYTES = 2 ** 20;
/** These bring back files with their old times, anywhere. */
const REWINDING_OPS = new Set(['restore', 'undo-apply', 'repair']);

type Write = Pick<AuditRow, 'seq' | 'time' | 'size' | 'sha256'>;

/** Resolves to a function that gives the last write at a path, unless something else has been put there since. */
async function readWrites(inspection: Inspection): Promise<(path: string) => Write | undefined> {
  const writes = new Map<string | null, Write>();
  const movedAt = new Map<string | null, number>();
  for await (const { op, path, outcome, detail, seq, time, size, sha256 } of inspection.rowsOf(AUDIT)) {
    if (outcome !== 'ok') continue;
    if (op === 'write') writes.set(path, { seq, time, size, sha256 });
    else if (op === 'rename') movedAt.set(path, seq).set(targetIn(detail), seq);
    else if (REWINDING_OPS.has(op)) writes.clear();
  }
  return (path) => {
    const write = writes.get(path);
    return write && [path, ...ancestorsOf(path)].every((at) => (movedAt.get(at) ?? 0) < write.seq) ? write : undefined;
  };
}

function targetIn(detail: string | null): string | null {
  try {
    return (JSON.parse(detail ?? '') as { to: string }).to;
  } catch {
    // The log's own check reports that.
    return null;
  }
}

/** SQLite has no checksums, but the log has a hash of each file that hasn't changed or moved since it was written. */
export async function checkHashes(inspection: Inspection, tree: TreeCheck): Promise<void> {
  const { rows, hashing, tree: stored } = inspection.store;
  const lastWriteAt = await readWrites(inspection);

  const piece = new Uint8Array(PIECE_BYTES);
  for (const node of tree.nodes.values()) {
    const write = isFile(node) && node.names > 0 ? lastWriteAt(tree.pathOf(node.ino)) : undefined;
    if (!write?.sha256 || write.size !== node.size) continue;
    const attr = await rows.transaction.get(INODES, [node.ino]);
    if (!attr || changedMs(attr) > write.time || (await rows.transaction.get(BLOB_LINKS, [node.ino]))) continue;
    if (await stored.inodes.holds.isOpenForWriting(node.ino)) continue;
    const hash = hashing.start();
    for (let offset = 0; offset < attr.size; offset += PIECE_BYTES)
      hash.update(piece.subarray(0, await stored.inodes.content.read(attr, offset, piece)));
    if (hash.digest('hex') === write.sha256) continue;
    await inspection.report('contents', tree.pathOf(node.ino), "doesn't match the hash that was logged at its writing");
  }
}

const changedMs = ({ ctime, ctimeNsec }: Attr): number => ctime * 1000 + Math.floor(ctimeNsec / 1e6);
