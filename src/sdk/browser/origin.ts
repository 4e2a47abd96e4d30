// The origin's workspaces: a directory and a Web Lock each.
import { errorMessage, SluiceError } from '../../base/errors.js';
import { checkId } from '../../workspace/catalog/id.js';
import { explain } from './errors.js';
import { hasName, whenReleased } from './held-files.js';

const DIRECTORY = 'sluicefs';
/** Long enough for a page that is being reloaded, or a workspace that is being closed. */
const LOCK_WAIT_MS = 2000;

/** Ends the name of a directory that marks a workspace as not yet whole. No id has a dot. */
const UNFINISHED = '.unfinished';

export const directoryOf = (id: string): string => `${DIRECTORY}/${id}`;

export const unknownWorkspace = (id: string): SluiceError =>
  new SluiceError('unknown-workspace', `There is no workspace ${id}.`, 'List them: Workspace.list()');

const unavailable = (error: unknown): SluiceError =>
  new SluiceError(
    'no-storage',
    `The browser gives this page no storage (${errorMessage(error)}).`,
    'Serve it over HTTPS or from localhost, and allow its site data.',
  );

const directory = async (create = false): Promise<FileSystemDirectoryHandle> =>
  (await navigator.storage.getDirectory()).getDirectoryHandle(DIRECTORY, { create });

export async function listIds(): Promise<string[]> {
  const ids: string[] = [];
  try {
    for await (const id of (await directory()).keys()) ids.push(id);
  } catch (error) {
    if (!hasName(error, 'NotFoundError')) throw unavailable(error);
  }
  return ids.filter((id) => !id.endsWith(UNFINISHED) && !ids.includes(id + UNFINISHED)).sort();
}

/** Resolves to a function that gives the workspace up. The browser does that for a tab that ends. */
export async function lock(id: string): Promise<() => void> {
  checkId(id);
  try {
    return await new Promise((granted, refused) => {
      const options = { signal: AbortSignal.timeout(LOCK_WAIT_MS) };
      navigator.locks.request(directoryOf(id), options, () => new Promise<void>(granted)).catch(refused);
    });
  } catch (error) {
    const isTaken = hasName(error, 'TimeoutError') || hasName(error, 'AbortError');
    throw isTaken ? explain({ code: 'EBUSY', message: '' }, id) : unavailable(error);
  }
}

const removeEntry = (name: string): Promise<void> =>
  whenReleased(async () => (await directory()).removeEntry(name, { recursive: true })).catch((error) => {
    if (!hasName(error, 'NotFoundError')) throw error;
  });

// The rest only under the workspace's lock.

/** Until `finishMaking` the workspace doesn't exist, so a tab that ends in a `load` leaves no part of it to be opened. */
export async function beginMaking(id: string): Promise<void> {
  try {
    await removeEntry(id);
    await (await directory(true)).getDirectoryHandle(id + UNFINISHED, { create: true });
  } catch (error) {
    throw explain({ code: hasName(error, 'QuotaExceededError') ? 'ENOSPC' : 'EIO', message: errorMessage(error) }, id);
  }
}

export const finishMaking = (id: string): Promise<void> => removeEntry(id + UNFINISHED);

export const remove = (id: string): Promise<void> => removeEntry(id).then(() => finishMaking(id));
