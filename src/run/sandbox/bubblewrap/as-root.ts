// What a project's command needs when root starts it. It is root on the host, but has no capability over the host.
import { existsSync, lstatSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { ancestorsOf } from '../../../base/paths.js';
import { sysctl } from '../../../platform/linux/proc-stat.js';
import type { Mount } from '../spec.js';
import type { Identity } from './accounts.js';

const REAL_BUBBLEWRAP = '/run/sluice/bwrap';

// A fresh /proc would let the host's root write the kernel's settings, so the kernel refuses one. And bubblewrap makes
// no user namespace for root unless it is told to.
const NESTED = `#!/usr/bin/perl -t
$SIG{__WARN__} = sub {};
my @words = ('--unshare-user');
while (@ARGV && $ARGV[0] ne '--') { my $word = shift; push @words, $word eq '--proc' ? ('--bind', '/proc') : $word }
exec '${REAL_BUBBLEWRAP}', @words, @ARGV;
`;

export const hasUserNamespaces = (): boolean => sysctl('user/max_user_namespaces') !== '0';

/** For root to be `identity` in a user namespace. To make a further one, user 0 needs this capability in it. */
export function identityOptions({ uid, gid }: Identity): string[] {
  return ['--unshare-user', '--uid', `${uid}`, '--gid', `${gid}`, ...(uid === 0 ? ['--cap-add', 'CAP_SETFCAP'] : [])];
}

/** Root's id alone, without any capability, is enough to write these. `core_pattern` would have the kernel run a program. */
export function kernelSettings(): Mount[] {
  const paths = ['sys', 'sysrq-trigger', 'acpi', 'asound', 'fs', 'scsi'].map((name) => `/proc/${name}`);
  return paths.filter((at) => existsSync(at)).map((at) => ({ kind: 'read-only', at, source: at }));
}

/** Lets an agent's own bubblewrap start. `fileWith` makes a file of this run's. */
export function nestingMounts(bwrap: string, fileWith: (text: string) => string): Mount[] {
  return [
    { kind: 'read-only', at: REAL_BUBBLEWRAP, source: bwrap },
    { kind: 'read-only', at: bwrap, source: fileWith(NESTED) },
  ];
}

/** What only root may read of the system's settings: password hashes, host keys and the like. */
export function rootsOwn(directory = '/etc'): string[] {
  return readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const path = join(directory, entry.name);
    const stat = entry.isSymbolicLink() ? undefined : lstatSync(path, { throwIfNoEntry: false });
    if (!stat) return [];
    if ((stat.mode & 0o004) === 0) return stat.uid === 0 && stat.size > 0 ? path : [];
    return stat.isDirectory() ? rootsOwn(path) : [];
  });
}

/** Whether root without its capabilities can get there, which it can't into a user's closed home. */
export function isReachable(path: string): boolean {
  return [...ancestorsOf(path)].every((directory) => {
    const { uid, mode } = statSync(directory);
    return (mode & (uid === 0 ? 0o100 : 0o001)) !== 0;
  });
}
