import { closeSync, ftruncateSync, futimesSync, openSync, writeSync } from 'node:fs';
import { flushSync } from '../host/files.js';
import { IS_LINUX } from '../host/platform.js';
import { syncFilesystem } from '../linux/syncfs.js';
import { isHole } from '../overlay/steady-read.js';
import { mtimeMsOf } from '../vfs/clock.js';
import type { Attr } from '../vfs/vfs.js';

const FEW_FILES = 32;

/** Makes a private file, with holes for long runs of zeros. With `timesFrom`, it gets that inode's mtime. */
export async function writeNewFile(
  file: string | Buffer,
  pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  timesFrom?: Pick<Attr, 'mtime' | 'mtimeNsec'>,
): Promise<void> {
  const fd = openSync(file, 'wx', 0o600);
  try {
    let size = 0;
    for await (const piece of pieces) {
      for (let done = isHole(piece) ? piece.length : 0; done < piece.length; ) {
        done += writeSync(fd, piece, done, piece.length - done, size + done);
      }
      size += piece.length;
    }
    ftruncateSync(fd, size);
    const mtime = timesFrom && new Date(mtimeMsOf(timesFrom));
    if (mtime && !Number.isNaN(mtime.getTime())) futimesSync(fd, mtime, mtime);
  } finally {
    closeSync(fd);
  }
}

/** Makes files and directories durable. They are all on the filesystem of `within`. */
export function flushToDisk(paths: readonly (string | Buffer)[], within: string): void {
  if (paths.length > FEW_FILES && IS_LINUX) {
    syncFilesystem(within);
    return;
  }
  for (const path of paths) flushSync(path);
}
