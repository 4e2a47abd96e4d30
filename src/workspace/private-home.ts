import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { SluiceError } from '../base/errors.js';
import { IS_LINUX } from '../platform/platform.js';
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

/** Gives a fork the tools that were installed in its source's home. */
export async function copyHome(source: string, fork: string): Promise<void> {
  const [from, to] = [homesOf(source), homesOf(fork)];
  await removeTree(to);
  if (!existsSync(from)) return;
  mkdirSync(to, { recursive: true, mode: 0o700 });
  // Unlike cp, tar follows no link that a live command swaps in. Overlays keep their marks in extended attributes.
  const script = `tar -C "$0" -cf - --xattrs --anchored --no-wildcards-match-slash --exclude './*/work' . |
    tar -C "$1" -xpf - --xattrs --xattrs-include 'user.*'`;
  await promisify(execFile)('/bin/sh', [
    '-c',
    IS_LINUX ? script : 'tar -C "$0" -cf - . | tar -C "$1" -xpf -',
    from,
    to,
  ]).catch(async (error) => {
    await removeTree(to);
    const cause = `The workspace's home could not be copied (${String(error.stderr).trim().split('\n')[0]}).`;
    throw new SluiceError('EIO', cause, `Check that ${dirname(to)} has room.`);
  });
  writeFileSync(join(to, HOME_OWNER), fork);
}
