// A remote run or mount says that it is live by a lease, which it must keep renewing. All but `endLapsedRuns` run
// inside the caller's transaction.
import { randomBytes } from 'node:crypto';
import { FsError, SluiceError } from '../../../base/errors.js';
import { endRunOutput, keepResults } from '../../../channel/unfinished.js';
import type { Store } from '../../../fs/store/store.js';
import { WRITER_KILLED } from '../../../fs/store/tree/output-marks.js';
import type { WorkspaceCore } from '../../../workspace/core.js';
import { closeFile, moveHolds } from '../../../workspace/remote-runs/files.js';
import { filesOf, type Run, runsOf, tagOf } from '../../../workspace/remote-runs/records.js';

const MAX_RUNS = 100;

const hasLapsed = ({ expiresAt }: Run): boolean => expiresAt <= Date.now();

export const liveRuns = async (store: Store): Promise<Run[]> =>
  (await runsOf(store).all()).filter((run) => !hasLapsed(run));

/** An agent finds only its own runs. */
export async function findRun(store: Store, agent: string | undefined, id: string): Promise<Run> {
  const run = await runsOf(store).get(id);
  if (run && !hasLapsed(run) && (agent === undefined || run.agent === agent)) return run;
  throw new SluiceError('ENOTCONN', `The run ${id} has ended, or its lease was not renewed in time.`, 'Start another.');
}

export async function beginRun(core: WorkspaceCore, wanted: Pick<Run, 'agent' | 'command' | 'leaseMs'>): Promise<Run> {
  const { store } = core;
  await endLapsed(core);
  if ((await runsOf(store).all()).length >= MAX_RUNS)
    throw new FsError('EMFILE', `${MAX_RUNS} runs and mounts are already live`);
  const run = { ...wanted, id: randomBytes(4).toString('hex'), expiresAt: Date.now() + wanted.leaseMs, openFiles: {} };
  if (run.command) await keepResults(core, run.command, 'before');
  await runsOf(store).put(run.id, run);
  store.leases.takeUntil('serve', run.expiresAt, tagOf(run));
  await log(core, run, 'run', { command: run.command });
  return run;
}

export async function renewRun(store: Store, run: Run): Promise<Run> {
  const renewed = { ...run, expiresAt: Date.now() + run.leaseMs };
  await store.leases.releaseEarly('serve', run.expiresAt, tagOf(run));
  store.leases.takeUntil('serve', renewed.expiresAt, tagOf(run));
  await moveHolds(store, run, renewed);
  await runsOf(store).put(run.id, renewed);
  return renewed;
}

/** A run without a status has failed. */
export async function endRun(core: WorkspaceCore, run: Run, exitCode: number | undefined): Promise<void> {
  const { store } = core;
  let left = run;
  for (const file of await filesOf(store, run).all())
    left = await closeFile(store, left, file, file.isStored ? WRITER_KILLED : undefined);
  // A mount has no status, so what was closed on it is whole.
  await endRunOutput(store, run.id, run.command ? exitCode : 0);
  await store.leases.releaseEarly('serve', run.expiresAt, tagOf(run));
  await runsOf(store).delete(run.id);
  if (exitCode === 0 && (await liveRuns(store)).some(({ command }) => command))
    await keepResults(core, run.command ?? ['a mount'], 'after');
  await log(core, run, 'exit', { exitCode: exitCode ?? null, ...(hasLapsed(run) && { lapsed: true }) });
}

export async function endLapsed(core: WorkspaceCore): Promise<void> {
  for (const run of await runsOf(core.store).all()) if (hasLapsed(run)) await endRun(core, run, undefined);
}

/** Writes only if there is something to end. */
export async function endLapsedRuns(core: WorkspaceCore): Promise<void> {
  if ((await core.read(() => runsOf(core.store).all())).some(hasLapsed)) await core.write(() => endLapsed(core));
}

async function log({ store, owner }: WorkspaceCore, run: Run, op: string, detail: Record<string, unknown>) {
  if (run.command) await store.audit.append({ ...owner, agent: run.agent ?? undefined, run: run.id }, { op, detail });
}
