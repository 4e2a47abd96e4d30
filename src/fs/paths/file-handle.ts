import { invalidArgument } from '../../base/errors.js';
import type { Handle, Ino } from '../vfs.js';
import { checkCount, MAX_READ_BYTES } from './arguments.js';
import type { Step } from './path-call.js';
import type { PathOps } from './path-ops.js';
import { type Stats, toStats } from './stats.js';

/**
 * A file by inode, so the handle follows a rename. It keeps nothing open and needs no closing: each call is atomic and
 * is checked against the policy by itself, and once the file is deleted each call fails with ESTALE.
 */
export interface FileHandle {
  pread(offset: number, size: number): Promise<Buffer>;
  pwrite(offset: number, data: Uint8Array): Promise<void>;
  truncate(size: number): Promise<void>;
  /** Resolves once all that the workspace has been given is on the disk. */
  fsync(): Promise<void>;
  fstat(): Promise<Stats>;
}

export function fileHandle(ino: Ino, step: Step, fsync: () => Promise<void>): FileHandle {
  const whileOpen = async <T>(ops: PathOps, write: boolean, work: (handle: Handle) => Promise<T>): Promise<T> =>
    ops.using(await ops.vfs.open(ops.caller, ino, { read: !write, write, isBrief: true }), work);
  return {
    pread: (offset, size) =>
      step('read', async (ops) => {
        checkCount(offset, 'offset');
        checkCount(size, 'size');
        const left = (await ops.vfs.getattr(ops.caller, ino)).size - offset;
        const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(size, left, MAX_READ_BYTES)));
        return bytes.subarray(0, await whileOpen(ops, false, (handle) => ops.vfs.read(handle, offset, bytes)));
      }),
    pwrite: (offset, data) =>
      step('write', async (ops) => {
        checkCount(offset, 'offset');
        if (!(data instanceof Uint8Array)) throw invalidArgument('The data must be bytes.');
        await whileOpen(ops, true, (handle) => ops.vfs.write(handle, offset, data));
      }),
    truncate: (size) =>
      step('write', async (ops) => {
        checkCount(size, 'size');
        await ops.vfs.setattr(ops.caller, ino, { size });
      }),
    fsync,
    fstat: () => step('read', async (ops) => toStats(await ops.vfs.getattr(ops.caller, ino))),
  };
}
