import { SluiceError } from '../../base/errors.js';
import { ancestorsOf, baseName, childPath, parentPath } from '../../base/paths.js';
import { isDirectory, isFile } from '../../fs/mode.js';
import { freezeEntry } from '../../fs/overlay/frozen-project.js';
import type { Layers } from '../../fs/overlay/layers.js';
import type { PinnedProject } from '../../fs/overlay/pin/pinned-project.js';
import type { Store } from '../../fs/store/store.js';
import { ORIGINALS } from '../../fs/store/tables.js';
import { evict, evictChildren } from '../../fs/store/transactions/evict.js';
import { type Attr, type Entry, ROOT } from '../../fs/vfs.js';
import type { DiffEntry } from '../diff/comparison.js';
import { hashStored, isRefreshedIndex, isSameState } from '../diff/stored.js';

async function locate(store: Store, path: string): Promise<(Entry & { attr: Attr }) | undefined> {
  const parent = await store.tree.entries.at(parentPath(path));
  const name = baseName(path);
  const attr = parent && (await store.tree.entries.child(parent.ino, name));
  return parent && attr && { parent: parent.ino, name, attr };
}

async function detach({ store, moves }: Layers, path: string, found: Entry & { attr: Attr }): Promise<void> {
  await evict(store, found, found.attr);
  await moves.forget(path);
}

export interface Delivered {
  /** Sorted by path. */
  readonly done: readonly DiffEntry[];
  /** The other changes among them gave way to the project. */
  readonly written: ReadonlySet<string>;
  /** The workspace's side of each file that was merged, or applied in part. */
  readonly appliedTexts: ReadonlyMap<string, Buffer>;
  readonly partial: ReadonlySet<string>;
  /** The git directories that stayed the person's. */
  readonly diverged: readonly string[];
  /** The files that now hold the person's edits too. */
  readonly merged: readonly string[];
  /** The project as the apply left it, for a pinned workspace whose repository was applied. */
  readonly pin?: PinnedProject | undefined;
}

/** Brings a frozen directory up to date with the host's. */
async function refreeze(layers: Layers, path: string): Promise<void> {
  const { store, host, project } = layers;
  const names = new Set([...host.list(path), ...project.list(path)]);
  if (host.stat(path)?.stamp !== project.stat(path)?.stamp) await freezeEntry(store, host, path);
  for (const name of names) await refreeze(layers, childPath(path, name));
}

/**
 * After an apply, lets the project show through again at these paths. What a live run has changed since the plan,
 * or may still write, stays in the workspace, and is compared from now on with what was applied.
 */
export async function dropApplied(layers: Layers, delivered: Delivered): Promise<void> {
  const { done, written, appliedTexts, partial, diverged, merged, pin } = delivered;
  const { store, tree, originals, moves, pins } = layers;
  const { holds } = tree.inodes;
  if (pin && (await pins?.has(pin))) await pins?.switchTo(pin);
  else await pins?.refresh([...new Set([...written, ...done.flatMap(({ path, isChange }) => (isChange ? path : []))])]);
  const { project } = layers;
  if (project.kind === 'frozen') {
    for (const repository of diverged) await refreeze(layers, repository);
    for (const { path, isChange } of done) if (isChange) await freezeEntry(store, layers.host, path);
    await store.rows.flush();
  }
  // A mount holds the root. Its programs may stand in any directory, whose number must then not change.
  const isMounted = await holds.isOpen(ROOT);
  // Found first, since dropping one name of a file changes its state under the others.
  const unchanged = new Set<Attr>();
  for (const { stored } of done) {
    const current = stored && (await tree.inodes.find(stored.ino));
    if (stored && current && isSameState(current, stored)) unchanged.add(stored);
  }
  const handedOver = new Map<string, string>();
  for (const { path, stored, isChange } of done.toReversed()) {
    const found = await locate(store, path);
    if (!found) {
      if (stored && !written.has(path)) continue;
      await originals.forget(path);
      if (stored) await layers.deleteTree(path);
      continue;
    }
    const { attr } = found;
    if (written.has(path)) await moves.forget(path);
    const isFinished = isDirectory(attr)
      ? attr.mode === stored?.mode &&
        !isMounted &&
        (await tree.entries.isEmpty(attr.ino)) &&
        (await originals.deletedBelow(path, 1)).length === 0
      : stored?.ino === attr.ino &&
        unchanged.has(stored) &&
        !partial.has(path) &&
        !(await holds.isOpenForWriting(attr.ino));
    // What gave way keeps its original, or the next apply would take it for an edit of the person's version.
    if (!isFinished && !(isChange && (written.has(path) || isDirectory(attr)))) continue;
    await originals.forget(path);
    const current = isFinished ? undefined : project.stat(path);
    const text = appliedTexts.get(path);
    const stamp = isFinished && isMounted && isFile(attr) && !path.includes('/.git/') && project.stat(path)?.stamp;
    if (stamp) handedOver.set(path, written.has(path) || !isChange ? stamp : '');
    if (isFinished) await detach(layers, path, found);
    else if (text && stored)
      await originals.record(path, { mode: stored.mode, size: text.length, stamp: '' }, store.hashing.of(text), text);
    else await originals.rebase(path, current);
  }
  if (isMounted) await originals.noteAppliedUnderRun(handedOver);
  await (isMounted ? originals.noteMergedUnderRun(merged) : originals.revealAdditions());
  await pins?.sweep();
  store.transactor.feed.noteEverything();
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
  if (!(await tree.inodes.holds.isOpen(ROOT))) {
    await originals.revealAdditions();
    await originals.noteMergedUnderRun();
    await originals.noteAppliedUnderRun();
  }
  for await (const { path, mode, size, stamp, sha256 } of store.rows.walk(ORIGINALS)) {
    const found = sha256 !== null && project.stat(path)?.stamp !== stamp && (await locate(store, path));
    if (!found || found.attr.nlink > 1 || (await tree.inodes.holds.isOpen(found.attr.ino))) continue;
    const { attr } = found;
    const isSame = attr.mode === mode && attr.size === size && (await hashStored(store, attr)) === sha256;
    if (!isSame && !(await isRefreshedIndex(store, path, attr))) continue;
    await detach(layers, path, found);
    await originals.forget(path);
  }
}

/** Drops every change at and below `area`. */
export async function discardArea(store: Store, layers: Layers | undefined, area: string): Promise<void> {
  const found = await locate(store, area);
  if (found) await evict(store, found, found.attr);
  if (area === '/') await evictChildren(store, ROOT);
  store.transactor.feed.noteEverything();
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
