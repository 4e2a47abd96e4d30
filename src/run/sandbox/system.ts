// The parts of the machine that every command may read.
import { isWithin } from '../../base/paths.js';
import { IS_MAC } from '../../platform/platform.js';

/** What programs can't do without. */
export const BASE_SYSTEM = /^\/(usr|etc|s?bin|lib(32|64|x32)?)(\/|$)/;

/** A project's command gets these too: other kinds of packages, and what package managers and drivers record. */
export const WIDER_SYSTEM: readonly string[] = [
  ...['/opt', '/sys', '/nix/store', '/gnu/store', '/snap', '/run/opengl-driver'],
  ...['dpkg', 'rpm', 'pacman', 'ca-certificates', 'gems', 'ghc', 'texmf'].map((name) => `/var/lib/${name}`),
  '/var/cache/fontconfig',
];

const MAC_PREFIXES = ['/opt/homebrew', '/opt/local', '/usr/local'];

/** A package manager's whole prefix can be shared as a toolchain, but its services keep their databases here. */
export const MAC_SERVICE_DATA: readonly string[] = MAC_PREFIXES.map((prefix) => `${prefix}/var`);

/** What every command on macOS may read: Apple's programs and libraries, and the package managers'. */
export const MAC_SYSTEM: readonly string[] = [
  ...`/bin /sbin /usr/bin /usr/sbin /usr/lib /usr/libexec /usr/share /private/etc /private/var/select
  /private/var/db/timezone /private/var/db/xcode_select_link /System/Library /System/Cryptexes
  /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Developer /Library/Frameworks /Library/Java /Library/Perl
  /Library/Ruby /Library/Preferences/com.apple.dt.Xcode.plist /Applications/Xcode.app /nix/store`.split(/\s+/),
  ...MAC_PREFIXES.flatMap((prefix) =>
    'bin Cellar etc include lib libexec opt sbin share'.split(' ').map((name) => `${prefix}/${name}`),
  ),
];

/** Of the system's directories, those that hold no one's work, as /usr/src/app or /opt/app may. */
export const ESSENTIAL = /^(\/usr(\/local)?)?(\/(etc|s?bin|lib\w*|share|include)(\/.*)?)?$/;

/** Whether every command sees this real path, wherever its project and home directory lie. */
export function isSystem(path: string): boolean {
  if (IS_MAC) return MAC_SYSTEM.some((directory) => isWithin(path, directory));
  return ESSENTIAL.test(path) || WIDER_SYSTEM.some((directory) => directory !== '/opt' && isWithin(path, directory));
}
