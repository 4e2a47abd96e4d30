import { type StdioOptions, spawn } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { errorCode, remedy, SluiceError } from '../../base/errors.js';
import { receiveDescriptor, socketPair } from '../../platform/linux/sockets.js';
import { isMounted } from '../../platform/mounts.js';
import type { MountOptions } from '../options.js';

const INSTALL = 'Install it: sudo apt-get install fuse3 (or dnf install fuse3, pacman -S fuse3)';

export type AttachOptions = Pick<MountOptions, 'allowOther' | 'allowRoot' | 'autoUnmount'>;

interface Attached {
  readonly fd: number;
  /** Call once unmounted. */
  release(): void;
}

export const WITHOUT_FUSE = 'Without FUSE, a run with --mode direct still works, as do review, apply and the SDK.';

export function checkFuse(): void {
  if (process.platform !== 'linux') {
    throw new SluiceError(
      'no-fuse',
      "FUSE, and with it a mount of a gateway's workspace, needs Linux.",
      'On macOS, a workspace in a file mounts with --backend nfs, which is the default there.',
    );
  }
  try {
    closeSync(openSync('/dev/fuse', 'r+'));
  } catch (error) {
    const isMissing = errorCode(error) === 'ENOENT' || errorCode(error) === 'ENODEV';
    throw new SluiceError(
      'no-fuse',
      isMissing ? 'There is no /dev/fuse on this machine.' : `/dev/fuse can't be opened (${errorCode(error)}).`,
      isMissing
        ? 'Load the driver: sudo modprobe fuse'
        : 'Open it to all, as distributions do: sudo chmod 666 /dev/fuse',
      'In a container, start it with: --device /dev/fuse --cap-add SYS_ADMIN',
      WITHOUT_FUSE,
    );
  }
}

/** Mounts through the setuid helper, which hands /dev/fuse back over a socket: the way that needs no root. */
export async function attach(directory: string, options: AttachOptions): Promise<Attached> {
  checkFuse();
  const flags = ['fsname=sluice', 'subtype=sluice', 'default_permissions', 'nosuid', 'nodev', 'noatime'];
  if (options.allowOther || options.allowRoot) flags.push('allow_other');
  if (options.autoUnmount) flags.push('auto_unmount');
  const [ours, theirs] = socketPair();
  const helper = fusermount(['-o', flags.join(','), '--', directory], ['ignore', 'ignore', 'pipe', theirs]);
  closeSync(theirs);
  try {
    const fd = await receiveDescriptor(ours);
    if (fd === undefined) throw mountFailure(directory, await helper);
    helper.catch(() => {});
    return { fd, release: () => closeSync(ours) };
  } catch (error) {
    closeSync(ours);
    throw error;
  }
}

/** Takes a mount out of the tree at once, even if it is in use or its server is dead. */
export async function detach(directory: string): Promise<void> {
  if (!isMounted(directory)) return;
  const complaint = await fusermount(['-u', '-z', '--', directory], ['ignore', 'ignore', 'pipe']);
  if (complaint && isMounted(directory)) {
    throw new SluiceError(
      'unmount-failed',
      `${directory} could not be unmounted: ${complaint}`,
      'Unmount it as root, with umount -l.',
    );
  }
}

/** Resolves to what the helper printed. It has its own session, so that Ctrl-C can't stop it half-way. */
function fusermount(args: string[], stdio: StdioOptions): Promise<string> {
  const child = spawn('fusermount3', args, {
    stdio,
    cwd: '/',
    detached: true,
    env: { ...process.env, _FUSE_COMMFD: '3' },
  });
  let complaint = '';
  child.stderr?.on('data', (data) => {
    complaint += data;
  });
  const result = new Promise<string>((resolve, reject) => {
    child.on('error', () => reject(new SluiceError('no-fuse', 'fusermount3 is not installed.', INSTALL)));
    child.on('close', () => resolve(complaint.trim()));
  });
  result.catch(() => {});
  return result;
}

function mountFailure(directory: string, complaint: string): SluiceError {
  const cure = complaint.includes('user_allow_other')
    ? 'Add the line user_allow_other to /etc/fuse.conf.'
    : remedy('See what this machine lacks', 'doctor');
  return new SluiceError('mount-failed', `${directory} could not be mounted: ${complaint}`, cure);
}
