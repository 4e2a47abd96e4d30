import { type BigIntStats, lstatSync } from 'node:fs';
import { lstat, mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { errorMessage } from '../../base/errors.js';
import { READ_NO_LINK } from '../../platform/files.js';

const MAX_MEBIBYTES = 16;

export interface KeptFile {
  /** A real path on the host, and the directory that holds the command's changes to it. */
  hostRoot: string;
  layerRoot: string;
  /** From either root. */
  path: string;
  /** For a JSON object of which only these keys are kept. */
  keys?: readonly string[];
}

/**
 * Notes the state of the host's file, and returns what copies the command's version over it. Call that only when the
 * sandbox is gone, so that nothing can swap a path between its check and its use. It never rejects.
 */
export function prepareWriteBack(file: KeptFile, notice: (text: string) => void): () => Promise<void> {
  const target = join(file.hostRoot, file.path);
  const before = fingerprint(target);
  return async () => {
    try {
      const written = await readPlainFile(file.layerRoot, file.path);
      if (!written) return;
      const current = await readPlainFile(file.hostRoot, file.path);
      const contents = file.keys ? withKeys(current, written, file.keys) : written;
      if (!contents || current?.equals(contents)) return;
      if (fingerprint(target) !== before) throw new Error('it changed outside the sandbox too');
      await replace(target, contents);
    } catch (error) {
      notice(`The command's version of ${target} was not kept: ${errorMessage(error)}.`);
    }
  };
}

function fingerprint(path: string): string {
  let stat: BigIntStats | undefined;
  try {
    stat = lstatSync(path, { bigint: true, throwIfNoEntry: false });
  } catch {
    // What can't be reached can't be replaced either.
  }
  return stat ? `${stat.ino} ${stat.size} ${stat.ctimeNs}` : 'missing';
}

/** Nothing if the file is missing or deleted; an error if it, or the way to it, is anything but plain. */
async function readPlainFile(root: string, path: string): Promise<Buffer | undefined> {
  const file = join(root, path);
  let reached = root;
  for (const name of path.split('/')) {
    reached = join(reached, name);
    const stat = await lstat(reached).catch(() => undefined);
    // An overlay marks a deletion with a character device.
    if (!stat || stat.isCharacterDevice()) return undefined;
    if (!(reached === file ? stat.isFile() : stat.isDirectory())) throw new Error(`${name} is a link or special file`);
    if (reached === file && stat.size > MAX_MEBIBYTES * 2 ** 20) throw new Error(`it is over ${MAX_MEBIBYTES} MiB`);
  }
  // On macOS a process can outlive its run, and swap in a link after the checks.
  return readFile(file, { flag: READ_NO_LINK });
}

/** The host's object with the command's values for `keys`, or nothing if they are the same. */
function withKeys(current: Buffer | undefined, written: Buffer, keys: readonly string[]): Buffer | undefined {
  if (current?.equals(written)) return undefined;
  const host = current ? parseObject(current) : {};
  const command = parseObject(written);
  const changed = keys.filter((key) => key in command && JSON.stringify(command[key]) !== JSON.stringify(host[key]));
  for (const key of changed) host[key] = command[key];
  return changed.length > 0 ? Buffer.from(`${JSON.stringify(host, null, 2)}\n`) : undefined;
}

function parseObject(bytes: Buffer): Record<string, unknown> {
  try {
    const value: unknown = JSON.parse(bytes.toString());
    if (typeof value === 'object' && value !== null && !Array.isArray(value)) return value as Record<string, unknown>;
  } catch {
    // The parser's message would quote the file.
  }
  throw new Error('it is not a JSON object');
}

async function replace(target: string, contents: Buffer): Promise<void> {
  await mkdir(dirname(target), { recursive: true, mode: 0o700 });
  const draft = `${target}.sluice-${process.pid}-${process.hrtime.bigint()}`;
  try {
    await writeFile(draft, contents, { flag: 'wx', mode: 0o600, flush: true });
    await rename(draft, target);
  } finally {
    await rm(draft, { force: true });
  }
}
