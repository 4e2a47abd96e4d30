// Ways to let the project show through again where the workspace had its own entry. Only inside a transaction.
import { SluiceError } from '../base/errors.js';
import { ancestorsOf, baseName, parentPath } from '../base/paths.js';
import { isDirectory } from '../fs/mode.js';
import type { Layers } from '../fs/overlay/layers.js';
import type { Store } from '../fs/store/store.js';
import { ORIGINALS } from '../fs/store/tables.js';
import { evict, evictChildren } from '../fs/store/transactions/evict.js';
import { type Attr, type Entry, ROOT } from '../fs/vfs.js';
import { StagedFiles } from './staged-files.js';
import { hashStored, isRefreshedIndex } from './stored-files.js';

export async function locate(store: Store, path: string): Promise<(Entry & { attr: Attr }) | undefined> {
  const parent = await store.tree.entries.at(parentPath(path));
  const name = baseName(path);
  const attr = parent && (await store.tree.entries.child(parent.ino, name));
  return parent && attr && { parent: parent.ino, name, attr };
}

export async function detach({ store, moves }: Layers, path: string, found: Entry & { attr: Attr }): Promise<void> {
  await evict(store, found, found.attr);
  await moves.forget(path);
}

/** Drops the workspace's side at one path. A directory stays if it holds anything, or if a program may stand in it. */
export async function followBelow(layers: Layers, path: string, isMounted: boolean): Promise<void> {
  const { store, tree, originals, project } = layers;
  const found = await locate(store, path);
  const current = project.stat(path);
  if (found && isDirectory(found.attr)) {
    const holdsChanges =
      !(await tree.entries.isEmpty(found.attr.ino)) || (await originals.deletedBelow(path, 1)).length > 0;
    if (holdsChanges || (isMounted && isDirectory(current))) {
      if (current && isDirectory(current)) await tree.setattr(found.attr, found.attr.ino, { mode: current.mode });
      return originals.rebase(path, current);
    }
  }
  if (found) await detach(layers, path, found);
  await originals.rebase(path, undefined);
}

/** Before a run: the person's edits show again in files that the workspace only touched, or rewrote as they were. */
export async function followProject(layers: Layers): Promise<void> {
  const { store, tree, originals, project } = layers;
  if (!(await store.leases.isHeld('serve'))) {
    await layers.preparations.undoInterrupted();
    await originals.revealAdditions();
    await originals.noteMergedUnderRun();
    await originals.noteAppliedUnderRun();
  }
  const staged = new StagedFiles(layers);
  for await (const { path, mode, size, stamp, sha256 } of store.rows.walk(ORIGINALS)) {
    const found = sha256 !== null && project.stat(path)?.stamp !== stamp && (await locate(store, path));
    if (!found || found.attr.nlink > 1 || (await tree.inodes.holds.isOpen(found.attr.ino))) continue;
    const { attr } = found;
    const isSame = attr.mode === mode && attr.size === size && (await hashStored(store, attr)) === sha256;
    if (!isSame && !(await isRefreshedIndex(store, path, attr))) continue;
    // An apply needs the original to find a commit that put this old copy over the person's newer one.
    if (await staged.has(path)) continue;
    await detach(layers, path, found);
    await originals.forget(path);
  }
}

/** Drops every change at and below `area`. */
export async function discardArea(store: Store, layers: Layers | undefined, area: string): Promise<void> {
  const found = await locate(store, area);
  if (found) await evict(store, found, found.attr);
  if (area === '/') await evictChildren(store, ROOT);
  store.invalidateCaches();
  if (!layers) return;
  const wasInProject = (await layers.originals.get(area)) !== undefined;
  await layers.originals.forget(area);
  await layers.originals.forgetBelow(area);
  await layers.moves.forget(area);
  await layers.moves.forgetBelow(area);
  for (const above of wasInProject ? ancestorsOf(area) : []) {
    const covering = await store.tree.entries.at(above);
    if (!covering) await layers.originals.forget(above);
    else if (!isDirectory(covering)) {
      throw new SluiceError(
        'ENOTDIR',
        `${area} can't come back while ${above} is not a directory here.`,
        `Discard ${above} instead.`,
      );
    }
  }
}
