import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { invalidArgument, SluiceError } from '../base/errors.js';
import { isWithin } from '../base/paths.js';
import { ownMounts } from '../fs/overlay/project.js';
import { sluiceMounts } from '../platform/mounts.js';
import { IS_LINUX } from '../platform/platform.js';
import { runtimeDirectory } from '../platform/runtime-directory.js';
import type { LocalWorkspace } from '../workspace/local.js';
import { admit } from './admission.js';
import { type Mount, mountVolume } from './fuse/mount.js';
import { mountOverNfs } from './nfs/mount.js';
import type { MountOptions, ServingOptions } from './options.js';
import { showStoredAsOwn } from './ownership.js';
import { registerMount } from './registry.js';

/** Serves a workspace at a real path that the caller looks after. */
export async function serve(
  local: LocalWorkspace,
  directory: string,
  options: MountOptions & Pick<ServingOptions, 'run' | 'call' | 'joinedRuns'>,
): Promise<Mount> {
  local.checkProject();
  const { layers, base, path } = local;
  const covered = [base, path].find((needed) => needed !== undefined && isWithin(needed, directory));
  if (covered !== undefined) {
    throw new SluiceError(
      'EINVAL',
      `A mount on ${directory} would cover ${covered}, which it needs.`,
      'Mount on another, empty directory.',
    );
  }
  // The server would wait for ever on its own mount.
  layers?.project.hide(runtimeDirectory());
  ownMounts.add(directory);
  const isShared = options.allowOther || options.allowRoot;
  const served = { ...options, show: isShared ? undefined : showStoredAsOwn(layers !== undefined) };
  const backend = (options.backend ?? (IS_LINUX ? 'fuse' : 'nfs')) === 'nfs' ? mountOverNfs : mountOverFuse;
  const start = async (): Promise<Mount> => {
    const mount = await backend(local, directory, served);
    // Two servers that looked into each other's mounts would both wait. The later one never does.
    for (const { dir } of sluiceMounts()) if (dir !== directory) layers?.project.hide(dir);
    return mount;
  };
  return withCleanUp(start(), async () => void ownMounts.delete(directory));
}

async function mountOverFuse(
  local: LocalWorkspace,
  directory: string,
  options: MountOptions & { run?: string },
): Promise<Mount> {
  const { agent, volume, end } = await admit(local, options);
  // The others serve a tool's cache, which nobody watches.
  const watchedAt = (options.run ?? options.kind) === undefined ? undefined : directory;
  const isIgnored = (path: string): boolean | undefined =>
    local.layers?.project.kind === 'pinned' ? local.layers.project.follows(path) : undefined;
  return withCleanUp(mountVolume(volume, directory, { ...options, agent, watchedAt, isIgnored }), end);
}

/** Mounts where `sluice ps` lists it, and where the next command clears it away after a crash. */
export async function mountListed(
  local: LocalWorkspace,
  directory: string | undefined,
  options: MountOptions,
): Promise<Mount> {
  if (![undefined, 'fuse', 'nfs'].includes(options.backend)) throw invalidArgument("The backend is 'fuse' or 'nfs'.");
  if (directory !== undefined) checkMountPoint(resolve(directory));
  await local.prepareForAgents();
  const listing = { workspace: local.path, kind: options.kind ?? 'mount', ...(directory && { mountpoint: directory }) };
  return whileListed(listing, (mountpoint) => serve(local, mountpoint, { ...options, kind: listing.kind }));
}

/** Keeps a mount in the list of live ones, from before it is made until it has ended. */
export async function whileListed(
  listing: Parameters<typeof registerMount>[0],
  mount: (mountpoint: string) => Promise<Mount>,
): Promise<Mount> {
  const entry = registerMount(listing);
  return withCleanUp(mount(entry.mountpoint), entry.close);
}

export function checkMountPoint(directory: string): void {
  if (sluiceMounts().some(({ dir }) => isWithin(directory, dir))) {
    throw new SluiceError(
      'EBUSY',
      `A workspace is already mounted at ${directory}.`,
      'Choose another directory, or unmount it.',
    );
  }
  if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory()) {
    throw new SluiceError('ENOENT', `There is no directory ${directory} to mount on.`, 'Make it first, with mkdir.');
  }
}

/** Runs `cleanUp` once the mount has ended, or has failed to start. */
async function withCleanUp(starting: Promise<Mount>, cleanUp: () => Promise<void>): Promise<Mount> {
  const mount = await starting.catch(async (error) => {
    await cleanUp();
    throw error;
  });
  const closed = mount.closed.finally(cleanUp);
  closed.catch(() => {});
  return { directory: mount.directory, closed, unmount: () => mount.unmount().finally(() => closed) };
}
