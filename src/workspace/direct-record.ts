import { directRunBusy } from '../fs/gate/direct-run-guard.js';
import type { Store } from '../fs/store/store.js';
import type { Core } from './core.js';

const KEY = 'direct-run';

/** A direct run whose changes are not in the workspace yet. */
export interface DirectRecord {
  /** Where they are. */
  readonly directory: string;
  /** The workspace's file, as it was named then. */
  readonly workspace: string;
  /** When the run took the workspace, in Unix milliseconds. */
  readonly claimedAt: number;
}

/** Only inside a transaction, as is all here. */
export const readDirectRecord = (store: Store): Promise<DirectRecord | undefined> => store.setting(KEY);

/** Volumes learn of it from the access config, which they read anyway. */
export async function saveDirectRecord({ store, gate }: Core, record: DirectRecord | undefined): Promise<void> {
  await store.saveSetting(KEY, record);
  await gate.accessConfig.change({ hasDirectRun: record && true });
}

export async function refuseDuringDirectRun(store: Store): Promise<void> {
  if (await readDirectRecord(store)) throw directRunBusy(store.id);
}
