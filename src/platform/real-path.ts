import { realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

/** Where `path` really is, or nothing if it can't be reached. */
export function realPath(path: string): string | undefined {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}

/** Where an absolute path really is, or would be once it is made. */
export function realPathOfFuture(path: string): string {
  return realPath(path) ?? join(realPathOfFuture(dirname(path)), basename(path));
}
