// Finds the files whose bytes are not, or may not be, the ones that were written.

import { isFile } from '../../fs/mode.js';
import { BLOB_LINKS, INODES, XATTRS } from '../../fs/store/tables.js';
import { DAMAGED_MARK } from '../../fs/store/tree/xattrs.js';
import type { Attr, Ino } from '../../fs/vfs.js';
import type { Inspection } from './inspection.js';
import type { LastWriteAt, Write } from './logged-writes.js';
import type { Node, TreeCheck } from './tree.js';

const PIECE_BYTES = 2 ** 20;

interface Evidence {
  readonly lastWriteAt: LastWriteAt;
  readonly storedBytes: ReadonlyMap<Ino, number>;
  /** So a hole may be a chunk that is gone. */
  readonly hasLostChunks: boolean;
}

/** Nothing can bring the bytes back, so a repair marks the file, and an apply stops at the mark. */
export async function checkLosses(inspection: Inspection, tree: TreeCheck, evidence: Evidence): Promise<void> {
  const { rows } = inspection.store;
  const marked = new Set<Ino>();
  for await (const { ino, name } of inspection.rowsOf(XATTRS)) if (name === DAMAGED_MARK) marked.add(ino);
  const piece = new Uint8Array(PIECE_BYTES);
  for (const file of tree.nodes.values()) {
    if (!isFile(file) || file.names === 0) continue;
    const { ino } = file;
    const path = tree.pathOf(ino);
    const loss = marked.has(ino) ? undefined : await findLoss(inspection, file, path, evidence, piece);
    if (loss) {
      await inspection.report('contents', path, loss, [
        'mark it as damaged',
        () => rows.put(XATTRS, { ino, name: DAMAGED_MARK, value: Buffer.from('1') }).then(() => marked.add(ino)),
      ]);
    }
    if (marked.has(ino)) await inspection.report('contents', path, 'is marked as damaged, which an apply stops at');
  }
}

async function findLoss(
  inspection: Inspection,
  file: Node,
  path: string,
  { lastWriteAt, storedBytes, hasLostChunks }: Evidence,
  piece: Uint8Array,
): Promise<string | undefined> {
  const { rows, hashing, tree } = inspection.store;
  const { ino, size, isGuessed } = file;
  const write = lastWriteAt(path);
  const isLogged = write?.sha256 && (isGuessed || (await isStillAsWritten(inspection, file, write)));
  const missing = hasLostChunks || isGuessed ? size - (storedBytes.get(ino) ?? 0) : 0;
  if (!(isLogged || isGuessed || missing > 0) || (await rows.transaction.get(BLOB_LINKS, [ino]))) return undefined;
  if (isLogged) {
    const hash = hashing.start();
    for (let offset = 0; offset < size; offset += PIECE_BYTES)
      hash.update(piece.subarray(0, await tree.inodes.content.read(file, offset, piece)));
    return hash.digest('hex') === write.sha256 ? undefined : "doesn't match the hash that was logged at its writing";
  }
  return missing > 0
    ? `may have lost ${missing} of its ${size} bytes, which now read as zeros`
    : 'may have had another length';
}

async function isStillAsWritten({ store }: Inspection, { ino, size }: Node, write: Write): Promise<boolean> {
  const attr = write.size === size && (await store.rows.transaction.get(INODES, [ino]));
  return !!attr && changedMs(attr) <= write.time && !(await store.tree.inodes.holds.isOpenForWriting(ino));
}

const changedMs = ({ ctime, ctimeNsec }: Attr): number => ctime * 1000 + Math.floor(ctimeNsec / 1e6);
