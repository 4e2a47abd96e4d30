// `sluice exec` and `sluice mount` on the mount of a live run, with its page cache, locks and inotify events.
import { execFile } from 'node:child_process';
import { closeSync } from 'node:fs';
import { promisify } from 'node:util';
import { isWithin } from '../base/paths.js';
import { deviceAt, isMounted } from '../platform/mounts.js';
import { IS_LINUX } from '../platform/platform.js';
import { isSuspended } from '../platform/processes.js';
import { realPath } from '../platform/real-path.js';
import { detach } from './fuse/fusermount.js';
import type { Mount } from './fuse/mount.js';
import { runServing, tryVisit, type Visit } from './guests.js';
import { checkMountPoint } from './mounting.js';
import type { MountOptions } from './options.js';
import { isLive, type LiveMount, registerMount } from './registry.js';

const WATCH_MS = 50;
/** A run's mount has made these choices already. */
const OWN_CHOICES = ['agent', 'backend', 'allowOther', 'allowRoot', 'autoUnmount', 'uid', 'gid'] as const;

interface Shared {
  readonly path: string;
  readonly base?: string | undefined;
}

/** The live run whose mount can stand in for one with these options. */
export function runToShare(workspace: string, options: MountOptions): LiveMount | undefined {
  if (OWN_CHOICES.some((name) => options[name] !== undefined)) return undefined;
  const server = runServing(realPath(workspace) ?? workspace);
  // A direct run has no mount, and one in another container has it out of sight.
  return server && isMounted(server.mountpoint) && !isSuspended(server.pid) ? server : undefined;
}

function visitRun(workspace: string, options: MountOptions, visit: Visit) {
  const server = runToShare(workspace, options);
  const lock = server && tryVisit(server, visit);
  return server && lock !== undefined ? { server, leave: () => closeSync(lock) } : undefined;
}

/** The run's own mount, if there is one to share. The run serves it until `unmount`. */
export function joinRun({ path }: Shared, options: MountOptions): Pick<Mount, 'directory' | 'unmount'> | undefined {
  const visit = visitRun(path, options, 'guest');
  if (!visit) return undefined;
  const entry = registerMount({ workspace: path, kind: 'exec', mountpoint: visit.server.mountpoint });
  return { directory: entry.mountpoint, unmount: () => entry.close().finally(visit.leave) };
}

/**
 * Shows a run's mount on `directory`, if there is one to share and the kernel allows it, which takes root. When the run
 * ends, `mountOwn` takes its place.
 */
export async function bindRun(
  { path, base }: Shared,
  directory: string,
  options: MountOptions,
  mountOwn: () => Promise<Mount>,
): Promise<Mount | undefined> {
  if (!IS_LINUX || process.geteuid?.() !== 0) return undefined;
  checkMountPoint(directory);
  const real = realPath(directory) ?? directory;
  // The run would look into its own mount, and wait for ever.
  const isInTheWay = isWithin(path, real) || (base !== undefined && (isWithin(real, base) || isWithin(base, real)));
  const visit = isInTheWay ? undefined : visitRun(path, options, 'bind');
  if (!visit) return undefined;
  const { server } = visit;
  const entry = registerMount({ workspace: path, kind: 'mount', mountpoint: real });
  const device = deviceAt(server.mountpoint);
  const isBound = (): boolean => device !== undefined && deviceAt(real) === device;
  const unbind = async (): Promise<void> => {
    try {
      if (isBound()) await detach(real);
    } finally {
      await entry.close().finally(visit.leave);
    }
  };
  await promisify(execFile)('mount', ['--bind', server.mountpoint, real], { cwd: '/' }).catch(() => {});
  if (!isBound()) return void (await unbind());

  let isWanted = true;
  // Twice, since a table that changes while it is read can lack a line.
  const isGone = (): boolean => !isBound() && !isBound();
  const successor = until(() => !isWanted || !isLive(server) || isGone()).then(async () => {
    const needsOwn = isWanted && isBound();
    await unbind();
    return needsOwn ? mountOwn() : undefined;
  });
  const closed = successor.then((own) => own?.closed);
  closed.catch(() => {});
  return {
    directory: real,
    closed,
    async unmount(): Promise<void> {
      isWanted = false;
      await (await successor)?.unmount();
    },
  };
}

async function until(isTrue: () => boolean): Promise<void> {
  while (!isTrue()) await new Promise((resolve) => setTimeout(resolve, WATCH_MS));
}
