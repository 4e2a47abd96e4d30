// The host's side of an inject: what there is to copy, and its bytes.

import {
  accessSync,
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readSync,
  realpathSync,
  type Stats,
} from 'node:fs';
import { basename, resolve } from 'node:path';
import { errorCode, errorMessage, SluiceError } from '../base/errors.js';
import { decodeName } from '../base/names.js';
import { hostPath } from '../fs/overlay/host-path.js';
import { CHANNEL } from '../fs/policy/policy.js';
import { mayBeWithin, READ_NO_LINK } from '../platform/files.js';
import { LOCAL_DIRECTORY } from '../workspace/catalog/home.js';

const PIECE_BYTES = 4 * 2 ** 20;

export interface Item {
  /** Where it goes, from the workspace's root. */
  readonly path: string;
  readonly source: string;
  readonly stats: Stats;
}

/** Finds everything first, parents before children, so that a wrong path changes nothing. */
export function listSources(sources: readonly string[], privatePaths: readonly string[]): Item[] {
  const items: Item[] = [];
  const isPrivate = (source: string): boolean => privatePaths.some((secret) => mayBeWithin(source, secret));
  let current = '';
  const visit = (source: string, path: string): void => {
    current = source;
    const stats = lstatSync(hostPath(source));
    if (stats.isFile()) accessSync(hostPath(source), constants.R_OK);
    else if (!stats.isDirectory() && !stats.isSymbolicLink()) throw new Error('it is a pipe, a socket or a device');
    items.push({ path, source, stats });
    for (const name of stats.isDirectory() ? readdirSync(hostPath(source), 'buffer').map(decodeName) : []) {
      if (name !== LOCAL_DIRECTORY && !isPrivate(`${source}/${name}`)) visit(`${source}/${name}`, `${path}/${name}`);
    }
  };
  const names = new Set<string>();
  try {
    for (const source of sources) {
      current = source;
      const name = source === '' ? '' : basename(resolve(source));
      if (name === '') throw new Error('it has no name to go under');
      if (names.has(name)) throw new Error(`another input is also named ${name}`);
      names.add(name);
      // A link that is named is followed. Links inside a directory stay links.
      const real = realpathSync(source);
      if (isPrivate(real)) throw new Error("it is one of Sluice's own files");
      visit(real, `${CHANNEL.input}/${name}`);
    }
  } catch (error) {
    const cause = errorCode(error) === 'ENOENT' ? 'it does not exist' : errorMessage(error);
    throw new SluiceError(
      errorCode(error) ?? 'EINVAL',
      `Cannot inject ${current}: ${cause}. Nothing was injected.`,
      'Give files and directories that you can read, each with a name of its own.',
    );
  }
  return items;
}

/** Throws at the end if the file was written meanwhile, since the pieces may then be of no one version. */
export function* readSource({ source }: Item): Generator<Buffer> {
  const fd = openSync(hostPath(source), READ_NO_LINK);
  try {
    const before = fstatSync(fd);
    for (let count = 1; count > 0; ) {
      // A file of /proc claims to be empty.
      const buffer = Buffer.allocUnsafe(Math.min(PIECE_BYTES, before.size || 4096));
      count = readSync(fd, buffer);
      if (count > 0) yield buffer.subarray(0, count);
    }
    const after = fstatSync(fd);
    if (after.size !== before.size || after.mtimeMs !== before.mtimeMs) throw new Error('it changed while it was read');
  } finally {
    closeSync(fd);
  }
}
