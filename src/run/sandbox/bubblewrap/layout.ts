import { lstatSync, mkdirSync, readdirSync, readlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { ancestorsOf, isWithin, OUTSIDE_GIT } from '../../../base/paths.js';
import { realPath } from '../../../platform/real-path.js';
import type { Mount, Reach } from '../spec.js';

export const PRIVATE: readonly Mount[] = [
  { kind: 'dev', at: '/dev' },
  { kind: 'proc', at: '/proc' },
  { kind: 'private', at: '/tmp' },
  // Sockets connect through a read-only mount, and this is where a machine keeps them.
  { kind: 'private', at: '/run' },
];

/** A directory rebuilt from read-only mounts of its entries, so that more can be added without touching the host. */
export function rebuilt(directory: string): Mount[] {
  const entries = readdirSync(directory, { withFileTypes: true }).flatMap((entry): Mount[] => {
    const at = join(directory, entry.name);
    if (entry.isSymbolicLink()) return [{ kind: 'link', at, target: readlinkSync(at) }];
    return entry.isDirectory() || entry.isFile() ? [{ kind: 'read-only', at, source: at }] : [];
  });
  return [{ kind: 'frame', at: directory }, ...entries];
}

/** The machine, read-only, with its own /dev, /proc, /tmp and /run. */
export function machine(): Mount[] {
  // One bind of / would take along the mounts of other runs, and fail if one of them went away meanwhile.
  const mounts = [...rebuilt('/'), ...PRIVATE, ...resolverMounts()];
  const userRuntime = process.env.XDG_RUNTIME_DIR;
  if (userRuntime?.startsWith('/run/')) mounts.push({ kind: 'directory', at: resolve(userRuntime) });
  // Version managers keep things in /run that commands can't do without.
  return [...mounts, ...keptInRun((process.env.PATH ?? '').split(':'))];
}

export const resolverMounts = (): Mount[] => keptInRun([realPath('/etc/resolv.conf') ?? '']);

const keptInRun = (paths: readonly string[]): Mount[] =>
  paths
    .filter((path) => path.startsWith('/run/'))
    .map((source) => ({ kind: 'read-only', at: resolve(source), source }));

/** Lays what is allowed, the workspace's view and what is hidden over `base`, in the order in which to mount them. */
export function layOut(
  base: readonly Mount[],
  { root, outsideGit, allowed, hidden, secrets }: Reach,
  view: string,
): Mount[] {
  const isAllowed = (path: string): boolean => allowed.some((directory) => isWithin(path, directory));
  const mounts = new Map<string, Mount>();
  const add = (mount: Mount): void => {
    if (!isWithin(mount.at, root)) mounts.set(mount.at, mount);
  };
  const covering = (path: string): Mount | undefined =>
    mounts.get(path) ?? (path === '/' ? undefined : covering(dirname(path)));

  for (const mount of base) if (PRIVATE.includes(mount) || !isAllowed(mount.at)) add(mount);
  for (const at of allowed) add({ kind: 'writable', at, source: at });
  mounts.set(root, { kind: 'view', at: root, source: view });
  if (outsideGit !== undefined) mounts.set(outsideGit, { kind: 'view', at: outsideGit, source: view + OUTSIDE_GIT });

  // A mount point can't be renamed. So a command can't move a path away from where the next run will protect it.
  const pinParents = (path: string): void => {
    for (let at = dirname(path); at !== '/'; at = dirname(at)) {
      const above = covering(at);
      if (above?.kind === 'writable' && isAllowed(at)) add({ kind: 'writable', at, source: at });
    }
  };
  pinParents(root);
  for (const at of [...new Set([...hidden, ...secrets])].toSorted()) {
    const above = covering(at);
    if (!above || !('source' in above) || isWithin(at, root)) continue;
    const stat = lstatSync(at, { throwIfNoEntry: false });
    if (!stat) {
      // SQLite makes its side files when it needs them. Anything else that is missing must not be planted.
      if (!isAllowed(at) || /-(wal|shm|journal)$/.test(at)) continue;
      mkdirSync(at, { recursive: true, mode: 0o700 });
    }
    pinParents(at);
    for (const inner of mounts.values()) {
      const isAllowedByName = allowed.some((path) => isWithin(path, at) && isWithin(inner.at, path));
      if (inner.kind !== 'view' && !isAllowedByName && isWithin(inner.at, at)) mounts.delete(inner.at);
    }
    // Tools take a missing file better than an unreadable one, and it saves a mount.
    if (covering(at)?.kind === 'frame' && !hidden.includes(at)) continue;
    add({ kind: stat && !stat.isDirectory() ? 'unreadable' : 'frame', at });
  }
  // Bubblewrap would make these for its own user alone, and a channel's command may be another.
  for (const at of new Set([...mounts.keys()].flatMap((path) => (path === '/' ? [] : [...ancestorsOf(path)])))) {
    const above = covering(at);
    if (above && above.at !== at && !('source' in above)) mounts.set(at, { kind: 'way', at });
  }
  return [...mounts.values()].sort((a, b) => depth(a.at) - depth(b.at));
}

const depth = (path: string): number => (path === '/' ? 0 : path.split('/').length);
