// Which files of `output/` are not whole. All of it runs inside the caller's transaction.

import { now } from '../base/clock.js';
import { isFile } from '../fs/mode.js';
import { CHANNEL } from '../fs/policy/policy.js';
import type { Store } from '../fs/store/store.js';
import { SNAPSHOTS } from '../fs/store/tables.js';
import { changedAt } from '../fs/store/tree/inodes.js';
import { WRITER_KILLED, withoutRun } from '../fs/store/tree/output-marks.js';
import type { Attr, Ino } from '../fs/vfs.js';
import type { WorkspaceCore } from '../workspace/core.js';
import { runsOf } from '../workspace/remote-runs/records.js';
import { storedBelow } from '../workspace/stored-files.js';

const RUN_KILLED = 'its run was killed';

export const RUN_UNDER_WAY = 'its run has not ended';

/** For a file that no one has open for writing. */
export async function whyUnfinished(store: Store, { ino }: Attr): Promise<string | undefined> {
  if (await store.outputMarks.isDamaged(ino)) return 'it is marked as damaged';
  const { fault, isOpen, runs = [] } = await store.outputMarks.of(ino);
  if (fault || isOpen) return fault ?? WRITER_KILLED;
  for (const run of runs) {
    // A remote mount without a command has a lease too, but no status to wait for.
    const remote = await runsOf(store).get(run);
    if (!remote || remote.command) return RUN_UNDER_WAY;
  }
  return undefined;
}

export const whyRunFailed = (exitCode: number | undefined): string =>
  exitCode === undefined ? 'its run broke off' : `its run ended with status ${exitCode}`;

/** The file gets a new version, so that a copy that was extracted before the failure no longer counts. */
async function holdBack({ outputMarks, tree: { inodes } }: Store, ino: Ino, failure: string): Promise<void> {
  const [mark, attr] = [await outputMarks.of(ino), await inodes.get(ino)];
  if (mark.fault) return;
  await outputMarks.set(ino, { ...mark, fault: failure });
  inodes.update(attr, changedAt(attr, now()));
}

/** A run has ended: what it wrote in place is whole only with the status 0. */
export const endRunOutput = (store: Store, run: string, exitCode: number | undefined): Promise<void> =>
  settle(store, run, exitCode === 0 ? undefined : whyRunFailed(exitCode));

async function settle(store: Store, run: string, failure: string | undefined): Promise<void> {
  for (const [ino, { runs = [], isOpen, fault }] of await store.outputMarks.awaitingRuns()) {
    if (!runs.includes(run)) continue;
    await store.outputMarks.set(ino, { isOpen, fault, runs: withoutRun(runs, run) });
    if (failure) await holdBack(store, ino, failure);
    await store.rows.relieve();
  }
}

/**
 * The last whole version of a result that a run spoils comes from such a snapshot. One is taken `after` a good run if
 * others go on, since they began before its results were whole.
 */
export async function keepResults(
  { store, owner }: WorkspaceCore,
  command: readonly string[],
  moment: 'before' | 'after',
): Promise<void> {
  const output = await store.entryAt(CHANNEL.output);
  if (!output || (await store.tree.readdir(owner, output.ino)).length === 0) return;
  const label = `${moment === 'after' ? 'ended: ' : ''}${command.join(' ')}`;
  const snapshot = await store.snapshots.take(owner, 'run', { label });
  // It begins no step, so `undo` must pass over it.
  if (moment === 'after') await store.rows.put(SNAPSHOTS, { ...snapshot, isUndone: 1 });
}

/** The runs that never ended and have no lease were killed. */
export async function abandonedRuns(store: Store): Promise<string[]> {
  const abandoned: string[] = [];
  for (const run of new Set((await store.outputMarks.awaitingRuns()).flatMap(([, { runs = [] }]) => runs)))
    if (!(await store.leases.isHeldForRun(run)) && !(await runsOf(store).get(run))) abandoned.push(run);
  return abandoned;
}

export async function holdBackAbandoned(store: Store): Promise<void> {
  for (const run of await abandonedRuns(store)) await settle(store, run, RUN_KILLED);
}

/**
 * For a failed run whose own writes can't be told from others: all that was written in place since it began. In direct
 * mode nothing tells a rename from a write either.
 */
export async function holdBackSince(store: Store, sinceMs: number, failure: string, isDirect: boolean): Promise<void> {
  for (const attr of (await storedBelow(store, CHANNEL.output)).values()) {
    if (!isFile(attr) || attr.ctime * 1000 + attr.ctimeNsec / 1e6 < sinceMs) continue;
    if (isDirect || (await store.outputMarks.of(attr.ino)).runs) await holdBack(store, attr.ino, failure);
  }
}
