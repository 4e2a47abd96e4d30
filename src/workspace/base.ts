import { realpathSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { remedy, SluiceError } from '../base/errors.js';
import { childPath, OUTSIDE } from '../base/paths.js';
import { isDirectory } from '../fs/mode.js';
import { freezeTree } from '../fs/overlay/frozen-project.js';
import type { Layers } from '../fs/overlay/layers.js';
import type { Project } from '../fs/overlay/project.js';
import type { Store } from '../fs/store/store.js';
import { HAS_ORIGINALS_KEY, OVERLAY_CONFIG } from '../fs/store/tables.js';
import { ROOT } from '../fs/vfs.js';
import { refuseOnWindows } from '../platform/platform.js';

const FROZEN_KEY = 'is_frozen';
const BASE_KEY = 'base_path';

export function realDirectory(path: string): string {
  refuseOnWindows('A workspace with a project');
  // Only the native call gives each name as the disk spells it.
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return realpathSync.native(path);
  throw new SluiceError(
    'missing-base',
    `${resolve(path)} is not a directory.`,
    "Give the project's directory as the base.",
  );
}

export function checkBase(base: string, reference: string): void {
  if (statSync(base, { throwIfNoEntry: false })?.isDirectory() && realpathSync(base) === base) return;
  throw new SluiceError(
    'missing-base',
    `The project of this workspace, ${base}, is gone or has moved. The workspace is intact.`,
    remedy('Rebase it onto the new place', 'rebase', { workspace: reference }),
  );
}

export async function readBase(store: Store): Promise<string | undefined> {
  return (await store.rows.get(OVERLAY_CONFIG, BASE_KEY))?.value;
}

/** The stored root stands for the project's own directory, so it takes its owner and permissions. */
export async function saveBase(store: Store, base: string): Promise<void> {
  await store.rows.put(OVERLAY_CONFIG, { key: BASE_KEY, value: base });
  const { mode, uid, gid } = statSync(base);
  await store.tree.setattr({ uid, gid }, ROOT, { mode, uid, gid });
}

export async function hasOriginals(store: Store): Promise<boolean> {
  return (await store.setting<boolean>(HAS_ORIGINALS_KEY)) ?? false;
}

/** Takes the project as it is today for the old side of every change that has none. */
export async function adoptOriginals(layers: Layers): Promise<void> {
  const { store, tree, originals, project } = layers;
  const adoptStored = async (directory: number, path: string): Promise<void> => {
    for (const { name, ino } of await tree.entries.list(directory)) {
      const [inside, attr] = [childPath(path, name), await tree.inodes.get(ino)];
      const stat = name === '..' || name === '.' ? undefined : project.stat(inside);
      if (!stat) continue;
      await originals.takeOver(inside, stat, 'replace');
      if (isDirectory(attr)) await adoptStored(ino, inside);
      else for (const hidden of project.list(inside)) await layers.deleteTree(childPath(inside, hidden));
      await originals.unmarkDeleted(inside);
    }
  };
  for (const path of await originals.deletedBelow('/')) await layers.deleteTree(path);
  await adoptStored(ROOT, '/');
  await store.saveSetting(HAS_ORIGINALS_KEY, true);
}

export async function isFrozen(store: Store): Promise<boolean> {
  return (await store.setting<boolean>(FROZEN_KEY)) ?? false;
}

/** Stores the project as it is now. Only inside a transaction. */
export async function freeze(store: Store, host: Project): Promise<void> {
  if (await isFrozen(store)) return;
  if (await store.leases.isInUse())
    throw new SluiceError(
      'EBUSY',
      `${store.id} is in use, so it can't be frozen now.`,
      remedy('End its runs and mounts first', 'list-live'),
    );
  await freezeTree(store, host);
  await freezeTree(store, host, OUTSIDE);
  await store.saveSetting(FROZEN_KEY, true);
}
