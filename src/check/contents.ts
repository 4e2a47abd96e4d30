import type { Table } from '../store/driver.js';
import { historyKey, keyPartsOf } from '../store/history.js';
import {
  BLOB_LINKS,
  CHUNKS,
  type Chunk,
  HISTORY,
  INODES,
  ORIGINAL_TEXTS,
  ORIGINALS,
  ORPHANS,
  SYMLINKS,
  XATTRS,
} from '../store/tables.js';
import { isFile, isSymlink } from '../vfs/mode.js';
import type { Ino } from '../vfs/vfs.js';
import type { Inspection } from './inspection.js';
import type { Node, TreeCheck } from './tree.js';

/** What belongs to an inode, and which inodes may have it. */
const BELONGINGS: readonly [table: Table, noun: string, fits: (node: Node) => boolean][] = [
  [SYMLINKS, 'a link target', isSymlink],
  [XATTRS, 'an extended attribute', () => true],
  [BLOB_LINKS, 'a blob', isFile],
  [ORPHANS, 'the place of a deleted file', ({ nlink }) => nlink === 0],
];

/** Checks what is stored for each inode. After a salvage, a hole may be a chunk that was lost. */
export async function checkContents(inspection: Inspection, tree: TreeCheck, suspectsHoles: boolean): Promise<void> {
  const { rows } = inspection.store;
  for (const [table, noun, fits] of BELONGINGS) {
    for await (const row of inspection.rowsOf(table)) {
      const [ino, second] = keyPartsOf(table, row) as [Ino, string?];
      const node = tree.nodes.get(ino);
      if (node && fits(node)) continue;
      await inspection.reportHarmless('contents', tree.pathOf(ino), `has ${noun} that belongs to nothing`, [
        'remove that',
        () => rows.delete(table, ino, second),
      ]);
    }
  }
  const storedBytes = await checkChunks(inspection, tree);
  for (const node of tree.nodes.values()) {
    const { ino, size } = node;
    if (isSymlink(node) && !(await rows.get(SYMLINKS, ino))) {
      await inspection.report('contents', tree.pathOf(ino), 'is a link that has lost its target');
    }
    const missing = suspectsHoles && isFile(node) ? size - (storedBytes.get(ino) ?? 0) : 0;
    if (missing > 0 && !(await rows.get(BLOB_LINKS, ino))) {
      await inspection.report(
        'contents',
        tree.pathOf(ino),
        `may have lost ${missing} of its ${size} bytes, which now read as zeros`,
      );
    }
  }
  await checkOriginals(inspection);
}

/** Resolves to how much of each file is stored. */
async function checkChunks(inspection: Inspection, tree: TreeCheck): Promise<Map<Ino, number>> {
  const { rows } = inspection.store;
  const stored = new Map<Ino, number>();
  let ownerless: Ino | undefined;
  for await (const chunk of inspection.rowsOf(CHUNKS)) {
    const { ino } = chunk;
    const node = tree.nodes.get(ino);
    if (node && isFile(node)) {
      stored.set(ino, (stored.get(ino) ?? 0) + (await checkChunk(inspection, tree, node, chunk)));
    } else if (ino !== ownerless) {
      ownerless = ino;
      // A deleted file's chunks stay for the snapshots that have it.
      const pasts = node ? [] : await rows.scan(HISTORY, { equal: [historyKey(INODES, ino)] });
      if (pasts.some(({ fields }) => fields !== null)) continue;
      await inspection.reportHarmless('contents', tree.pathOf(ino), 'has contents that belong to no file', [
        'remove them',
        () => rows.deleteRange(CHUNKS, { equal: [ino] }),
      ]);
    }
  }
  return stored;
}

async function checkChunk(inspection: Inspection, tree: TreeCheck, file: Node, chunk: Chunk): Promise<number> {
  const { chunkSize } = inspection;
  const { rows } = inspection.store;
  const { ino, index, data } = chunk;
  const right = index < 0 ? 0 : Math.max(0, Math.min(chunkSize, file.size - index * chunkSize));
  // AgentFS leaves short ones before a hole.
  if (data.length <= right && right > 0) return data.length;
  await inspection.report('contents', tree.pathOf(ino), `has ${data.length} bytes in chunk ${index}, not ${right}`, [
    'cut it to size',
    () =>
      right === 0 ? rows.delete(CHUNKS, ino, index) : rows.put(CHUNKS, { ino, index, data: data.slice(0, right) }),
  ]);
  return right;
}

/** A wrong original would give a wrong merge. Without one, a merge is a conflict. */
async function checkOriginals(inspection: Inspection): Promise<void> {
  const { rows, hashing } = inspection.store;
  for await (const { path, data } of inspection.rowsOf(ORIGINAL_TEXTS, 8)) {
    if ((await rows.transaction.get(ORIGINALS, [path]))?.sha256 === hashing.of(data)) continue;
    await inspection.report('contents', path, "has a copy of the project's text that doesn't match its hash", [
      'remove the copy',
      () => rows.delete(ORIGINAL_TEXTS, path),
    ]);
  }
}
