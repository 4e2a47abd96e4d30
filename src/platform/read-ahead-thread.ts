// The thread of `read-ahead.ts`.
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { parentPort } from 'node:worker_threads';
import { READ_NO_LINK } from './files.js';
import { hostPath } from './host-path.js';
import { readXattrs } from './linux/file-calls.js';
import { hasWriters } from './linux/lease.js';
import type { Answer, Wanted } from './read-ahead.js';

function readWhole({ path, size, version, withoutXattrs }: Wanted, into: Uint8Array): boolean {
  const file = hostPath(path);
  if (withoutXattrs && readXattrs(file, (name) => name.startsWith('user.')).size > 0) return false;
  const fd = openSync(file, READ_NO_LINK);
  try {
    if (version && hasWriters(fd) !== false) return false;
    const before = version ?? fstatSync(fd, { bigint: true });
    if (size > 0 && readSync(fd, into, 0, size, 0) !== size) return false;
    const after = fstatSync(fd, { bigint: true });
    return (
      after.isFile() && Number(after.size) === size && after.ino === before.ino && after.ctimeNs === before.ctimeNs
    );
  } finally {
    closeSync(fd);
  }
}

function readAll(files: readonly Wanted[]): Answer {
  const bytes = new ArrayBuffer(files.reduce((sum, { size }) => sum + size, 0));
  let end = 0;
  const isRead = files.map((file) => {
    end += file.size;
    try {
      return readWhole(file, new Uint8Array(bytes, end - file.size, file.size));
    } catch {
      return false;
    }
  });
  return { bytes, isRead };
}

parentPort?.on('message', (files: readonly Wanted[] | null) => {
  if (!files) return parentPort?.close();
  const answer = readAll(files);
  parentPort?.postMessage(answer, [answer.bytes]);
});
