import { execFile } from 'node:child_process';
import {
  closeSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readdirSync,
  realpathSync,
  renameSync,
  type Stats,
  statfsSync,
} from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { errorCode, errorMessage, SluiceError } from '../base/errors.js';
import { isWithin } from '../base/paths.js';
import { tryLock } from './linux/flock.js';
import { mountTable } from './mounts.js';
import { IS_LINUX, IS_WINDOWS, refuseOnWindows } from './platform.js';
import { startTimeOf } from './processes.js';

const UID = process.geteuid?.() ?? 0;
const ENTRY_NAME = /^(\d+)-(\d+)-\w+$/;

// Not under $SLUICE_HOME, which may be on a network filesystem, or lie in a directory that a run overlays.
const LOCATION = `/tmp/sluice-${UID}`;

const IN_MEMORY = `/dev/shm/sluice-${UID}`;
const AMPLE_MEMORY = 2 ** 30;

/** This user's directory for mount points and throwaway files. Made when first asked for. */
export function runtimeDirectory(): string {
  refuseOnWindows('Mounting a workspace');
  if (!exists()) {
    try {
      mkdirSync(LOCATION, { mode: 0o700 });
    } catch (error) {
      if (!exists()) {
        throw new SluiceError('runtime-directory', errorMessage(error), 'Make /tmp writable, with some free space.');
      }
    }
  }
  return realpathSync.native(LOCATION);
}

function exists(): boolean {
  const stat = lstatSync(LOCATION, { throwIfNoEntry: false });
  if (!stat) return false;
  if (isPrivate(stat)) return true;
  throw new SluiceError(
    'runtime-directory',
    `${LOCATION} must be a directory of your own with mode 0700, and is not.`,
    `Move it out of the way (as root, if another user made it): mv ${LOCATION} ${LOCATION}.old`,
  );
}

const isPrivate = (stat: Stats | undefined): boolean =>
  stat?.isDirectory() === true && stat.uid === UID && (stat.mode & 0o777) === 0o700;

export const memoryDirectory = (): string => IN_MEMORY;

/**
 * A place for an entry's files that is in memory, if there is room there. Unmounting an overlay writes out the whole
 * filesystem that holds its changes, which takes seconds on a busy disk.
 */
export function volatilePart(entry: string): string {
  try {
    const { bavail, bsize } = statfsSync(dirname(IN_MEMORY));
    if (bavail * bsize < AMPLE_MEMORY) return entry;
    mkdirSync(IN_MEMORY, { recursive: true, mode: 0o700 });
    if (!isPrivate(lstatSync(IN_MEMORY))) return entry;
    mkdirSync(inMemory(entry), { recursive: true });
    return inMemory(entry);
  } catch {
    return entry;
  }
}

const inMemory = (entry: string): string => join(IN_MEMORY, basename(entry));

/** A subdirectory of the runtime directory. Its owner holds an exclusive lock on it for as long as it lives. */
interface Entry {
  directory: string;
  /** Removes it, unless something is still mounted in it: then a later sweep does. */
  close(): Promise<void>;
}

export function createEntry(): Entry {
  const prefix = join(runtimeDirectory(), `${process.pid}-${startTimeOf(process.pid) ?? 0}-`);
  for (;;) {
    const directory = mkdtempSync(prefix);
    // Until it is locked, a sweep from another PID namespace may take it for abandoned.
    const lock = openIfPresent(directory);
    if (lock === undefined) continue;
    if (tryLock(lock, 'exclusive') && existsSync(directory)) {
      let closing: Promise<void> | undefined;
      return { directory, close: () => (closing ??= removeEntry(directory).finally(() => closeSync(lock))) };
    }
    closeSync(lock);
  }
}

export function listEntries(): string[] {
  if (IS_WINDOWS || !exists()) return [];
  const root = realpathSync.native(LOCATION);
  return readdirSync(root)
    .filter((name) => ENTRY_NAME.test(name))
    .map((name) => join(root, name));
}

/** If the entry's owner is gone, a descriptor that keeps anyone from owning it. The caller closes it. */
export function claimAbandoned(directory: string): number | undefined {
  // The name spares most callers the lock, and with it the native module.
  const [, pid, startTime] = ENTRY_NAME.exec(basename(directory)) ?? [];
  if (startTimeOf(Number(pid)) === startTime) return undefined;
  const lock = openIfPresent(directory);
  if (lock === undefined || tryLock(lock, 'shared')) return lock;
  closeSync(lock);
  return undefined;
}

export function isAbandoned(directory: string): boolean {
  const lock = claimAbandoned(directory);
  if (lock !== undefined) closeSync(lock);
  return lock !== undefined;
}

export function openIfPresent(path: string): number | undefined {
  try {
    return openSync(path, 'r');
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** Deletes an entry, but never through a mount. */
export async function removeEntry(directory: string): Promise<void> {
  if (mountTable().some(({ dir }) => isWithin(dir, directory))) return;
  if (isPrivate(lstatSync(IN_MEMORY, { throwIfNoEntry: false }))) await removeTree(inMemory(directory));
  await removeTree(IS_LINUX ? directory : outOfReach(directory));
}

/** Seatbelt grants by path. Under a new name, a process that outlived its run can't swap in a link as the tree goes. */
function outOfReach(directory: string): string {
  try {
    renameSync(directory, `${directory}_`);
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error;
  }
  return `${directory}_`;
}

export async function removeTree(directory: string): Promise<void> {
  try {
    await rm(directory, { recursive: true, force: true });
  } catch {
    // A command can leave read-only directories, as Go's module cache does, or a tree deeper than PATH_MAX.
    const script = 'chmod -R u+rwx "$0"; rm -rf "$0"';
    await new Promise((resolve) => execFile('/bin/sh', ['-c', script, directory], { cwd: '/' }, resolve));
  }
}
