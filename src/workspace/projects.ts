// Finds and opens the project of a workspace that is being opened.

import { join } from 'node:path';
import { SluiceError } from '../base/errors.js';
import { FrozenProject } from '../fs/overlay/frozen-project.js';
import { outsideGitDirectory } from '../fs/overlay/git/checkouts.js';
import type { Projects } from '../fs/overlay/layers.js';
import { Pins } from '../fs/overlay/pin/pins.js';
import { Project } from '../fs/overlay/project.js';
import type { Store } from '../fs/store/store.js';
import { ORIGINALS } from '../fs/store/tables.js';
import { ROOT } from '../fs/vfs.js';
import { sluiceMounts } from '../platform/mounts.js';
import { IS_LINUX, refuseOnWindows } from '../platform/platform.js';
import type { SqliteFile } from '../storage/sqlite/file.js';
import { checkBase, freeze, isFrozen, readBase, saveBase } from './base.js';
import { LOCAL_DIRECTORY } from './catalog/home.js';

export { isUnpinnable } from '../fs/overlay/pin/survey.js';

export async function resolveBase(store: Store, path: string, wanted: string | undefined): Promise<string | undefined> {
  let base = await store.transactor.run('read', () => readBase(store));
  if (base === undefined && wanted !== undefined) {
    base = await store.transactor.run('write', async () => {
      if ((await readBase(store)) === undefined && (await store.tree.entries.isEmpty(ROOT)))
        await saveBase(store, wanted);
      return readBase(store);
    });
  }
  if (wanted === undefined || base === wanted) return base;
  if (base !== undefined) checkBase(base, path);
  const has = base === undefined ? 'has files of its own and no project' : `belongs to another project, ${base}`;
  throw new SluiceError('other-project', `${path} ${has}.`, `Use another workspace for ${wanted}.`);
}

export async function openProjects(
  store: Store,
  file: SqliteFile,
  base: string | undefined,
  hidden: readonly string[],
  { freeze: freezes, pin }: { freeze?: boolean | undefined; pin?: boolean | undefined },
): Promise<Projects | undefined> {
  if (base === undefined && (freezes || pin))
    throw new SluiceError(
      'usage',
      `Only a workspace with a project can be ${freezes ? 'frozen' : 'pinned'}.`,
      'Give it a base.',
    );
  if (base === undefined) return undefined;
  refuseOnWindows('A workspace with a project');
  const host = new Project(base, IS_LINUX ? outsideGitDirectory(base) : undefined);
  // Closing any other descriptor on a live SQLite file drops its locks, so the overlay must never open one.
  for (const path of [...hidden, join(base, LOCAL_DIRECTORY)]) host.hide(path);
  const pins = new Pins(store, file, host);
  if (freezes) {
    for (const { dir } of sluiceMounts()) host.hide(dir);
    await store.transactor.run('write', () => freeze(store, pins.current ?? host).then(() => pins.switchTo(undefined)));
  }
  if (await store.transactor.run('read', () => isFrozen(store)))
    return { host, unpinned: new FrozenProject(host, file) };
  if (pin && !pins.current) await pinIfNew(store, pins);
  return { host, unpinned: host, pins };
}

/** Changes that were made on the live project would not fit a pin of today's. */
async function pinIfNew(store: Store, pins: Pins): Promise<void> {
  const isNew = (): Promise<boolean> =>
    store.tree.entries
      .isEmpty(ROOT)
      .then(async (isEmpty) => isEmpty && (await store.rows.scan(ORIGINALS, { limit: 1 })).length === 0);
  const pin = (await store.transactor.run('read', isNew)) && (await pins.capture());
  if (pin) await store.transactor.run('write', async () => (await isNew()) && !pins.current && pins.switchTo(pin));
}
