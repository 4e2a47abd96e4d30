import type { Store } from '../store/store.js';
import { SluiceError } from '../vfs/errors.js';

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

/** Only inside a transaction, as is saving. */
export const readDirectRecord = (store: Store): Promise<DirectRecord | undefined> => store.setting(KEY);
export const saveDirectRecord = (store: Store, record: DirectRecord | undefined): Promise<void> =>
  store.saveSetting(KEY, record);

export const directRunBusy = (id: string): SluiceError =>
  new SluiceError(
    'workspace-in-use',
    `A direct run has ${id} to itself until its changes are gathered.`,
    'Let it end first. If it has ended, opening the workspace again gathers them.',
    'See what is live: sluice ps',
  );
