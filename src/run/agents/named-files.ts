// What the person's settings for an agent lead to. A hook that guards would guard nothing without its script.
import { statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { entriesOf } from '../../platform/files.js';
import { isProgram } from '../../platform/programs.js';
import { realPath } from '../../platform/real-path.js';
import { resolveWritten } from '../../platform/written-path.js';
import { isRecord } from '../secrets/scrub.js';
import { pathsOf } from '../sharing/places.js';

const SCRIPT = /\.([cm]?[jt]s|py|rb|pl|(ba|z)?sh)$/;
const RUNS = /^(command|args|notify)$/;

const isFile = (path: string): boolean => realPath(path) !== undefined && statSync(path).isFile();

/** The scripts that settings run, and the instructions that they name. Any other path may be that of a secret. */
export function filesNamedIn(value: unknown, file: string, key = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => filesNamedIn(item, file, key));
  if (isRecord(value)) return Object.entries(value).flatMap(([name, item]) => filesNamedIn(item, file, name));
  if (typeof value !== 'string') return [];
  if (/(instructions|prompt|config)_file$/.test(key) && /\.(md|txt)$/.test(value))
    return [resolveWritten(value, dirname(file))].filter(isFile);
  const words = RUNS.test(key) ? value.replace(/["'{}]/g, '').split(/[\s;&|]+/) : [];
  return words
    .flatMap((word) => (/^[~/$]/.test(word) && !/[*(]/.test(word) ? pathsOf(word) : []))
    .filter((path) => isFile(path) && (SCRIPT.test(path) || isProgram(path)));
}

/** What `@other.md` brings into a file of instructions. */
export const filesImportedBy = (text: string, file: string): string[] =>
  [...text.matchAll(/(?<!\S)@(\S+\.md)\b/g)].map(([, path = '']) => resolveWritten(path, dirname(file))).filter(isFile);

/** The links in a directory of skills or commands, which may lead into a checkout of dotfiles. */
export const linksIn = (directory: string): string[] =>
  entriesOf(directory).flatMap((entry) => (entry.isSymbolicLink() ? join(directory, entry.name) : []));
