import { isDirectory } from '../../mode.js';
import type { Attr, Entry } from '../../vfs.js';
import type { Store } from '../store.js';

/** Takes an entry and all below it out of the stored tree, leaving no whiteout and no event. */
export async function evict(store: Store, { parent, name }: Entry, attr: Attr): Promise<void> {
  if (isDirectory(attr)) await evictChildren(store, attr.ino);
  await store.tree.detach(parent, name, await store.tree.inodes.get(attr.ino));
  if (isDirectory(attr)) await store.tree.touch(parent, -1);
  await store.rows.relieve();
}

export async function evictChildren(store: Store, directory: number): Promise<void> {
  for (const dentry of await store.tree.entries.list(directory))
    await evict(store, dentry, await store.tree.inodes.get(dentry.ino));
}
