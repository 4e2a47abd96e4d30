import { resolve } from 'node:path';
import { RunLease } from '../../client/run-lease.js';
import type { RemoteWorkspace } from '../../client/workspace.js';
import { describeShortListing } from '../../fs/gate/own-output.js';
import { DEFAULT_AGENT } from '../../fs/paths/actor.js';
import type { Space } from '../../fs/vfs.js';
import { type Mount, mountVolume } from '../fuse/mount.js';
import { checkMountPoint, whileListed } from '../mounting.js';
import type { MountOptions } from '../options.js';
import { remoteVolume } from './volume.js';

/** Without a command, it is a mount's. */
export const takeLease = (
  { routes }: RemoteWorkspace,
  { onNotice }: Pick<MountOptions, 'onNotice'>,
  command?: readonly string[],
): Promise<RunLease> =>
  RunLease.take(routes, { command, onShortListing: (directory) => onNotice?.(describeShortListing(directory)) });

/** `onLoss` hears of each file that could not be stored. */
export async function serveRemote(
  workspace: RemoteWorkspace,
  lease: RunLease,
  directory: string,
  options: MountOptions,
  onLoss?: () => void,
): Promise<Mount> {
  const { uid = process.getuid?.() ?? 0, gid = process.getgid?.() ?? 0, onNotice } = options;
  const space = async (): Promise<Space> => {
    const quota = (await workspace.info()).quotas.find(({ prefix }) => prefix === '/');
    const { bytes = 0, inodes = 0, usedBytes = 0, usedInodes = 0 } = quota ?? {};
    return { bytes, freeBytes: Math.max(0, bytes - usedBytes), inodes, freeInodes: Math.max(0, inodes - usedInodes) };
  };
  const volume = remoteVolume(lease, { uid, gid, space }, ({ message }) => {
    onLoss?.();
    onNotice?.(message);
  });
  return mountVolume(volume, directory, { ...options, agent: DEFAULT_AGENT });
}

/** Also registers the mount, so that it is listed as live, and is cleaned up after a crash. */
export async function mountRemote(
  workspace: RemoteWorkspace,
  directory: string,
  options: MountOptions,
): Promise<Mount> {
  checkMountPoint(resolve(directory));
  return whileListed({ workspace: workspace.url, kind: 'mount', mountpoint: directory }, async (mountpoint) => {
    const lease = await takeLease(workspace, options);
    // A lease that can't be given back lapses.
    const end = (): Promise<void> => lease.end(0).catch(() => {});
    const mount = await serveRemote(workspace, lease, mountpoint, options).catch(async (error: unknown) => {
      await end();
      throw error;
    });
    const closed = mount.closed.finally(end);
    closed.catch(() => {});
    return { ...mount, closed, unmount: () => mount.unmount().then(() => closed) };
  });
}
