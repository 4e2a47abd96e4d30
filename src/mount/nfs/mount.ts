import { randomBytes } from 'node:crypto';
import { errorMessage } from '../../base/errors.js';
import { isMounted, NFS_SOURCE } from '../../platform/mounts.js';
import { checkNfsClient, mountNfs, portsMounted, unmountCommand, unmountNfs } from '../../platform/nfs-client.js';
import { whenKilled } from '../../platform/shell.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import type { Mount } from '../fuse/mount.js';
import type { MountOptions } from '../options.js';
import { serveNfs } from './serve.js';

const WATCH_MS = 500;

/** Serves a workspace on a loopback port of its own, and has the system mount that. */
export async function mountOverNfs(
  local: LocalWorkspace,
  directory: string,
  options: MountOptions & { run?: string | undefined; call?: (() => number) | undefined },
): Promise<Mount> {
  checkNfsClient();
  const exportPath = NFS_SOURCE.pathPrefix + randomBytes(16).toString('hex');
  let isOpen = true;
  const server = await serveNfs(local, {
    ...options,
    port: 0,
    bind: NFS_SOURCE.host,
    exportPath,
    // Anyone can read the path in the mount table. From then on only the kernel has handles, and it says who calls.
    isMountable: () => isOpen,
    otherUsers: options.allowOther ? 'all' : [],
  });
  try {
    await mountNfs(server.port, exportPath, directory);
  } catch (error) {
    // A mount program that was cut short may have got that far.
    await unmountNfs(directory).finally(() => server.close());
    throw error;
  }
  isOpen = false;
  portsMounted.add(server.port);
  // A mount without its server would hang whatever looks into it.
  const callOff = whenKilled(unmountCommand(directory, true));
  let ending: Promise<void> | undefined;
  const end = (): Promise<void> => {
    clearInterval(watch);
    ending ??= unmountNfs(directory).finally(() => {
      callOff();
      portsMounted.delete(server.port);
      return server.close();
    });
    return ending;
  };
  // A client need not tell its server of an unmount. A run's mount is ended by that run alone.
  const check = (): void => {
    try {
      if (!isMounted(directory)) end().catch(() => {});
    } catch (error) {
      options.onNotice?.(`Could not read the mount table: ${errorMessage(error)}`);
    }
  };
  const watch = options.run === undefined ? setInterval(check, WATCH_MS) : undefined;
  const closed = server.closed.finally(end);
  closed.catch(() => {});
  return { directory, closed, unmount: () => end().then(() => closed) };
}
