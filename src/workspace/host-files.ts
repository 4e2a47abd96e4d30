import { closeSync, constants, fstatSync, fsyncSync, ftruncateSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { contentsIn } from '../fs/overlay/project.js';
import { isHole, piecesOf } from '../fs/overlay/steady-read.js';
import { flushSync, READ_NO_LINK } from '../platform/files.js';
import { syncFilesystem } from '../platform/linux/syncfs.js';
import { IS_LINUX } from '../platform/platform.js';

const FEW_FILES = 32;

/** Makes a private file, with holes for long runs of zeros. */
export async function writeNewFile(
  file: string | Buffer,
  pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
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
  } finally {
    closeSync(fd);
  }
}

function* piecesIn(file: string | Buffer): Generator<Uint8Array> {
  const fd = openSync(file, READ_NO_LINK);
  try {
    yield* piecesOf(contentsIn(fd), fstatSync(fd).size);
  } finally {
    closeSync(fd);
  }
}

/** Gives a file the contents of another, and keeps all else that it has. */
export function rewriteInPlace(file: string | Buffer, source: string): void {
  const fd = openSync(file, constants.O_WRONLY | constants.O_TRUNC | constants.O_NOFOLLOW);
  try {
    for (const piece of piecesIn(source)) writeFileSync(fd, piece);
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** Whether `whole` begins with all of `file`. */
export function isStartOf(file: string | Buffer, whole: string): boolean {
  const others = piecesIn(whole);
  try {
    for (const piece of piecesIn(file)) {
      const other: Uint8Array | undefined = others.next().value;
      if (!other || Buffer.compare(piece, other.subarray(0, piece.length)) !== 0) return false;
    }
    return true;
  } finally {
    others.return(undefined);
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
