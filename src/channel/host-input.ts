// The host's side of an inject: what there is to copy, and its bytes.

import {
  accessSync,
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  readSync,
  realpathSync,
} from 'node:fs';
import { basename, resolve } from 'node:path';
import { errorCode, errorMessage, SluiceError } from '../base/errors.js';
import { decodeName } from '../base/names.js';
import type { Source } from '../client/sources.js';
import { isDirectory, typeOf } from '../fs/mode.js';
import { CHANNEL } from '../fs/policy/policy.js';
import { mayBeWithin, READ_NO_LINK } from '../platform/files.js';
import { hostPath } from '../platform/host-path.js';
import { LOCAL_DIRECTORY } from '../workspace/catalog/home.js';
import type { InputItem } from './channel.js';

/** Without setuid and its like, and readable by the agent, who owns the file. */
export const injectedMode = (mode: number): number => (mode & 0o777) | (isDirectory({ mode }) ? 0o700 : 0o400);

/** Finds everything first, parents before children, so that a wrong path changes nothing. */
export function listInput(sources: readonly string[], privatePaths: readonly string[]): InputItem[] {
  const items: InputItem[] = [];
  const isPrivate = (source: string): boolean => privatePaths.some((secret) => mayBeWithin(source, secret));
  let current = '';
  const visit = (source: string, path: string): void => {
    current = source;
    const stats = lstatSync(hostPath(source));
    if (stats.isFile()) accessSync(hostPath(source), constants.R_OK);
    else if (!stats.isDirectory() && !stats.isSymbolicLink()) throw new Error('it is a pipe, a socket or a device');
    items.push({ path, source, mode: typeOf(stats) | injectedMode(stats.mode), size: stats.isFile() ? stats.size : 0 });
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
      const real = decodeName(realpathSync.native(hostPath(source), 'buffer'));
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

export const readInputLink = ({ source }: InputItem): string => decodeName(readlinkSync(hostPath(source), 'buffer'));

/** Reads to the end and not by size, since a file of /proc claims to be empty. */
export function readInput(file: InputItem): Buffer {
  const { fd, unchanged } = openUnchanging(file);
  try {
    return unchanged(readFileSync(fd));
  } finally {
    closeSync(fd);
  }
}

export function openInput(file: InputItem): Required<Source> {
  const { fd, size, unchanged } = openUnchanging(file);
  return {
    size,
    read: async (offset, into) => unchanged(readSync(fd, into, 0, into.length, offset)),
    close: async () => closeSync(fd),
  };
}

/** `unchanged` throws if the file was written since it was opened, since what was read may then mix two versions. */
function openUnchanging({ source }: InputItem) {
  const fd = openSync(hostPath(source), READ_NO_LINK);
  const { size, mtimeMs } = fstatSync(fd);
  const unchanged = <T>(result: T): T => {
    const now = fstatSync(fd);
    if (now.size === size && now.mtimeMs === mtimeMs) return result;
    throw new Error('it changed while it was read');
  };
  return { fd, size, unchanged };
}
