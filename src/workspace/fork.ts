import { execFile } from 'node:child_process';
import { closeSync, existsSync, linkSync, mkdirSync, openSync, rmSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { errorCode, SluiceError } from '../base/errors.js';
import { APPROVALS } from '../fs/store/tables.js';
import { realPathOfFuture } from '../platform/real-path.js';
import { FILE_SUFFIXES, IN_MEMORY } from '../storage/sqlite/file.js';
import { localPath } from './catalog/catalog.js';
import { flushToDisk } from './host-files.js';
import { LocalWorkspace } from './local.js';
import { copyHome } from './private-home.js';

export interface ForkOptions {
  readonly id?: string | undefined;
  /** It wins over `id`. */
  readonly path?: string | undefined;
  /** A snapshot's number or name. */
  readonly at?: string | number | undefined;
}

const pathBeside = (source: string, id: string): string =>
  source === IN_MEMORY ? localPath(id) : join(dirname(source), basename(localPath(id)));

/** By another process, since closing a descriptor on the file here would drop SQLite's locks. */
async function copyFile(from: string, to: string): Promise<void> {
  const inNode = 'fs.copyFileSync(process.argv[1], process.argv[2], fs.constants.COPYFILE_FICLONE)';
  const [program, ...args] = process.platform === 'linux' ? ['cp', '--'] : [process.execPath, '-e', inNode, '--'];
  try {
    await promisify(execFile)(program as string, [...args, from, to], { cwd: dirname(to) });
  } catch (error) {
    const cause = String((error as { stderr?: string }).stderr || errorCode(error)).trim();
    throw new SluiceError(
      'EIO',
      `The workspace could not be copied (${cause}).`,
      `Check that ${dirname(to)} has room.`,
    );
  }
}

/** Makes an independent workspace with this one's files, snapshots and log, and resolves to its path. It appears whole or not at all. */
export async function fork(source: LocalWorkspace, { id, path: wanted, at }: ForkOptions): Promise<string> {
  if (id === undefined && wanted === undefined) throw new SluiceError('usage', 'A fork needs an id or a path.');
  const path = wanted === undefined ? pathBeside(source.path, id as string) : resolve(wanted);
  const { store, owner, file } = source;
  const taken = (): SluiceError => new SluiceError('EEXIST', `${path} already exists.`, 'Choose another id.');
  if (FILE_SUFFIXES.some((suffix) => existsSync(path + suffix))) throw taken();
  // A write, so that a live run commits what it has been told is done.
  const snapshot = await source.write(async () => {
    const found = at === undefined ? undefined : await store.snapshots.findWhole(at);
    await store.audit.append(owner, { op: 'fork', detail: { into: path, snapshot: found?.id } });
    return found;
  }, ['no-direct-run']);
  const draft = `${path}.${crypto.randomUUID().slice(0, 8)}.tmp`;
  mkdirSync(dirname(path), { recursive: true });
  closeSync(openSync(draft, 'wx', 0o600));
  try {
    await source.betweenTransactions(async () =>
      source.path === IN_MEMORY
        ? file.run('VACUUM INTO ?', [draft])
        : file.whileWhole(() => copyFile(source.path, draft)),
    );
    const copy = await LocalWorkspace.open({
      ...file.encryption,
      path: draft,
      id: source.id,
      create: false,
      isCopy: true,
    });
    try {
      await copy.write(async () => {
        await copy.store.rows.deleteRange(APPROVALS, {});
        if (!snapshot) return;
        await copy.store.snapshots.restore(owner, await copy.store.snapshots.findWhole(snapshot.id));
        await copy.store.snapshots.remove(({ id }) => id > snapshot.id);
      });
    } finally {
      await copy.close();
    }
    if (source.path !== IN_MEMORY) await copyHome(source.path, realPathOfFuture(path));
    flushToDisk([draft], draft);
    linkSync(draft, path);
    flushToDisk([dirname(path)], path);
    return path;
  } catch (error) {
    throw errorCode(error) === 'EEXIST' ? taken() : error;
  } finally {
    for (const suffix of FILE_SUFFIXES) rmSync(draft + suffix, { force: true });
  }
}
