// The system's own NFS client, pointed at a server on loopback.
import { spawn } from 'node:child_process';
import { SluiceError } from '../base/errors.js';
import { isMounted, NFS_SOURCE } from './mounts.js';
import { IS_LINUX, IS_MAC, refuseOnWindows } from './platform.js';

type Command = [program: string, ...args: string[]];

export const MOUNT_NFS = '/sbin/mount_nfs';
const TIMEOUT_MS = 60_000;
const WITH_FUSE = 'Or leave out --backend nfs: FUSE needs neither.';

/** The ports on which this process serves its own mounts. */
export const portsMounted = new Set<number>();

export function checkNfsClient(): void {
  refuseOnWindows('Mounting a workspace');
  if (!IS_LINUX && !IS_MAC) throw new SluiceError('no-nfs', 'Mounting a workspace needs Linux or macOS.');
  if (IS_MAC || process.geteuid?.() === 0) return;
  const cause = "On Linux, an NFS mount needs root and the kernel's NFS client.";
  throw new SluiceError('no-nfs', cause, 'Run it with sudo.', WITH_FUSE);
}

/** Locks stay in this machine's kernel, and what others change shows within a second. `directory` is absolute. */
export function mountCommand(port: number, exportPath: string, directory: string): Command {
  const { host } = NFS_SOURCE;
  const common = `vers=3,proto=tcp,port=${port},mountport=${port},actimeo=1,nosuid,nodev`;
  const operands = [`${host}:${exportPath}`, directory];
  if (IS_MAC)
    return [MOUNT_NFS, '-o', `${common},locallocks,noquota,nonegnamecache,intr,nobrowse,retrycnt=0`, ...operands];
  // Soft, or what has a file open would wait for ever once the server is gone. The wait outlasts an approval's.
  const own = `mountproto=tcp,addr=${host},nolock,noacl,lookupcache=positive,soft,timeo=600,retrans=2`;
  return ['mount', '-t', 'nfs', '-o', `${common},${own}`, ...operands];
}

/** Unmounting flushes the client's cache, and fails if the mount is in use. With `force`, it needs no server. */
export function unmountCommand(directory: string, force = false): Command {
  if (IS_MAC) return ['/sbin/umount', ...(force ? ['-f'] : []), directory];
  // With no helper and no resolving of the path, since both would ask the server.
  return ['umount', '-i', '-c', ...(force ? ['-f', '-l'] : []), directory];
}

export async function mountNfs(port: number, exportPath: string, directory: string): Promise<void> {
  // The mount could not be found again in what mount(8) prints.
  if (IS_MAC && directory.includes('\n'))
    throw new SluiceError('mount-failed', "A mount point's path can't hold a line break.", 'Choose another directory.');
  const complaint = await complaintOf(mountCommand(port, exportPath, directory));
  if (complaint === undefined) return;
  const cures = IS_MAC
    ? ['Mount on a directory of your own, outside Desktop, Documents and Downloads.']
    : ["This needs the kernel's NFS client (sudo modprobe nfs) and the right to mount.", WITH_FUSE];
  throw new SluiceError('mount-failed', `${directory} could not be mounted over NFS: ${complaint}`, ...cures);
}

/** For a server that still answers. It is forced only if the mount is in use. */
export async function unmountNfs(directory: string): Promise<void> {
  if (isMounted(directory) && (await complaintOf(unmountCommand(directory))) !== undefined)
    await forceUnmount(directory);
}

export async function forceUnmount(directory: string): Promise<void> {
  const complaint = await complaintOf(unmountCommand(directory, true));
  if (complaint === undefined || !isMounted(directory)) return;
  const cure = 'Unmount it as root, with umount -f.';
  throw new SluiceError('unmount-failed', `${directory} could not be unmounted: ${complaint}`, cure);
}

/**
 * Runs a command, and resolves to its error message if it fails. It has its own session, so that Ctrl-C can't stop it
 * half-way.
 */
function complaintOf([program, ...args]: Command): Promise<string | undefined> {
  const child = spawn(program, args, { cwd: '/', detached: true, stdio: ['ignore', 'ignore', 'pipe'] });
  let said = '';
  child.stderr.on('data', (data) => {
    said += data;
  });
  const timer = setTimeout(() => child.kill('SIGKILL'), TIMEOUT_MS);
  return new Promise<string | undefined>((resolve) => {
    child.on('error', () => resolve(`${program} can't be run`));
    child.on('close', (status, signal) =>
      resolve(status === 0 ? undefined : said.trim().split('\n')[0] || `${program} ended with ${status ?? signal}`),
    );
  }).finally(() => clearTimeout(timer));
}
