import { realpathSync } from 'node:fs';

/** Where `path` really is, or nothing if it can't be reached. */
export function realPath(path: string): string | undefined {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}
