import { isFile, isSymlink } from '../../fs/mode.js';
import { historyKey, keyPartsOf } from '../../fs/store/snapshots/history.js';
import { BLOB_LINKS, CHUNKS, type Chunk, HISTORY, INODES, ORPHANS, SYMLINKS, XATTRS } from '../../fs/store/tables.js';
import type { Table } from '../../fs/store/transactions/driver.js';
import { MAX_FILE_SIZE } from '../../fs/store/tree/content.js';
import type { Ino } from '../../fs/vfs.js';
import type { Inspection } from './inspection.js';
import type { LastWriteAt } from './logged-writes.js';
import type { Node, TreeCheck } from './tree.js';

/** What belongs to an inode, and which inodes may have it. */
const BELONGINGS: readonly [table: Table, noun: string, fits: (node: Node) => boolean][] = [
  [SYMLINKS, 'a link target', isSymlink],
  [XATTRS, 'an extended attribute', () => true],
  [BLOB_LINKS, 'a blob', isFile],
  [ORPHANS, 'the place of a deleted file', ({ nlink }) => nlink === 0],
];

/** Checks what is stored for each inode, and resolves to how much of each file is. */
export async function checkContents(
  inspection: Inspection,
  tree: TreeCheck,
  lastWriteAt?: LastWriteAt,
): Promise<Map<Ino, number>> {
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
  for (const { ino, mode } of tree.nodes.values()) {
    if (isSymlink({ mode }) && !(await rows.get(SYMLINKS, ino)))
      await inspection.report('contents', tree.pathOf(ino), 'is a link that has lost its target');
  }
  const stored = new Map<Ino, number>();
  let ownerless: Ino | undefined;
  for await (const chunk of inspection.rowsOf(CHUNKS)) {
    const { ino } = chunk;
    if (!isFile(tree.nodes.get(ino)) && ino !== ownerless) {
      ownerless = ino;
      await checkOwnerless(inspection, tree, ino);
    }
    const node = tree.nodes.get(ino);
    if (node && isFile(node))
      stored.set(ino, (stored.get(ino) ?? 0) + (await checkChunk(inspection, tree, node, chunk, lastWriteAt)));
  }
  return stored;
}

async function checkOwnerless(inspection: Inspection, tree: TreeCheck, ino: Ino): Promise<void> {
  const what = 'has contents that belong to no file';
  if (tree.nodes.has(ino)) return inspection.reportHarmless('contents', tree.pathOf(ino), what);
  // A deleted file's chunks stay for the snapshots that have it.
  const pasts = await inspection.store.rows.scan(HISTORY, { equal: [historyKey(INODES, ino)] });
  if (pasts.some(({ fields }) => fields !== null)) return;
  await inspection.reportHarmless('contents', tree.pathOf(ino), what, ['make a file of them', () => tree.adopt(ino)]);
}

/** A wrong size looks just like a wrong chunk, so no byte is dropped unless the log bears the size out. */
async function checkChunk(
  inspection: Inspection,
  tree: TreeCheck,
  file: Node,
  { ino, index, data }: Chunk,
  lastWriteAt: LastWriteAt | undefined,
): Promise<number> {
  const { chunkSize } = inspection;
  const { rows, tree: stored } = inspection.store;
  const right = index < 0 ? 0 : Math.max(0, Math.min(chunkSize, file.size - index * chunkSize));
  // AgentFS leaves short ones before a hole.
  if (data.length <= right && right > 0) return data.length;
  const [path, size] = [tree.pathOf(ino), index * chunkSize + data.length];
  const what = `has ${data.length} bytes in chunk ${index}, not ${right}`;
  if (data.length > chunkSize || index < 0 || size > MAX_FILE_SIZE) {
    await inspection.report('contents', path, what);
    return right;
  }
  if (data.length === 0 || lastWriteAt?.(path)?.size === file.size) {
    await inspection.report('contents', path, what, [
      'cut it to size',
      () =>
        right === 0 ? rows.delete(CHUNKS, ino, index) : rows.put(CHUNKS, { ino, index, data: data.slice(0, right) }),
    ]);
    return right;
  }
  await inspection.report('contents', path, what, [
    'lengthen the file',
    async () => rows.put(INODES, { ...(await stored.inodes.get(ino)), size }),
  ]);
  Object.assign(file, { size, isGuessed: true });
  return data.length;
}
