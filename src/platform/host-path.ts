import { encodeName } from '../base/names.js';

/** A path as `node:fs` takes it, which for a name that isn't UTF-8 means bytes. */
export function hostPath(path: string): string | Buffer {
  return path.isWellFormed() ? path : Buffer.from(encodeName(path));
}
