import { closeSync, existsSync, openSync, renameSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import type { SqliteFile } from '../storage/sqlite/file.js';
import { flushToDisk } from './host-files.js';

/** `wanted`, or else `wanted-2` and so on. */
export function unusedPath(wanted: string): string {
  let path = wanted;
  for (let n = 2; existsSync(path); n++) path = `${wanted}-${n}`;
  return path;
}

/** Copies a file between two transactions, and resolves to the copy's path. A copy under that name is always whole. */
export async function backUp(file: SqliteFile, wanted: string): Promise<string> {
  const partial = `${wanted}.partial`;
  try {
    for (const left of [partial, `${partial}-journal`]) rmSync(left, { force: true });
    closeSync(openSync(partial, 'wx', 0o600));
    file.run('VACUUM INTO ?', [partial]);
    flushToDisk([partial], partial);
    const backup = unusedPath(wanted);
    renameSync(partial, backup);
    flushToDisk([dirname(backup)], backup);
    return backup;
  } finally {
    rmSync(partial, { force: true });
  }
}
