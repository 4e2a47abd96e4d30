// The files that a remote run has open. Their bytes wait on the client, so here they only take up what a local open
// file would: a place under the limits, quota, and a hold that keeps an extract or another writer away.
// Only inside a transaction.
import { baseName, isWithin, parentPath } from '../../base/paths.js';
import { admitOpenFile } from '../../fs/gate/open-file-limit-vfs.js';
import { markClosed } from '../../fs/gate/output-vfs.js';
import { isDirectory } from '../../fs/mode.js';
import { CHANNEL } from '../../fs/policy/policy.js';
import type { Store } from '../../fs/store/store.js';
import { withRun } from '../../fs/store/tree/output-marks.js';
import { QuotaExceeded } from '../../fs/store/usage.js';
import type { Ino } from '../../fs/vfs.js';
import type { WorkspaceCore } from '../core.js';
import { filesOf, type Run, type RunFile, runsOf, tagOf } from './records.js';

const MAX_OPEN_FILES = 65_536;
/** Counts every file of a run. No quota has this prefix. */
const ALL = '*';
/** Room that is set aside ahead of the writes is refused to others, so it is a small part of what is left. */
const SHARE_AHEAD = 1 / 16;

const heldBy = ({ writes, reservation, guards }: RunFile): Ino[] =>
  [writes, reservation, guards].filter((ino) => ino !== undefined);

async function counted(store: Store, run: Run, prefixes: readonly string[], step: number): Promise<Run> {
  const openFiles = { ...run.openFiles };
  for (const prefix of prefixes) openFiles[prefix] = (openFiles[prefix] ?? 0) + step;
  await runsOf(store).put(run.id, { ...run, openFiles });
  return { ...run, openFiles };
}

/** Stores the file's new state, and holds exactly the inodes that it names. */
async function update(store: Store, run: Run, old: RunFile, change: Partial<RunFile>): Promise<RunFile> {
  const { holds } = store.tree.inodes;
  const file = { ...old, ...change };
  const [before, after, tag] = [heldBy(old), heldBy(file), tagOf(run, file.number)];
  for (const ino of after) if (!before.includes(ino)) holds.holdUntil(ino, run.expiresAt, tag, file.isWritable);
  for (const ino of before.filter((each) => !after.includes(each))) {
    await holds.releaseEarly(ino, run.expiresAt, tag);
    await store.tree.collect(ino);
  }
  await filesOf(store, run).put(file.number, file);
  return file;
}

/** The caller has opened the file through the gate. */
export async function addFile(
  { store, gate }: WorkspaceCore,
  run: Run,
  { writes, guards, ...opened }: Omit<RunFile, 'prefixes' | 'reservation'>,
): Promise<RunFile> {
  if ((run.openFiles[ALL] ?? 0) >= MAX_OPEN_FILES)
    throw new QuotaExceeded({
      path: opened.path,
      prefix: '/',
      resource: 'openFiles',
      limit: MAX_OPEN_FILES,
      op: 'open',
    });
  const runs = (await runsOf(store).all()).filter(({ agent, expiresAt }) => agent !== null && expiresAt > Date.now());
  const countOf = (prefix: string): number => runs.reduce((sum, { openFiles }) => sum + (openFiles[prefix] ?? 0), 0);
  const limited = run.agent === null ? [] : await admitOpenFile(store, gate.accessConfig.current, opened.path, countOf);
  const prefixes = [ALL, ...limited];
  await counted(store, run, prefixes, 1);
  return update(store, run, { ...opened, prefixes }, { writes, guards });
}

/** Resolves to the run without the file. `cutShort` says why the file is unfinished, if it is. */
export async function closeFile(store: Store, run: Run, file: RunFile, cutShort?: string): Promise<Run> {
  await update(store, run, file, { writes: undefined, reservation: undefined, guards: undefined });
  if (file.writes !== undefined && (cutShort || file.isStored)) await markClosed(store, file.writes, cutShort);
  await filesOf(store, run).delete(file.number);
  return counted(store, run, file.prefixes, -1);
}

export const dropReservation = (store: Store, run: Run, file: RunFile): Promise<RunFile> =>
  update(store, run, file, { reservation: undefined });

export interface Stored {
  readonly ino: Ino;
  /** The inode was made for these bytes. */
  readonly isNew: boolean;
}

/** The file's bytes have arrived. The client names where, so its right to read moves only to an inode that is new. */
export async function noteStored(store: Store, run: Run, file: RunFile, { ino, isNew }: Stored): Promise<void> {
  const reads = isNew && file.reads !== undefined ? ino : file.reads;
  await update(store, run, file, file.isWritable ? { writes: ino, reads, isStored: true } : { guards: ino });
  if (!(await store.tree.paths(ino)).some((path) => isWithin(path, CHANNEL.output))) return;
  const mark = await store.outputMarks.of(ino);
  const isRead = file.isReadable && mark.maker !== undefined;
  // The gate takes an upload for a whole file that nobody has open, but this one was written in place.
  await store.outputMarks.set(ino, { ...mark, runs: withRun(mark.runs, run.id), ...(isRead && { isRead }) });
}

/** Sets `bytes` aside in place of the last reservation, and up to `ahead` more. Resolves to the sum. */
export async function reserve(
  { store, owner }: WorkspaceCore,
  run: Run,
  old: RunFile,
  { path, bytes, ahead }: { path: string; bytes: number; ahead: number },
): Promise<number> {
  const { tree, usage } = store;
  const file = await update(store, run, old, { reservation: undefined, path });
  const size = bytes + Math.max(0, Math.min(ahead, Math.floor((await usage.roomAfter(path, bytes)) * SHARE_AHEAD)));
  // An open file outlives its directory.
  let place = path;
  while (!isDirectory(await tree.entries.at(parentPath(place)))) place = parentPath(place);
  const { ino: parent } = (await tree.entries.at(parentPath(place))) as { ino: Ino };
  // A file that is stored has its inode already, so a full quota must not refuse the one that stands in for it.
  const spared = file.writes === undefined ? 0 : 1;
  await usage.charge(place, 0, -spared, false);
  const draft = await tree.draft(owner, { parent, name: baseName(place) }, 0);
  await tree.setattr(owner, draft.ino, { size });
  await usage.charge(place, 0, spared, false);
  await update(store, run, file, { reservation: draft.ino });
  await tree.release(draft);
  return size;
}

export async function moveHolds(store: Store, run: Run, renewed: Run): Promise<void> {
  const { holds } = store.tree.inodes;
  for (const file of await filesOf(store, run).all()) {
    for (const ino of heldBy(file)) {
      await holds.releaseEarly(ino, run.expiresAt, tagOf(run, file.number));
      holds.holdUntil(ino, renewed.expiresAt, tagOf(run, file.number), file.isWritable);
    }
  }
}
