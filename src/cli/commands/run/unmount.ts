import { execFile } from 'node:child_process';
import { realpath } from 'node:fs/promises';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { errorMessage, SluiceError } from '../../../base/errors.js';
import { listLive, markUnmounted } from '../../../mount/registry.js';
import { deviceAt, placesOf, sluiceMounts } from '../../../platform/mounts.js';
import { unmountCommand } from '../../../platform/nfs-client.js';
import { isServer } from '../../server-title.js';

const POLL_MS = 10;
const WAIT_SECONDS = 120;
const BUSY_MS = 500;

export async function unmount(directory: string): Promise<void> {
  // Resolving links asks the mount itself, which may be stuck, so the path is first tried as given.
  const live = mountAt(resolve(directory)) ?? mountAt(await realpath(directory).catch(() => ''));
  if (!live)
    throw new SluiceError('not-mounted', `No workspace is mounted on ${directory}.`, 'List mounts: sluice mount');

  const isNfs = sluiceMounts().some(({ dir, type }) => dir === live.mountpoint && type === 'nfs');
  const [program, ...args] = isNfs ? unmountCommand(live.mountpoint) : ['fusermount3', '-u', '--', live.mountpoint];
  const device = isNfs ? undefined : deviceAt(live.mountpoint);
  // A bind of a run's mount has no server to end.
  const isRuns = listLive().some(({ kind, mountpoint }) => kind === 'run' && deviceAt(mountpoint) === device);
  await tryPatiently(program, args).catch((error: { stderr?: string }) => {
    const cause = error.stderr?.trim() || errorMessage(error);
    throw new SluiceError(
      'unmount-failed',
      cause,
      'Close the files and leave the shells that are in it, then try again.',
    );
  });
  const [bound] = device === undefined || isRuns ? [] : placesOf(device);
  if (bound !== undefined) {
    const cause = `${directory} is unmounted, but the workspace is still served at ${bound}, which was bound to it.`;
    throw new SluiceError('unmount-failed', cause, 'Unmount that too, with umount. The server then ends.');
  }
  markUnmounted(live);

  const deadline = Date.now() + WAIT_SECONDS * 1000;
  while (mountAt(live.mountpoint)?.pid === live.pid || isServer(live.pid)) {
    if (Date.now() > deadline) {
      const cause = `${directory} is unmounted, but process ${live.pid} is still saving after ${WAIT_SECONDS} seconds.`;
      throw new SluiceError('unmount-slow', cause, 'Let it finish before you copy the workspace.');
    }
    await sleep(POLL_MS);
  }
}

/** The server itself keeps the mount busy for a moment, while it tells watchers of a change. */
async function tryPatiently(program: string, args: string[]): Promise<unknown> {
  for (const deadline = Date.now() + BUSY_MS; ; await sleep(POLL_MS)) {
    try {
      return await promisify(execFile)(program, args);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

function mountAt(directory: string) {
  return listLive().find(({ kind, mountpoint }) => kind === 'mount' && mountpoint === directory);
}
