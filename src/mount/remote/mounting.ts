import { resolve } from 'node:path';
import type { RemoteWorkspace } from '../../client/workspace.js';
import { DEFAULT_AGENT } from '../../fs/paths/actor.js';
import type { Space } from '../../fs/vfs.js';
import { type Mount, mountVolume } from '../fuse/mount.js';
import { checkMountPoint, whileListed } from '../mounting.js';
import type { MountOptions } from '../options.js';
import { remoteVolume } from './volume.js';

export async function serveRemote(
  workspace: RemoteWorkspace,
  directory: string,
  options: MountOptions,
): Promise<Mount> {
  const { uid = process.getuid?.() ?? 0, gid = process.getgid?.() ?? 0, onNotice } = options;
  const space = async (): Promise<Space> => {
    const quota = (await workspace.info()).quotas.find(({ prefix }) => prefix === '/');
    const { bytes = 0, inodes = 0, usedBytes = 0, usedInodes = 0 } = quota ?? {};
    return { bytes, freeBytes: Math.max(0, bytes - usedBytes), inodes, freeInodes: Math.max(0, inodes - usedInodes) };
  };
  // A wrong address or token fails here, and not at the first use.
  await workspace.routes.largeFileBytes();
  const volume = remoteVolume(workspace.routes, { uid, gid, space }, ({ message }) => onNotice?.(message));
  return mountVolume(volume, directory, { ...options, agent: DEFAULT_AGENT });
}

/** Also registers the mount, so that it is listed as live, and is cleaned up after a crash. */
export async function mountRemote(
  workspace: RemoteWorkspace,
  directory: string,
  options: MountOptions,
): Promise<Mount> {
  checkMountPoint(resolve(directory));
  return whileListed({ workspace: workspace.url, kind: 'mount', mountpoint: directory }, (mountpoint) =>
    serveRemote(workspace, mountpoint, options),
  );
}
