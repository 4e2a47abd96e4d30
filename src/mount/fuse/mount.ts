import { statfs } from 'node:fs/promises';
import { errorCode } from '../../base/errors.js';
import type { Volume } from '../../fs/vfs.js';
import { isMounted } from '../../platform/mounts.js';
import { type AttachOptions, attach, detach } from './fusermount.js';
import { FuseServer, type ServerOptions } from './server.js';
import { endWhenUnmounted } from './unmounted.js';

export interface Mount {
  readonly directory: string;
  /** Settles once the mount has ended, however that came about, and its writes are on the disk. */
  readonly closed: Promise<void>;
  unmount(): Promise<void>;
}

/** Whether the mount at a path has lost its server. Another mount may have taken the place of ours. */
async function isDead(directory: string): Promise<boolean> {
  if (!isMounted(directory)) return false;
  return statfs(directory).then(
    () => false,
    (error) => errorCode(error) === 'ENOTCONN',
  );
}

/**
 * Mounts a volume on a real, absolute path, served by this thread. From then on this thread must not wait for the
 * mount: no synchronous call on it, and no child spawned with its directory inside it.
 */
export async function mountVolume(
  volume: Volume,
  directory: string,
  options: ServerOptions & AttachOptions,
): Promise<Mount> {
  const { fd, release } = await attach(directory, options);
  const server = new FuseServer(fd, volume, options);
  let isServing = true;
  const unwatch = endWhenUnmounted(server, directory);
  const closed = server.finished.finally(async () => {
    unwatch();
    isServing = false;
    // An abort, as by `umount -f` of a busy mount, ends the connection but leaves the mount.
    if (await isDead(directory)) await detach(directory).catch(() => {});
    release();
  });
  closed.catch(() => {});
  return {
    directory,
    closed,
    async unmount(): Promise<void> {
      try {
        if (isServing) await detach(directory);
      } finally {
        await server.stop();
      }
      await closed;
    },
  };
}
