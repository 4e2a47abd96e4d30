import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const KEY = '5a'.repeat(32);
export const LARGE = Buffer.alloc(70_000, 'more than one chunk ');

export function writeProject(directory, edited = 'one\ntwo\nthree\nfour\n') {
  mkdirSync(join(directory, 'old'), { recursive: true });
  const files = { 'edited.txt': edited, 'deleted.txt': 'deleted\n', 'kept.txt': 'kept\n', 'old/moved.txt': 'moved\n' };
  for (const [path, text] of Object.entries(files)) writeFileSync(join(directory, path), text, { mode: 0o644 });
  return directory;
}
