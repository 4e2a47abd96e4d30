import { baseName, parentPath } from '../../base/paths.js';
import { isDirectory, isFile } from '../../fs/mode.js';
import { freezeEntry } from '../../fs/overlay/frozen-project.js';
import type { Layers } from '../../fs/overlay/layers.js';
import { PastDriver } from '../../fs/store/snapshots/past-driver.js';
import {
  CHUNKS,
  DENTRIES,
  INODES,
  MOVES,
  ORIGINAL_TEXTS,
  ORIGINALS,
  PIN,
  PIN_KEY,
  SYMLINKS,
  XATTRS,
} from '../../fs/store/tables.js';
import { type Attr, type Ino, ROOT } from '../../fs/vfs.js';
import { isSameState } from '../../workspace/stored-files.js';
import type { AppliedPath } from './record.js';
import type { Undoing } from './undo.js';

/**
 * Puts the changes of an undone apply back in the workspace, from its snapshot. Where the workspace has changed a
 * path since, the newer version stays. Only inside a transaction, once the project is as it was.
 */
export class Reinstatement {
  private readonly past: PastDriver;
  private readonly pastDirectories = new Map<string, Ino>([['/', ROOT]]);
  /** The copy of each inode that has several names. */
  private readonly copies = new Map<Ino, Ino>();

  constructor(
    private readonly layers: Layers,
    private readonly undoing: Undoing,
  ) {
    this.past = new PastDriver(layers.store, undoing.snapshot);
  }

  async run(): Promise<void> {
    const { store, host, project, originals, moves } = this.layers;
    const { paths, diffEntries } = this.undoing;
    const unchanged = new Map(
      diffEntries.filter(({ isChange }) => !isChange).map(({ path, stored }) => [path, stored]),
    );
    // The snapshot is read past the cache.
    await store.rows.flush();
    await this.restorePin();
    if (project.kind === 'frozen')
      for (const { path, written } of paths) if (written) await freezeEntry(store, host, path);
    await store.rows.flush();
    for (const applied of paths.filter(({ wasInWorkspace }) => wasInWorkspace)) {
      const { path } = applied;
      const then = await this.storedThen(path);
      const isDeletedSince = (await originals.isDeleted(path)) && (await originals.get(path)) !== undefined;
      const shows = !isDeletedSince && (await this.bringBack(path, then, unchanged.get(path)));
      await originals.forget(path);
      if ((await this.restoreOriginal(applied)) && !shows) await originals.markDeleted(path);
      const move = shows && then && (await this.past.get(MOVES, [path]));
      if (move) await moves.put(path, move.source);
      await store.rows.relieve();
    }
    store.invalidateCaches();
  }

  /** The changes come back on the project that they were made on, unless git has worked on a newer one since. */
  private async restorePin(): Promise<void> {
    const { pins } = this.layers;
    const { paths, diffEntries } = this.undoing;
    const manifest = pins?.current && (await this.past.get(PIN, [PIN_KEY]))?.manifest;
    if (!manifest || diffEntries.some(({ path, isChange }) => isChange && path.includes('/.git/')))
      await pins?.refresh(paths.flatMap(({ path, written }) => (written ? path : [])));
    else await pins.switchTo(pins.load(manifest));
  }

  /** Resolves to whether the workspace stores something at the path afterwards. */
  private async bringBack(path: string, then: Attr | undefined, unchanged: Attr | undefined): Promise<boolean> {
    const { tree } = this.layers;
    const [parent, name] = [await tree.entries.at(parentPath(path)), baseName(path)];
    if (!parent || !isDirectory(parent)) return false;
    const now = await tree.entries.child(parent.ino, name);
    if (now) {
      const isOnlyTouched = unchanged && isSameState(unchanged, now) && !isDirectory(now);
      if (!isOnlyTouched || (await tree.inodes.holds.isOpenForWriting(now.ino))) return true;
      await tree.detach(parent.ino, name, now);
    }
    if (!then) return false;
    await tree.entries.add(parent.ino, name, await this.copy(then));
    return true;
  }

  private async copy(then: Attr): Promise<Attr> {
    const { inodes } = this.layers.tree;
    const twin = this.copies.get(then.ino);
    if (twin !== undefined) {
      const old = await inodes.get(twin);
      return inodes.update(old, { ...old, nlink: old.nlink + 1 });
    }
    const attr = { ...then, ino: await inodes.allocate(), nlink: 1 };
    if (then.nlink > 1 && !isDirectory(then)) this.copies.set(then.ino, attr.ino);
    inodes.add(attr, (await this.past.get(SYMLINKS, [then.ino]))?.target);
    const { store } = this.layers;
    const { rows } = store;
    for (const xattr of await this.past.scan(XATTRS, { equal: [then.ino] }))
      await inodes.xattrs.set(attr.ino, xattr.name, xattr.value, 'create');
    for (let index = 0; isFile(then) && index * inodes.content.chunkSize < then.size; index++) {
      const chunk = await this.past.get(CHUNKS, [then.ino, index]);
      if (!chunk) continue;
      store.reserve(chunk.data.length);
      rows.insert(CHUNKS, { ...chunk, ino: attr.ino }, chunk.data.length);
      await rows.relieve();
    }
    return attr;
  }

  /** Resolves to whether the path had one. */
  private async restoreOriginal({ path, written }: AppliedPath): Promise<boolean> {
    const original = await this.past.get(ORIGINALS, [path]);
    if (!original) return false;
    // The file that came back is a new inode, which would pass for an edit by the person.
    const restored = written?.before?.stamp === original.stamp ? this.layers.host.stat(path) : undefined;
    const text = await this.past.get(ORIGINAL_TEXTS, [path]);
    const stamp = restored?.stamp ?? original.stamp;
    await this.layers.originals.record(path, { ...original, stamp }, original.sha256, text?.data);
    return true;
  }

  /** Its directory must have been asked for before. */
  private async storedThen(path: string): Promise<Attr | undefined> {
    const parent = this.pastDirectories.get(parentPath(path));
    const dentry = parent === undefined ? undefined : await this.past.get(DENTRIES, [parent, baseName(path)]);
    const attr = dentry && (await this.past.get(INODES, [dentry.ino]));
    if (attr && isDirectory(attr)) this.pastDirectories.set(path, attr.ino);
    return attr;
  }
}
