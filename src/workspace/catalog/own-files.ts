// Where a workspace's own files are on this machine.
import { closeSync, existsSync, mkdirSync, openSync, realpathSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { errorCode, errorMessage, remedy, SluiceError } from '../../base/errors.js';
import { FILE_SUFFIXES, IN_MEMORY } from '../../storage/sqlite/file.js';
import { localPath, lookUpWorkspace } from './catalog.js';
import { sluiceHome } from './home.js';

interface Place {
  readonly id?: string | undefined;
  readonly path?: string | undefined;
  readonly isHereOnly?: boolean;
}

/** Returns a real path. A new file is private, since it will hold copies of private files. */
export function locateFile({ id, path, isHereOnly }: Place, create: boolean): string {
  if (path === IN_MEMORY) return path;
  if (path === undefined && id === undefined) throw new SluiceError('usage', 'A workspace needs an id or a path.');
  const ownPlace = path === undefined ? localPath(id as string) : resolve(path);
  const file = (path === undefined && !isHereOnly && lookUpWorkspace(id as string)?.path) || ownPlace;
  if (existsSync(file)) return realpathSync(file);
  if (!create)
    throw new SluiceError(
      'unknown-workspace',
      `There is no workspace ${path ?? id}.`,
      remedy('List the workspaces', 'list-workspaces'),
    );
  try {
    if (path === undefined) mkdirSync(dirname(file), { recursive: true });
    closeSync(openSync(file, 'wx', 0o600));
  } catch (error) {
    const code = errorCode(error) ?? 'EIO';
    const cure = 'Check that its directory exists, has room and may be written.';
    if (code !== 'EEXIST') throw new SluiceError(code, `${file} can't be made (${errorMessage(error)}).`, cure);
  }
  return realpathSync(file);
}

export function privatePaths(path: string, keyFile: string | undefined): string[] {
  const home = existsSync(sluiceHome()) ? realpathSync(sluiceHome()) : sluiceHome();
  const key = keyFile && statSync(keyFile, { throwIfNoEntry: false })?.isFile() ? [realpathSync(keyFile)] : [];
  return [home, ...key, ...(path === IN_MEMORY ? [] : FILE_SUFFIXES.map((suffix) => path + suffix))];
}
