import { childPath } from '../../base/paths.js';
import { isDirectory, isFile } from '../../fs/mode.js';
import { freezeEntry } from '../../fs/overlay/frozen-project.js';
import type { Layers } from '../../fs/overlay/layers.js';
import type { PinnedProject } from '../../fs/overlay/pin/pinned-project.js';
import type { Attr } from '../../fs/vfs.js';
import { detach, locate } from '../../workspace/follow.js';
import { isSameState } from '../../workspace/stored-files.js';
import type { DiffEntry } from '../diff/comparison.js';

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
  // A mount's programs may stand in any directory, whose number must then not change.
  const isMounted = await store.leases.isHeld('serve');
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
  store.invalidateCaches();
}
