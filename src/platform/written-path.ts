import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** A path as a person writes it in a file that lies in `directory`: relative to that file, or from `~`. */
export function resolveWritten(path: string, directory: string): string {
  return resolve(directory, /^~(\/|$)/.test(path) ? join(homedir(), path.slice(1)) : path);
}
