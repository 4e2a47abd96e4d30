// Brings a remote's rows into the workspace. A remote is not trusted: it says nothing about this machine.

import { errorCode, errorMessage, remedy, SluiceError } from '../../base/errors.js';
import { CONFIG, FORMAT_VERSION, META, OVERLAY_CONFIG } from '../../fs/store/tables.js';
import type { LocalWorkspace } from '../local.js';
import { bytesOf, type Row } from './content.js';
import type { Ledger } from './ledger.js';
import { type RemoteState, settingIn } from './remote-state.js';
import { findHarm } from './soundness.js';

const MAX_CHUNK_BYTES = 16 * 2 ** 20;

const unsound = (why: string): SluiceError =>
  new SluiceError(
    'bad-remote',
    `The remote is no sound workspace: ${why}. Nothing was changed.`,
    'Check its address, or mend it there.',
  );

export function checkProjects(url: string, hasProjectHere: boolean, hasProjectThere: boolean): void {
  if (hasProjectHere === hasProjectThere) return;
  throw new SluiceError(
    'other-project',
    hasProjectThere
      ? 'The remote is a view of a project, and only you can say where that project is on this machine.'
      : 'The remote has no project, and this workspace has one.',
    remedy('Pull it into a new workspace', 'pull-anew', { url, hasProject: hasProjectThere }),
  );
}

export async function checkVersion({ replica }: RemoteState): Promise<void> {
  if (Number((await settingIn(replica, META, 'version')) ?? 0) <= FORMAT_VERSION) return;
  throw new SluiceError(
    'newer-format',
    'The remote was written by a newer Sluice.',
    'Upgrade: npm install -g sluicefs@latest',
  );
}

/** Only inside a transaction. Nobody else can know a workspace that `isNew`. */
export async function checkPullable(
  local: LocalWorkspace,
  { replica }: RemoteState,
  url: string,
  isNew: boolean,
): Promise<void> {
  const { inodes } = local.store.tree;
  if (await local.store.leases.isInUse())
    throw new SluiceError(
      'workspace-in-use',
      `${local.id} is in use, so nothing was pulled.`,
      remedy('End its runs, mounts and NFS servers first', 'list-live'),
    );
  checkProjects(url, local.base !== undefined, (await replica.get(OVERLAY_CONFIG, ['base_path'])) !== undefined);
  const chunkSize = Number(await settingIn(replica, CONFIG, 'chunk_size'));
  if (!Number.isInteger(chunkSize) || chunkSize <= 0 || chunkSize > MAX_CHUNK_BYTES)
    throw unsound('it has no usable chunk size');
  // A process that has the workspace open would go on with the old size.
  if (isNew || chunkSize === inodes.content.chunkSize) return;
  throw new SluiceError(
    'other-chunk-size',
    `The remote keeps files in chunks of ${chunkSize} bytes, and ${local.id} does not.`,
    remedy('Pull it into a new workspace', 'pull-anew', { url }),
  );
}

/** Only inside a transaction, with both sides in the ledger. Resolves to the number of rows. */
export async function takeRows({ store, gate }: LocalWorkspace, there: RemoteState, ledger: Ledger): Promise<number> {
  const { rows, transactor } = store;
  let [count, bytes] = [0, 0];
  await rows.flush();
  try {
    // Past the cache and its keeper of history, since the history is among the rows.
    for (const { table, key, isGone } of ledger.differences('there')) {
      if (table === OVERLAY_CONFIG || (table === META && key[0] === 'version')) continue;
      count++;
      if (isGone) await rows.transaction.delete(table, [key]);
      else {
        const row = (await there.replica.get(table, key)) as Row;
        bytes += bytesOf(Object.values(row));
        transactor.reserve(bytes);
        await rows.transaction.put(table, [row]);
      }
    }
    rows.reset();
    transactor.feed.noteEverything();
    // Reading all contents again is kept for what another program wrote.
    const harm = await findHarm(store, there.isForeign);
    if (harm) throw unsound(harm);
    await gate.accessConfig.refresh();
    if (there.isForeign) await store.rederive();
    return count;
  } catch (error) {
    throw error instanceof SluiceError || errorCode(error) === 'ENOSPC' ? error : unsound(errorMessage(error));
  }
}
