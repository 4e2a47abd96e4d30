import { execFileSync } from 'node:child_process';
import { mountTable as linuxMountTable } from './linux/mount-table.js';
import { IS_LINUX, IS_MAC } from './platform.js';

export interface HostMount {
  readonly dir: string;
  readonly type: string;
  readonly source: string;
  /** On Linux. All binds of one filesystem share it. */
  readonly device?: string;
}

/** How the source of each of Sluice's own NFS mounts begins. */
export const NFS_SOURCE = { host: '127.0.0.1', pathPrefix: '/sluice-' } as const;

/** The mounts that this process sees. Reading the table touches none of them. */
export function mountTable(): HostMount[] {
  if (IS_LINUX) return linuxMountTable();
  if (!IS_MAC) return [];
  const lines = execFileSync('/sbin/mount', [], { cwd: '/', encoding: 'utf8' }).split('\n');
  return lines.flatMap((line) => {
    const [, source = '', dir, type = ''] = /^(.*?) on (\/.*) \((\w+)[^()]*\)$/s.exec(line) ?? [];
    return dir === undefined ? [] : { dir, type, source };
  });
}

export const sluiceMounts = (): HostMount[] =>
  mountTable().filter(
    ({ type, source }) =>
      type === 'fuse.sluice' || (type === 'nfs' && source.startsWith(`${NFS_SOURCE.host}:${NFS_SOURCE.pathPrefix}`)),
  );

/** The device of the topmost of Sluice's mounts on a directory. */
export const deviceAt = (directory: string): string | undefined =>
  sluiceMounts().findLast(({ dir }) => dir === directory)?.device;

/** Where this process sees one of Sluice's filesystems, which may have been bound or moved. */
export const placesOf = (device: string): string[] =>
  sluiceMounts().flatMap((mount) => (mount.device === device ? mount.dir : []));

export const isMounted = (directory: string): boolean => sluiceMounts().some(({ dir }) => dir === directory);
