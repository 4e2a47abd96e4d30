import { lstatSync, mkdirSync, readdirSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ancestorsOf, isWithin, OUTSIDE_GIT } from '../../../base/paths.js';
import { sluiceMounts } from '../../../platform/mounts.js';
import type { Mount, Reach } from '../spec.js';
import { BASE_SYSTEM } from '../system.js';

const PRIVATE: readonly Mount[] = [
  { kind: 'dev', at: '/dev' },
  { kind: 'proc', at: '/proc' },
  { kind: 'private', at: '/tmp' },
  // Sockets connect through a read-only mount, and this is where a machine keeps them.
  { kind: 'private', at: '/run' },
];

/** The directories that programs can't do without, read-only, and a /dev, /proc, /tmp and /run of the sandbox's own. */
export function baseSystem(): Mount[] {
  const entries = readdirSync('/', { withFileTypes: true }).flatMap((entry): Mount[] => {
    const at = join('/', entry.name);
    if (!BASE_SYSTEM.test(at)) return [];
    return [
      entry.isSymbolicLink() ? { kind: 'link', at, target: readlinkSync(at) } : { kind: 'read-only', at, source: at },
    ];
  });
  return [{ kind: 'frame', at: '/' }, ...entries, ...PRIVATE];
}

/** Lays what is allowed, the workspace's view and what is hidden over `base`, in the order in which to mount them. */
export function layOut(
  base: readonly Mount[],
  { root, outsideGit, allowed, readable, hidden, secrets }: Reach,
  view: string,
): Mount[] {
  const isAllowed = (path: string): boolean => allowed.some((directory) => isWithin(path, directory));
  const mounts = new Map<string, Mount>();
  const add = (mount: Mount): void => {
    if (!isWithin(mount.at, root)) mounts.set(mount.at, mount);
  };
  const covering = (path: string): Mount | undefined =>
    mounts.get(path) ?? (path === '/' ? undefined : covering(dirname(path)));

  for (const at of readable) if (!isAllowed(at)) add({ kind: 'read-only', at, source: at });
  for (const mount of base) {
    const isReplaced = isAllowed(mount.at) || (readable.includes(mount.at) && mount.kind !== 'own');
    if (PRIVATE.includes(mount) ? !readable.includes(mount.at) : !isReplaced && mount.kind !== 'link') add(mount);
  }
  for (const at of allowed) add({ kind: 'writable', at, source: at });
  // What is read-only inside an allowed directory stays so.
  for (const at of readable) if (isAllowed(at) && !allowed.includes(at)) add({ kind: 'read-only', at, source: at });
  mounts.set(root, { kind: 'view', at: root, source: view });
  if (outsideGit !== undefined) mounts.set(outsideGit, { kind: 'view', at: outsideGit, source: view + OUTSIDE_GIT });

  const showsHost = (mount: Mount | undefined): boolean =>
    mount !== undefined && 'source' in mount && mount.kind !== 'own';
  // Where the host's files show, so do its own links.
  for (const link of base.filter(({ kind }) => kind === 'link').sort((a, b) => depth(a.at) - depth(b.at))) {
    const above = covering(link.at);
    const holdsMount = [...mounts.keys()].some((at) => isWithin(at, link.at));
    if (!holdsMount && !showsHost(above) && above?.kind !== 'link') add(link);
  }

  // A mount point can't be renamed. So a command can't move a path away from where the next run will protect it.
  const pinParents = (path: string): void => {
    for (let at = dirname(path); at !== '/'; at = dirname(at)) {
      const above = covering(at);
      if (above?.kind === 'writable' && isAllowed(at)) add({ kind: 'writable', at, source: at });
    }
  };
  pinParents(root);
  // Another workspace's mount is not looked at, since its server may be dead.
  const workspaces = sluiceMounts().map(({ dir }) => dir);
  const named = [...allowed, ...readable];
  for (const at of [...new Set([...hidden, ...secrets, ...workspaces])].toSorted()) {
    if (!showsHost(covering(at)) || isWithin(at, root) || named.includes(at)) continue;
    const stat = lstatSync(workspaces.includes(at) ? '/' : at, { throwIfNoEntry: false });
    if (!stat) {
      // SQLite makes its side files when it needs them. Anything else that is missing must not be planted.
      if (!isAllowed(at) || /-(wal|shm|journal)$/.test(at)) continue;
      mkdirSync(at, { recursive: true, mode: 0o700 });
    }
    pinParents(at);
    for (const inner of mounts.values()) {
      const isNamed = named.some((path) => isWithin(path, at) && isWithin(inner.at, path));
      if (inner.kind !== 'view' && !isNamed && isWithin(inner.at, at)) mounts.delete(inner.at);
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
