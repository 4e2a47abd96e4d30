import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

/** Where `path` really is, or nothing if it can't be reached. */
export function realPath(path: string): string | undefined {
  try {
    // Many that are asked about are missing, and an error is slow to make.
    return existsSync(path) ? realpathSync.native(path) : undefined;
  } catch {
    return undefined;
  }
}

/** Where an absolute path really is, or would be once it is made. */
export function realPathOfFuture(path: string): string {
  return realPath(path) ?? join(realPathOfFuture(dirname(path)), basename(path));
}
