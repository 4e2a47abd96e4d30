import { closeSync, openSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { lastErrno, libcFunction } from './libc.js';

const syncfs = libcFunction('int syncfs(int fd)');

/** Writes out the whole filesystem that holds `directory`: far quicker than an fsync for each of many files. */
export function syncFilesystem(directory: string): void {
  const fd = openSync(directory, 'r');
  try {
    if (syncfs(fd) === 0) return;
    const code = getSystemErrorName(-lastErrno());
    throw Object.assign(new Error(`${code}: could not write to the disk`), { code });
  } finally {
    closeSync(fd);
  }
}
