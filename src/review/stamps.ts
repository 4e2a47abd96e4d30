// Signs that a file has changed, which cost no read of its contents.

import { isDirectory } from '../fs/mode.js';
import { below } from '../fs/overlay/originals.js';
import { ORIGINALS } from '../fs/store/tables.js';
import type { Attr } from '../fs/vfs.js';
import type { WorkspaceCore } from '../workspace/core.js';
import { stateOf, storedBelow } from '../workspace/stored-files.js';

// A directory's times move with what is in it.
const stampOf = (attr: Attr): string => (isDirectory(attr) ? String(attr.mode) : stateOf(attr));

/** By path, for what the workspace stores at `paths`, or anywhere. */
export function fileStamps(core: WorkspaceCore, paths?: readonly string[]): Promise<Map<string, string>> {
  return core.read(async () => {
    const stamps = new Map<string, string>();
    if (!paths) for (const [path, attr] of await storedBelow(core.store, '/')) stamps.set(path, stampOf(attr));
    for (const path of paths ?? []) {
      const attr = await core.store.tree.entries.at(path);
      if (attr) stamps.set(path, stampOf(attr));
    }
    return stamps;
  });
}

/** Whether the project's file may differ from the workspace's original of it, at any path that `counts`. */
export function hasProjectMovedOn(core: WorkspaceCore, counts: (path: string) => boolean): Promise<boolean> {
  return core.read(async () => {
    for await (const { path, stamp } of core.store.rows.walk(ORIGINALS, below('/')))
      if (counts(path) && core.layers?.host.stat(path)?.stamp !== stamp) return true;
    return false;
  });
}
