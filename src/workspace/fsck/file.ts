import { closeSync, constants, copyFileSync, existsSync, openSync, renameSync, rmSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { Store } from '../../fs/store/store.js';
import type { Encryption } from '../../storage/sqlite/cipher.js';
import { FILE_SUFFIXES, SqliteFile } from '../../storage/sqlite/file.js';
import { backUp, unusedPath } from '../backup.js';
import { idOf } from '../catalog/catalog.js';
import { nodeHashing } from '../hashing/node.js';
import { flushToDisk } from '../host-files.js';
import { type KeyOptions, readKey } from '../key.js';
import { GEOMETRY } from '../local.js';
import type { Problem } from './inspection.js';
import { salvage } from './salvage.js';
import { checkStore, type Findings, type StoreCheck } from './store.js';

interface FileCheck extends KeyOptions, Pick<StoreCheck, 'blobs' | 'onProgress'> {
  readonly repair?: boolean | undefined;
}

export interface Report extends Findings {
  /** Set after a repair: the file as it was. */
  readonly backup?: string;
}

const BACKUP_SUFFIX = '.damaged';

/** Checks a workspace's pages, and then its rows. */
export async function checkFile(path: string, options: FileCheck): Promise<Report> {
  const encryption = readKey(options);
  const damage = await findDamage(path, encryption);
  if (damage && options.repair) {
    return rebuild(path, encryption, damage, options).catch((error: unknown) => {
      throw isDamage(error) ? beyondRepair(path) : error;
    });
  }
  if (damage) return { problems: [damage], inodes: 0, events: 0, uncheckedBlobs: 0 };
  return withStore(path, idOf(path), encryption, async (store, file) => {
    const found = await checkStore(store, options);
    if (!options.repair || found.problems.every(({ remedy }) => remedy === null)) return found;
    const backup = await store.transactor.between(() => backUp(file, path + BACKUP_SUFFIX));
    return { ...(await checkStore(store, { ...options, mends: true })), backup };
  });
}

async function withStore<T>(
  path: string,
  id: string,
  encryption: Encryption | undefined,
  use: (store: Store, file: SqliteFile) => Promise<T>,
): Promise<T> {
  const file = await SqliteFile.open(path, { create: false, encryption, pageSize: GEOMETRY.pageSize });
  const store = await Store.inspect(file, { id, hashing: nodeHashing, chunkSize: GEOMETRY.chunkSize });
  return use(store, file).finally(() => store.close());
}

async function findDamage(path: string, encryption: Encryption | undefined): Promise<Problem | undefined> {
  let file: SqliteFile | undefined;
  let verdict: unknown;
  try {
    file = await SqliteFile.connect(path, { create: false, encryption });
    verdict = await file.lend((database) =>
      endsWithinPage(path, Number(database.pragma('page_size', { simple: true })))
        ? 'it ends in the middle of a page'
        : database.pragma('integrity_check(1)', { simple: true }),
    );
  } catch (error) {
    if (!isDamage(error)) throw error;
    verdict = errorMessage((error as Error).cause ?? error);
  } finally {
    await file?.close();
  }
  if (verdict === 'ok') return undefined;
  const what = `the file is damaged (${String(verdict).split('\n').at(-1)})`;
  return { kind: 'file', path: null, what, remedy: 'copy all that can be read into a new file' };
}

/** SQLite's own check reads the rest as zeros. With a log, that may only be a checkpoint that was cut short. */
function endsWithinPage(path: string, pageSize: number): boolean {
  return statSync(path).size % pageSize !== 0 && !statSync(`${path}-wal`, { throwIfNoEntry: false })?.size;
}

const isDamage = (error: unknown): boolean => /^(damaged|SQLITE_CORRUPT|SQLITE_NOTADB)/.test(errorCode(error) ?? '');

function beyondRepair(path: string): SluiceError {
  return new SluiceError(
    'damaged',
    `${path} has lost its list of tables, so nothing can be copied from it. It has not been changed.`,
    'Restore it from a backup, or try: sqlite3 FILE .recover',
  );
}

/** The new file takes the old one's name only when it is whole, and on the disk. */
async function rebuild(
  path: string,
  key: Encryption | undefined,
  damage: Problem,
  options: FileCheck,
): Promise<Report> {
  const [fresh, backup] = [`${path}.repairing`, unusedPath(path + BACKUP_SUFFIX)];
  const dropFresh = (): void => {
    for (const suffix of FILE_SUFFIXES) rmSync(fresh + suffix, { force: true });
  };
  const source = await SqliteFile.connect(path, { create: false, encryption: key, isDamaged: true });
  try {
    dropFresh();
    closeSync(openSync(fresh, 'wx', 0o600));
    const target = await SqliteFile.open(fresh, { create: true, encryption: key, pageSize: GEOMETRY.pageSize });
    const lossy = await source.lend((from) => target.lend((to) => salvage(from, to))).finally(() => target.close());

    const found = await withStore(fresh, idOf(path), key, (store) =>
      checkStore(store, { ...options, mends: true, lossy }),
    );
    await source.close();
    copyFileSync(path, backup, constants.COPYFILE_EXCL);
    if (existsSync(`${path}-wal`)) renameSync(`${path}-wal`, `${backup}-wal`);
    flushToDisk([fresh, backup, dirname(path)], fresh);
    renameSync(fresh, path);
    flushToDisk([dirname(path)], path);
    const lost: Problem = { kind: 'file', path: null, what: `rows were lost from ${lossy.join(', ')}`, remedy: null };
    return { ...found, problems: [damage, ...(lossy.length > 0 ? [lost] : []), ...found.problems], backup };
  } finally {
    await source.close();
    dropFresh();
  }
}
