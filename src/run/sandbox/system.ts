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

/** Of the system's directories, those that hold no one's work, as /usr/src/app or /opt/app may. */
export const ESSENTIAL = /^(\/usr(\/local)?)?(\/(etc|s?bin|lib\w*|share|include)(\/.*)?)?$/;

/** Whether every command sees this real path, wherever its project and home directory lie. */
export function isSystem(path: string): boolean {
  if (IS_MAC) return ESSENTIAL.test(path);
  return ESSENTIAL.test(path) || WIDER_SYSTEM.some((directory) => directory !== '/opt' && isWithin(path, directory));
}
