// The profile for sandbox-exec. Of the rules for one operation, the last that matches wins.
import { allAbove, isWithin, pathParts } from '../../../base/paths.js';

/** Real paths, each with all that is below it. Where two overlap, the deeper decides; then hidden, writable, readable. */
export interface FileGrants {
  readonly readable: readonly string[];
  readonly writable: readonly string[];
  readonly hidden: readonly string[];
  /** Links that may be followed, though not to anything that is closed. */
  readonly links: readonly string[];
}

/** The host's network or only its loopback, each but for some loopback ports; or some loopback ports alone. */
export type NetworkGrant =
  | { readonly kind: 'host' | 'loopback'; readonly closed: readonly number[] }
  | { readonly kind: 'ports'; readonly open: readonly number[] };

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

// Without trustd, programs that check certificates through the system, as Go's do, can't use TLS.
const LOOPBACK = `(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote tcp "localhost:*"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))`;

/** The options for sandbox-exec. Every path is a parameter, so no path is ever read as part of the profile. */
export function profileOptions(files: FileGrants, network: NetworkGrant): string[] {
  const names = new Map<string, string>();
  const parameter = (path: string): string => {
    if (!names.has(path)) names.set(path, `PATH_${names.size}`);
    return `(param "${names.get(path)}")`;
  };
  const profile = [BASE, ...networkRules(network), ...fileRules(files, parameter), LAST].join('\n');
  return ['-p', profile, ...[...names].map(([path, name]) => `-D${name}=${path}`)];
}

function networkRules(network: NetworkGrant): string[] {
  const protocol = network.kind === 'host' ? 'ip' : 'tcp';
  const loopback = (port: number): string => `network-outbound (remote ${protocol} "localhost:${port}")`;
  if (network.kind === 'ports') return network.open.map((port) => `(allow ${loopback(port)})`);
  return [
    network.kind === 'host' ? HOST_NETWORK : LOOPBACK,
    ...network.closed.map((port) => `(deny ${loopback(port)})`),
  ];
}

function fileRules(grants: FileGrants, parameter: (path: string) => string): string[] {
  const areas = (['readable', 'writable', 'hidden'] as const)
    .flatMap((access) => [...new Set(grants[access])].map((path) => ({ access, path: path.replace(DATA_VOLUME, '') })))
    .sort((a, b) => pathParts(a.path).length - pathParts(b.path).length);
  const isWritable = (path: string): boolean =>
    areas.some((area) => area.access === 'writable' && isWithin(path, area.path));
  const rules = areas.flatMap(({ access, path }) => {
    const below = `(subpath ${parameter(path)})`;
    if (access === 'readable')
      return [`(allow ${READ} ${below})`, ...(isWritable(path) ? [`(deny ${WRITE} ${below})`] : [])];
    const verdict = access === 'hidden' ? 'deny' : 'allow';
    return [
      `(${verdict} ${READ} ${WRITE} ${below})`,
      `(${verdict} network-bind network-inbound (local unix-socket ${below}))`,
      `(${verdict} network-outbound (remote unix-socket ${below}))`,
    ];
  });
  const shown = areas.flatMap(({ access, path }) => (access === 'hidden' ? [] : path));
  // Programs resolve their own paths, name by name.
  const crossed = [...new Set([...allAbove([...shown, ...grants.links]), ...grants.links])];
  // A rule goes by the path, so nothing may be moved from under one. Nor may a link take the place of the private home.
  const ruled = areas.map(({ path }) => path);
  const pinned = [...new Set([...allAbove(ruled), ...ruled])].filter(isWritable);
  return [
    ...rules,
    ...crossed.map((path) => `(allow file-read-metadata (literal ${parameter(path)}))`),
    ...pinned.map((path) => `(deny file-write-unlink (literal ${parameter(path)}))`),
  ];
}
