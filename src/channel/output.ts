// The store's side of an extract, local or on a gateway: what is finished, what is recorded, and when the task ends.
// All but `hasWorked` run inside the caller's transaction.

import { isDirectory, isFile, isSymlink } from '../fs/mode.js';
import { dropUpload } from '../fs/paths/uploads.js';
import { CHANNEL } from '../fs/policy/policy.js';
import type { Store } from '../fs/store/store.js';
import { EXTRACTED, UPLOADS } from '../fs/store/tables.js';
import type { Attr } from '../fs/vfs.js';
import type { WorkspaceCore } from '../workspace/core.js';
import { readEvents } from '../workspace/events.js';
import { endTask } from '../workspace/policy/channel-layout.js';
import { stateOf, storedBelow } from '../workspace/stored-files.js';
import type { Leniency, Skipped } from './channel.js';
import { LEADS_OUT, staysInside } from './destination.js';
import { holdBackAbandoned, RUN_UNDER_WAY, whyUnfinished } from './unfinished.js';

export const STILL_OPEN = 'it is still open for writing';

async function reasonToSkip({ tree: { inodes } }: Store, path: string, attr: Attr): Promise<string | undefined> {
  if (/\.tmp(\/|$)/i.test(path)) return 'it is a temporary file';
  if (isSymlink(attr)) return staysInside(path, await inodes.target(attr.ino)) ? undefined : LEADS_OUT;
  if (!isFile(attr) && !isDirectory(attr)) return 'it is a special file';
  return (await inodes.holds.isOpenForWriting(attr.ino)) ? STILL_OPEN : undefined;
}

/** Why an extract would leave this file of `output/`, if it would. */
export async function whyHeldBack(
  store: Store,
  path: string,
  attr: Attr,
  partial = false,
): Promise<string | undefined> {
  return (await reasonToSkip(store, path, attr)) ?? (partial ? undefined : whyUnfinished(store, attr));
}

/** Why a fork's copy of a file is unfinished. No run or writer of the fork's will ever finish it. */
export async function faultInFork(store: Store, attr: Attr): Promise<string | undefined> {
  const reason = await whyHeldBack(store, '', attr);
  const isUnderWay = reason === STILL_OPEN || reason === RUN_UNDER_WAY;
  return isUnderWay ? 'it was still being made when the workspace was forked' : reason;
}

export interface OutputFile {
  readonly path: string;
  readonly attr: Attr;
  readonly provisional?: true;
}

/** What may be extracted, parents first, and what may not. */
export async function listOutput(
  store: Store,
  { partial, live }: Leniency,
): Promise<{ finished: OutputFile[]; skipped: Skipped[] }> {
  const finished: OutputFile[] = [];
  const skipped: Skipped[] = [];
  for (const [path, attr] of await storedBelow(store, CHANNEL.output)) {
    const reason = await reasonToSkip(store, path, attr);
    const unfinished = !reason && !partial && isFile(attr) && (await whyUnfinished(store, attr));
    if (unfinished === RUN_UNDER_WAY && live) finished.push({ path, attr, provisional: true });
    else if (unfinished)
      skipped.push({ path, reason: unfinished, cure: unfinished === RUN_UNDER_WAY ? 'live' : 'partial' });
    else if (!reason) finished.push({ path, attr });
    else if (!isDirectory(attr)) skipped.push({ path, reason });
  }
  return { finished, skipped };
}

export interface WholeVersion extends OutputFile {
  /** The snapshot that has it. */
  readonly snapshot: number;
}

/** Of each unfinished file, what it was before the runs that spoilt it. Not in a transaction. */
export async function lastWholeVersions(core: WorkspaceCore, skipped: readonly Skipped[]): Promise<WholeVersion[]> {
  let wanted = skipped.flatMap(({ path, cure }) => (cure === 'partial' || cure === 'live' ? path : []));
  const found: WholeVersion[] = [];
  const snapshots = wanted.length === 0 ? [] : await core.read(() => core.store.snapshots.list());
  for (const { id } of snapshots.filter(({ kind, isVoid }) => kind === 'run' && !isVoid).reverse()) {
    const [past, older]: [WorkspaceCore, string[]] = [await core.at(id), []];
    for (const path of wanted) {
      await past.read(async () => {
        const attr = await past.store.entryAt(path);
        if (!attr || !isFile(attr)) return;
        if (await whyUnfinished(past.store, attr)) older.push(path);
        else found.push({ path, attr, snapshot: id });
      });
    }
    wanted = older;
    if (wanted.length === 0) break;
  }
  return found;
}

/** What is in `output/` and has not been extracted as it is now. */
export async function unextracted(store: Store): Promise<string[]> {
  const left: string[] = [];
  for (const [path, attr] of await storedBelow(store, CHANNEL.output)) {
    if (!isDirectory(attr) && (await store.rows.get(EXTRACTED, path))?.state !== stateOf(attr)) left.push(path);
  }
  return left;
}

/** The file, as `attr` describes it, has been copied out. */
export async function recordExtracted(
  { store, owner }: WorkspaceCore,
  attr: Attr,
  { path, sha256, destination }: { path: string; sha256: string; destination: string },
): Promise<void> {
  await store.rows.put(EXTRACTED, { path, state: stateOf(attr) });
  await store.audit.append(owner, { op: 'extract', path, size: attr.size, sha256, detail: { destination } });
}

/** An extract that comes before any work, as a poll might, ends nothing. */
export async function hasWorked(store: Store, extractedFiles: number): Promise<boolean> {
  if (extractedFiles > 0) return true;
  let hasRun = false;
  for await (const { op } of readEvents(store, {})) if (op === 'exit' || op === 'end') hasRun = op === 'exit';
  return hasRun;
}

/** With `force`, even if something in `output/` was left behind or is still being uploaded. */
export async function endTaskIfDone(core: WorkspaceCore, isWorkDone: boolean, force = false): Promise<boolean> {
  const { store } = core;
  if (force) for (const upload of await store.rows.scan(UPLOADS, {})) await dropUpload(store, upload);
  if (await store.leases.isInUse()) return false;
  await holdBackAbandoned(store);
  if (!force && !(isWorkDone && (await unextracted(store)).length === 0)) return false;
  await endTask(core);
  return true;
}
