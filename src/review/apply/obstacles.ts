// What would make an apply fail, or lose a host program's writes. It is found before anything is written.
import { accessSync, constants, lstatSync, statfsSync } from 'node:fs';
import { type Cure, errorCode, remedy, SluiceError } from '../../base/errors.js';
import { ancestorsOf, isWithin, parentPath } from '../../base/paths.js';
import { isDirectory, isFile } from '../../fs/mode.js';
import type { HostStat, Project } from '../../fs/overlay/project.js';
import { hostKey } from '../../platform/files.js';
import { hostPath } from '../../platform/host-path.js';
import { hasWriters, lockedInodes } from '../../platform/linux/lease.js';
import { mountTable } from '../../platform/mounts.js';
import type { Plan } from './plan.js';
import { stagingParent } from './steps.js';

const S_ISVTX = 0o1000;
const JOURNAL = /-(wal|shm|journal)$/;
const BLOCK_BYTES = 4096;

/** Tells why a file must stay: what a program goes on writing to a replaced or deleted file is lost. */
export function busyFiles(host: Project): (path: string, current: HostStat) => string | undefined {
  let locked: ReadonlySet<string> | undefined;
  const isInUse = (path: string, stat = host.stat(path)): boolean => {
    if (!stat || !isFile(stat)) return false;
    locked ??= lockedInodes();
    const { dev, ino } = lstatSync(hostPath(host.locate(path)), { bigint: true, throwIfNoEntry: false }) ?? {};
    if (locked.has(`${dev}:${ino}`)) return true;
    try {
      const { file } = host.open(path, stat.raw.ino);
      const isWritten = hasWriters(file.fd as number);
      file.close();
      return isWritten === true;
    } catch (error) {
      if (errorCode(error) === undefined) throw error;
      return false;
    }
  };
  return (path, current) => {
    if (isInUse(path, current))
      return 'is in use by a program on the host, whose writes would be lost: stop that first';
    const database = path.replace(JOURNAL, '');
    const isJournal = database !== path && isInUse(database);
    return isJournal ? `is a journal of ${database}, which a program on the host has open: stop that first` : undefined;
  };
}

const obstacle = (code: string, cause: string, ...cures: Cure[]): SluiceError =>
  new SluiceError(code, `${cause}. Nothing was applied.`, ...cures);

/** Throws for the first thing that the plan would fail on. */
export function checkWritable(host: Project, { placements, directories, removals, modes }: Plan): void {
  const changed = [...placements.map(({ path }) => path), ...directories.keys(), ...removals.keys()];
  if (changed.length + modes.size === 0) return;
  checkMounts(host, changed);
  const user = process.geteuid?.() ?? 0;
  const isOurs = ({ raw }: HostStat): boolean => user === 0 || Number(raw.uid) === user;
  const stagings = new Set(['/', ...changed.map(stagingParent)]);
  for (const directory of new Set([...stagings, ...changed.map(parentPath)])) {
    const stat = directories.has(directory) ? undefined : host.stat(directory);
    const code = stat && refusalToWrite(host.locate(directory));
    // An apply opens a read-only directory of the person's own for its length.
    if (code && !(code === 'EACCES' && isOurs(stat) && !stagings.has(directory)))
      throw unwritable(host.locate(directory), code);
  }
  const freed = new Set([...removals.keys()].map(hostKey));
  for (const path of [...changed, ...modes.keys()]) {
    const [stat, parent] = [host.stat(path), host.stat(parentPath(path))];
    if (!stat && !freed.has(hostKey(path)) && host.hasTwin(path))
      throw obstacle(
        'EEXIST',
        `This disk takes ${path} for another name, which differs only in case or accents`,
        'Rename one of the two, or leave this one out.',
      );
    if (!stat || !parent) continue;
    const code = isFile(stat) || isDirectory(stat) ? refusalToWrite(host.locate(path)) : undefined;
    if (code === 'EPERM' || code === 'EROFS') throw unwritable(host.locate(path), code);
    if (!isOurs(stat) && (modes.has(path) || (parent.mode & S_ISVTX && !isOurs(parent))))
      throw obstacle(
        'EPERM',
        `${host.locate(path)} belongs to another user, who alone may change it so`,
        'Apply as that user, or discard this change.',
      );
  }
  const { bavail, bsize } = statfsSync(host.root);
  const needed = placements.reduce((sum, { version }) => sum + Math.ceil(version.size / BLOCK_BYTES) * BLOCK_BYTES, 0);
  // Holes take no room, so only the apply itself can tell of a file that is larger than the disk.
  if (needed > bavail * bsize && placements.every(({ version }) => version.size < 2 ** 30))
    throw obstacle('ENOSPC', "The project's disk is full", 'Free some space, then apply again.');
}

/** Files are staged at the top and renamed into place, which works only within one mount. */
function checkMounts(host: Project, paths: readonly string[]): void {
  const inner = new Set(mountTable().flatMap(({ dir }) => host.pathOf(dir) ?? []));
  for (const path of inner.size > 0 ? paths : []) {
    const mount = [path, ...ancestorsOf(path)].find(
      (above) => inner.has(above) && !isWithin(stagingParent(path), above),
    );
    if (mount === undefined) continue;
    throw obstacle(
      'EXDEV',
      `${path} is on another mount than the project, ${host.locate(mount)}`,
      remedy('Apply the other paths by name, and copy this one out of the workspace', 'export'),
      'Or unmount that first.',
    );
  }
}

function refusalToWrite(file: string): string | undefined {
  try {
    accessSync(hostPath(file), constants.W_OK);
    return undefined;
  } catch (error) {
    return errorCode(error);
  }
}

function unwritable(file: string, code: string): SluiceError {
  if (code === 'EROFS')
    return obstacle(code, `${file} is on a read-only mount`, 'Mount it writable, then apply again.');
  if (code === 'EPERM') return obstacle(code, `${file} is immutable`, 'Lift that with chattr -i, then apply again.');
  return obstacle(code, `You may not write to ${file}`, 'Change its permissions, or apply as its owner.');
}
