import { deviceAt, placesOf } from '../../platform/mounts.js';
import { isMarkedUnmounted, listLive } from '../registry.js';
import type { FuseServer } from './server.js';

const WATCH_MS = 250;

/**
 * Stops a server once its mount has left this mount namespace. The kernel hangs up only when the last copy is gone, and
 * any sandbox or container that began since the mount may hold one. Returns a function that ends the watch.
 */
export function endWhenUnmounted(server: FuseServer, directory: string): () => void {
  const live = listLive().find(({ pid, mountpoint }) => pid === process.pid && mountpoint === directory);
  // A run's mounts are ended by that run alone.
  const device = live?.kind === 'mount' ? deviceAt(directory) : undefined;
  if (!live || device === undefined) return () => {};
  // Twice, since a table that changes while it is read can lack a line.
  const isGone = (): boolean => placesOf(device).length === 0 && placesOf(device).length === 0;
  // After a lazy unmount, the open files may be the person's.
  const isUnused = (): boolean => !server.hasOpenFiles || isMarkedUnmounted(live);
  const timer = setInterval(() => {
    try {
      if (!isUnused() || !isGone()) return;
    } catch {
      // Out of descriptors, perhaps. The next look may do better.
      return;
    }
    clearInterval(timer);
    // A failure reaches whoever waits for `finished`.
    server.stop().catch(() => {});
  }, WATCH_MS).unref();
  return () => clearInterval(timer);
}
