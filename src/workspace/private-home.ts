import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { removeTree } from '../platform/runtime-directory.js';
import { IN_MEMORY } from '../storage/sqlite/file.js';
import { HOME_OWNER, homesOf } from './catalog/private-homes.js';
import type { LocalWorkspace } from './local.js';

const ID_KEY = 'home_id';

/** The directory for the home of a workspace's commands. An encrypted one has none, since its files would be in the clear. */
export async function privateHomeOf(local: LocalWorkspace): Promise<string | undefined> {
  const { path, store } = local;
  if (path === IN_MEMORY || local.file.isEncrypted) return undefined;
  const stored = await local.write(async () => {
    if ((await store.setting(ID_KEY)) === undefined) await store.saveSetting(ID_KEY, crypto.randomUUID());
    return store.setting(ID_KEY);
  });
  // The workspace's file may be a stranger's.
  const id = `home-${String(stored).replace(/\W/g, '').slice(0, 16)}`;
  const homes = homesOf(path);
  mkdirSync(join(homes, id), { recursive: true, mode: 0o700 });
  writeFileSync(join(homes, HOME_OWNER), path);
  // These were of earlier workspaces at the same path.
  for (const name of readdirSync(homes)) if (name !== id && name !== HOME_OWNER) await removeTree(join(homes, name));
  return join(homes, id);
}
