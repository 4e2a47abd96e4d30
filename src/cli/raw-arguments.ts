import { readFileSync } from 'node:fs';
import { decodeName } from '../base/names.js';
import { IS_LINUX } from '../platform/platform.js';

/** Node puts U+FFFD for bytes that aren't UTF-8, which makes a file's name another's. Linux still has the bytes. */
export function withRawNames(argv: readonly string[]): string[] {
  if (!IS_LINUX || !argv.some((word) => word.includes('\uFFFD'))) return [...argv];
  const words = readFileSync('/proc/self/cmdline', 'latin1').split('\0').slice(0, -1);
  const own = words.slice(words.length - (argv.length - 2));
  return [...argv.slice(0, 2), ...own.map((word) => decodeName(Buffer.from(word, 'latin1')))];
}
