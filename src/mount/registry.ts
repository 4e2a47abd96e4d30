import { closeSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { errorCode } from '../base/errors.js';
import { isWithin } from '../base/paths.js';
import { type HostMount, mountTable, sluiceMounts } from '../platform/mounts.js';
import { forceUnmount } from '../platform/nfs-client.js';
import { realPath } from '../platform/real-path.js';
import { claimAbandoned, createEntry, isAbandoned, listEntries, removeEntry } from '../platform/runtime-directory.js';
import { detach } from './fuse/fusermount.js';

export interface LiveMount {
  /** The path of the workspace's file. */
  workspace: string;
  kind: 'run' | 'mount' | 'exec';
  mountpoint: string;
  pid: number;
  command?: readonly string[];
  run?: string;
  /** Set if the server can tell which run a process with an id in this namespace belongs to. */
  pidNamespace?: string | undefined;
  /** Milliseconds since the epoch. */
  startedAt: number;
  /** Its entry in the runtime directory. */
  directory: string;
}

interface Registration {
  directory: string;
  mountpoint: string;
  /** Takes the mount off the list ahead of `close`. */
  withdraw(): void;
  /** Call it after unmounting. */
  close(): Promise<void>;
}

type MountInfo = Pick<LiveMount, 'workspace' | 'kind' | 'command' | 'run' | 'pidNamespace'> & { mountpoint?: string };

const infoFile = (directory: string): string => join(directory, 'info.json');
const unmountedFile = (directory: string): string => join(directory, 'unmounted');

/** Records a mount that this process is about to serve. Without a mount point, it gets an empty directory. */
export function registerMount(info: MountInfo): Registration {
  const { directory, close } = createEntry();
  const mountpoint = info.mountpoint === undefined ? join(directory, 'mnt') : asInMountTable(info.mountpoint);
  if (info.mountpoint === undefined) mkdirSync(mountpoint);
  const record: LiveMount = { ...info, mountpoint, directory, pid: process.pid, startedAt: Date.now() };
  const draft = join(directory, 'info.draft');
  writeFileSync(draft, JSON.stringify(record));
  renameSync(draft, infoFile(directory));
  const withdraw = (): void => rmSync(infoFile(directory), { force: true });
  return {
    directory,
    mountpoint,
    withdraw,
    close() {
      withdraw();
      return close();
    },
  };
}

/** Resolves links without looking into a directory that is already a mount, which this process may be serving. */
function asInMountTable(mountpoint: string): string {
  const absolute = resolve(mountpoint);
  const path = join(realPath(dirname(absolute)) ?? dirname(absolute), basename(absolute));
  return mountTable().some(({ dir }) => dir === path) ? path : (realPath(path) ?? path);
}

/** This user's mounts whose servers are alive, oldest first. */
export function listLive(): LiveMount[] {
  return listEntries()
    .flatMap((directory) => readInfo(directory) ?? [])
    .filter(isLive)
    .sort((a, b) => a.startedAt - b.startedAt);
}

export function isLive({ directory }: LiveMount): boolean {
  return !isAbandoned(directory) && existsSync(infoFile(directory));
}

/** Tells a mount's server that the kernel found the mount unused, and took it away. */
export function markUnmounted({ directory }: LiveMount): void {
  try {
    writeFileSync(unmountedFile(directory), '');
  } catch (error) {
    // The server has ended already.
    if (errorCode(error) !== 'ENOENT') throw error;
  }
}

export const isMarkedUnmounted = ({ directory }: LiveMount): boolean => existsSync(unmountedFile(directory));

function readInfo(directory: string): LiveMount | undefined {
  try {
    return JSON.parse(readFileSync(infoFile(directory), 'utf8')) as LiveMount;
  } catch {
    return undefined;
  }
}

/** Unmounts and removes what dead processes left, and returns the mount points that it freed. */
export async function sweep(): Promise<string[]> {
  const freed: string[] = [];
  for (const directory of listEntries()) {
    const claim = claimAbandoned(directory);
    if (claim === undefined) continue;
    try {
      freed.push(...(await clear(directory)));
    } finally {
      closeSync(claim);
    }
  }
  return freed;
}

async function clear(directory: string): Promise<string[]> {
  const mountpoint = readInfo(directory)?.mountpoint;
  // Someone may have mounted at the same place since.
  const leftovers = (): HostMount[] =>
    sluiceMounts().filter(({ dir }) => isWithin(dir, directory) || (dir === mountpoint && !isServed(dir)));
  const found = leftovers();
  // A failure means that another sweep came first, or else leaves the entry for the next one.
  await Promise.allSettled(found.map(({ dir, type }) => (type === 'nfs' ? forceUnmount(dir) : detach(dir))));
  if (leftovers().length > 0) return [];
  await removeEntry(directory);
  return found.map(({ dir }) => dir);
}

const isServed = (dir: string): boolean => listLive().some(({ mountpoint }) => mountpoint === dir);
