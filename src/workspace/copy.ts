// Copies a channel's files and keys into a new one. Only inside a transaction on each.
import { baseName, parentPath } from '../base/paths.js';
import { isDirectory, isFile, isSymlink } from '../fs/mode.js';
import { META_FILE } from '../fs/policy/policy.js';
import type { Store } from '../fs/store/store.js';
import { type BlobLink, CHUNKS, EXTRACTED, KEY_VALUES, type KeyValue } from '../fs/store/tables.js';
import { type Attr, type Entry, type Ino, ROOT } from '../fs/vfs.js';
import { stateOf, storedBelow } from './stored-files.js';

const PAGE_BYTES = 4 * 2 ** 20;
/** A value can have megabytes. */
const PAGE_KEYS = 8;
const WRITING = { read: false, write: true };

/** `faultOf` says why a file's copy is unfinished. Blobs are not copied: it resolves to those that both now need. */
export async function copyChannel(
  from: Store,
  to: Store,
  faultOf: (store: Store, attr: Attr) => Promise<string | undefined>,
): Promise<BlobLink[]> {
  const nodes = await storedBelow(from, '/', (path) => path !== META_FILE);
  const copies = new Map<Ino, Ino>();
  const blobs: BlobLink[] = [];
  for (const [path, attr] of nodes) {
    const directory = nodes.get(parentPath(path));
    const entry = { parent: directory ? (copies.get(directory.ino) as Ino) : ROOT, name: baseName(path) };
    const twin = copies.get(attr.ino);
    if (twin !== undefined) {
      await to.tree.link(attr, twin, entry.parent, entry.name);
      continue;
    }
    const ino = await copyNode(from, to, attr, entry);
    copies.set(attr.ino, ino);
    if (isFile(attr)) {
      const [blob, fault] = [await copyContent(from, to, attr, ino), await faultOf(from, attr)];
      if (blob) blobs.push(blob);
      if (fault) await to.outputMarks.set(ino, { fault });
    }
    if (!isDirectory(attr)) await copyAttributes(to, attr, ino);
    await from.rows.relieve();
    await to.rows.relieve();
  }
  // Only now, since each new entry changes its directory's time.
  for (const attr of nodes.values()) if (isDirectory(attr)) await copyAttributes(to, attr, copies.get(attr.ino) as Ino);
  for await (const { path, state } of from.rows.walk(EXTRACTED)) {
    const attr = nodes.get(path);
    if (!attr || state !== stateOf(attr)) continue;
    await to.rows.put(EXTRACTED, { path, state: stateOf(await to.tree.inodes.get(copies.get(attr.ino) as Ino)) });
  }
  for await (const { key, value } of from.rows.walk<KeyValue>(KEY_VALUES, {}, PAGE_KEYS)) {
    await to.keyValues.set(key, value);
    await to.rows.relieve();
  }
  return blobs;
}

async function copyNode(from: Store, { tree }: Store, attr: Attr, { parent, name }: Entry): Promise<Ino> {
  const { inodes } = from.tree;
  const node = { mode: attr.mode, rdev: attr.rdev, ...(isSymlink(attr) && { target: await inodes.target(attr.ino) }) };
  const laidOut = isDirectory(attr) && (await tree.entries.child(parent, name));
  const { ino } = laidOut || (await tree.mknod(attr, parent, name, node));
  for (const key of await inodes.xattrs.list(attr.ino))
    await tree.setxattr(attr, ino, key, (await inodes.xattrs.get(attr.ino, key)) as Uint8Array, 'create');
  return ino;
}

function copyAttributes({ tree }: Store, attr: Attr, ino: Ino): Promise<Attr> {
  const atime = { sec: attr.atime, nsec: attr.atimeNsec };
  const mtime = { sec: attr.mtime, nsec: attr.mtimeNsec };
  return tree.setattr(attr, ino, { mode: attr.mode, atime, mtime, ...(isFile(attr) && { size: attr.size }) });
}

/** Holes stay holes, and one at the end comes with the attributes. */
async function copyContent(from: Store, to: Store, attr: Attr, ino: Ino): Promise<BlobLink | undefined> {
  if (attr.size === 0) return undefined;
  const blob = await from.blobs.of(attr.ino);
  if (blob) {
    await to.tree.setattr(attr, ino, { size: attr.size });
    to.blobs.attach({ ...blob, ino });
  }
  const { chunkSize } = from.tree.inodes.content;
  const limit = Math.ceil(PAGE_BYTES / chunkSize);
  for (let above = -1; ; ) {
    const chunks = await from.rows.scan(CHUNKS, { equal: [attr.ino], above, limit });
    for (const { index, data } of chunks) {
      const offset = index * chunkSize;
      await to.tree.write({ ino, access: WRITING }, offset, data.subarray(0, Math.max(0, attr.size - offset)));
      above = index;
    }
    if (chunks.length < limit) return blob;
  }
}
