// The profile for sandbox-exec. Of the rules for one operation, the last that matches wins.
import { ancestorsOf, isWithin, pathParts } from '../../../base/paths.js';

/** Real paths, each with all that is below it. Where two overlap, the deeper decides; then hidden, writable, readable. */
export interface Grants {
  readonly readable: readonly string[];
  readonly writable: readonly string[];
  readonly hidden: readonly string[];
  /** The host's network but for some loopback ports, or one loopback port alone, or none. */
  readonly network: { readonly allBut: readonly number[] } | { readonly only: number | undefined };
}

const READ = 'file-read* file-clone';
const WRITE = 'file-write* file-link';
/** Seatbelt knows /Users and its like by their short names, which a real path need not use. */
const DATA_VOLUME = /^\/System\/Volumes\/Data(?=\/)/;

const filters = (kind: string, names: string): string =>
  names
    .split(/\s+/)
    .map((name) => `(${kind} "${name}")`)
    .join(' ');

// No service that opens programs, holds the keychain or writes settings is named, since each acts outside the sandbox.
// `(deny default)` is known to leave some operations open, so those are denied by name.
const BASE = `(version 1)
(deny default)
(deny process-info* file-link file-clone)
(allow process-exec process-fork file-map-executable ipc-posix-sem ipc-posix-shm user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read ${filters('sysctl-name-prefix', 'hw. machdep. kern.os kern.max kern.proc.pid. kern.proc.pgrp. net.routetable. sysctl.')})
(allow sysctl-read ${filters(
  'sysctl-name',
  `kern.argmax kern.bootargs kern.boottime kern.hostname kern.ngroups kern.secure_kernel kern.usrstack64 kern.version
  security.mac.lockdown_mode_state vm.loadavg`,
)})
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup ${filters(
  'global-name',
  `com.apple.bsd.dirhelper com.apple.logd com.apple.system.logger com.apple.system.notification_center
  com.apple.system.opendirectoryd.libinfo com.apple.system.opendirectoryd.membership com.apple.PowerManagement.control`,
)})
(allow system-socket (socket-domain AF_UNIX))
(allow file-read* ${filters('literal', '/ /etc /tmp /var')})`;

const DEVICES = filters('literal', '/dev/null /dev/zero /dev/tty /dev/ptmx /dev/dtracehelper');
const TERMINALS = '(regex #"^/dev/ttys[0-9]+$")';

// Other terminals can't be opened, and none can be typed into.
// F_MAKECOMPRESSED and F_TRANSFEREXTENTS would change a file that is open only for reading.
const LAST = `(allow pseudo-tty)
(allow file-read* (subpath "/dev"))
(allow file-write-data file-ioctl ${DEVICES} (subpath "/dev/fd"))
(allow file-ioctl ${TERMINALS})
(deny file-read-data ${TERMINALS})
(allow file-read-data file-write* (require-all ${TERMINALS} (extension "com.apple.sandbox.pty")))
(deny file-ioctl (ioctl-command TIOCSTI))
(deny system-fcntl (fcntl-command 80 110))`;

const HOST_NETWORK = `(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup ${filters(
  'global-name',
  `com.apple.dnssd.service com.apple.networkd com.apple.ocspd com.apple.trustd.agent
  com.apple.SystemConfiguration.configd com.apple.SystemConfiguration.DNSConfiguration`,
)})`;

/** The options for sandbox-exec. Every path is a parameter, so no path is ever read as part of the profile. */
export function profileOptions(grants: Grants): string[] {
  const names = new Map<string, string>();
  const parameter = (path: string): string => {
    if (!names.has(path)) names.set(path, `PATH_${names.size}`);
    return `(param "${names.get(path)}")`;
  };
  const profile = [BASE, ...networkRules(grants.network), ...fileRules(grants, parameter), LAST].join('\n');
  return ['-p', profile, ...[...names].map(([path, name]) => `-D${name}=${path}`)];
}

function networkRules(network: Grants['network']): string[] {
  const loopback = (port: number): string => `network-outbound (remote ip "localhost:${port}")`;
  if ('allBut' in network) return [HOST_NETWORK, ...network.allBut.map((port) => `(deny ${loopback(port)})`)];
  return network.only === undefined ? [] : [`(allow ${loopback(network.only)})`];
}

function fileRules(grants: Grants, parameter: (path: string) => string): string[] {
  const areas = (['readable', 'writable', 'hidden'] as const)
    .flatMap((access) => [...new Set(grants[access])].map((path) => ({ access, path: path.replace(DATA_VOLUME, '') })))
    .sort((a, b) => pathParts(a.path).length - pathParts(b.path).length);
  const rules = areas.flatMap(({ access, path }) => {
    const below = `(subpath ${parameter(path)})`;
    if (access === 'readable') return `(allow ${READ} ${below})`;
    const verdict = access === 'hidden' ? 'deny' : 'allow';
    return [
      `(${verdict} ${READ} ${WRITE} ${below})`,
      `(${verdict} network-bind network-inbound (local unix-socket ${below}))`,
      `(${verdict} network-outbound (remote unix-socket ${below}))`,
    ];
  });
  const onTheWay = (kept: typeof areas): string[] => [...new Set(kept.flatMap(({ path }) => [...ancestorsOf(path)]))];
  const isWritable = (path: string): boolean =>
    areas.some((area) => area.access === 'writable' && isWithin(path, area.path));
  // Programs resolve their own paths, name by name.
  const crossed = onTheWay(areas.filter(({ access }) => access !== 'hidden'));
  // A rule goes by the path, so what it hides must not be moved from under it.
  const pinned = onTheWay(areas.filter(({ access }) => access === 'hidden')).filter(isWritable);
  return [
    ...rules,
    ...crossed.map((path) => `(allow file-read-metadata (literal ${parameter(path)}))`),
    ...pinned.map((path) => `(deny file-write-unlink (literal ${parameter(path)}))`),
  ];
}
