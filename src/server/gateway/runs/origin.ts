import type { IncomingHttpHeaders } from 'node:http';
import { SluiceError } from '../../../base/errors.js';
import { OutputVfs } from '../../../fs/gate/output-vfs.js';
import type { Actor, CallerDetails } from '../../../fs/paths/actor.js';
import type { Store } from '../../../fs/store/store.js';
import type { Ino } from '../../../fs/vfs.js';
import { dropReservation, noteStored, type Stored } from '../../../workspace/remote-runs/files.js';
import { filesOf, type Run, type RunFile, runsOf } from '../../../workspace/remote-runs/records.js';
import { findRun } from './leases.js';

export const RUN_ID = /^[0-9a-f]{8}$/;

export interface Origin {
  readonly run: string;
  /** The key of the process that makes the call. */
  readonly maker: string | undefined;
  /** The numbers of the open files that it reads or stores. */
  readonly files: readonly number[];
}

export function originOf(headers: IncomingHttpHeaders): Origin | undefined {
  const read = (name: string, shape: RegExp): string | undefined => {
    const value = headers[name.toLowerCase()] as string | undefined;
    if (value === undefined || shape.test(value)) return value;
    throw new SluiceError('EINVAL', `The ${name} header is malformed.`, 'Leave it out.');
  };
  const run = read('Sluice-Run', RUN_ID);
  const maker = read('Sluice-Process', /^[\x21-\x7e]{1,128}$/);
  const files = read('Sluice-Files', /^\d{1,15}(,\d{1,15}){0,63}$/)?.split(',') ?? [];
  return run === undefined ? undefined : { run, maker, files: files.map(Number) };
}

export const detailsOf = ({ run, maker }: Origin): CallerDetails => ({ run, maker: () => maker });

async function openFiles(store: Store, run: Run, { files }: Origin): Promise<RunFile[]> {
  const found: (RunFile | undefined)[] = [];
  for (const number of new Set(files)) found.push(await filesOf(store, run).get(number));
  return found.filter((file) => file !== undefined);
}

/**
 * The actor, as part of a run. Once the run has ended its calls fail, since its results may have been handed over.
 * Where `stores` is set, the room that the request's files had set aside is theirs in the same transaction.
 */
export function inRun(actor: Actor, origin: Origin, endpoint: string, stores: boolean): Actor {
  const { store } = actor;
  const details = { ...detailsOf(origin), endpoint, isStoringOpenFile: stores && origin.files.length > 0 };
  return {
    ...actor,
    transact: (mode, work) =>
      actor.transact(
        mode,
        async (vfs, caller) => {
          const run = await findRun(store, actor.agent, origin.run);
          if (stores && mode === 'write')
            for (const file of await openFiles(store, run, origin)) await dropReservation(store, run, file);
          let listedShort: string | undefined;
          const onShortListing = (directory: string): void => {
            listedShort ??= directory;
          };
          // The gate notes who writes a result only for agents, but the owner's run can fail too.
          const marked = actor.agent === undefined ? new OutputVfs(vfs, store) : vfs;
          const result = await work(marked, { ...caller, onShortListing });
          if (listedShort && !run.listedShort) await runsOf(store).put(run.id, { ...run, listedShort });
          return result;
        },
        details,
      ),
  };
}

/** Keeps a file that has just been stored from being extracted or overheard, while the run has it open. */
export async function holdStored({ store, agent }: Actor, origin: Origin | undefined, stored: Stored): Promise<void> {
  if (!origin?.files.length) return;
  const run = await findRun(store, agent, origin.run);
  for (const file of await openFiles(store, run, origin)) await noteStored(store, run, file, stored);
}

/** Whether the run has this file open for reading, which was checked and logged at the open. */
export async function hasOpen({ store, agent }: Actor, origin: Origin | undefined, ino: Ino): Promise<boolean> {
  if (!origin?.files.length) return false;
  const run = await findRun(store, agent, origin.run);
  return (await openFiles(store, run, origin)).some(({ reads }) => reads === ino);
}
