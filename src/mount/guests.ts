// A run's mount has guests: other runs, and `sluice exec` and `sluice mount` of the same workspace.
import { closeSync } from 'node:fs';
import { join } from 'node:path';
import { tryLock } from '../platform/linux/flock.js';
import { openIfPresent } from '../platform/runtime-directory.js';
import { isLive, type LiveMount, listLive } from './registry.js';

/** A `guest` keeps the run serving. A `bind` doesn't, and only gets a moment to leave before the mount ends. */
export type Visit = 'guest' | 'bind';

/**
 * Visitors hold a shared lock on this file. The server holds it exclusively while it mounts and from when it has
 * decided to unmount, so nobody joins a mount that isn't there.
 */
export const visitorsFile = (directory: string, visit: Visit): string => join(directory, `${visit}s`);

/** `workspace` is the real path of its file. */
export const runServing = (workspace: string): LiveMount | undefined =>
  listLive().find((live) => live.kind === 'run' && live.workspace === workspace);

/** A descriptor to close at the visit's end, or nothing if the run is starting or ending. */
export function tryVisit(server: LiveMount, visit: Visit): number | undefined {
  const lock = openIfPresent(visitorsFile(server.directory, visit));
  if (lock === undefined || (tryLock(lock, 'shared') && isLive(server))) return lock;
  closeSync(lock);
  return undefined;
}
