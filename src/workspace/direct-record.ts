import { remedy, SluiceError } from '../base/errors.js';
import type { Lease, WorkspaceCore } from './core.js';

export const DIRECT_RECORD_KEY = 'direct-run';

/** A direct run whose changes are not in the workspace yet. Unlike the run's lease, the record outlives a kill. */
export interface DirectRecord {
  /** Where the changes are. */
  readonly directory: string;
  /** The workspace's file, as it was named then. */
  readonly workspace: string;
  /** When the run took the workspace, in Unix milliseconds. */
  readonly claimedAt: number;
  /** In a channel, once the command has ended. Its output may be imported much later. */
  readonly exitCode?: number | undefined;
}

/** Only inside a transaction. */
export const readDirectRecord = ({ store }: WorkspaceCore): Promise<DirectRecord | undefined> =>
  store.setting(DIRECT_RECORD_KEY);

/** The gate learns of the run from the access config, which it reads anyway. Only inside a transaction. */
export async function saveDirectRecord(
  { store, gate }: WorkspaceCore,
  record: DirectRecord | undefined,
): Promise<void> {
  await store.saveSetting(DIRECT_RECORD_KEY, record);
  await gate.accessConfig.change({ hasDirectRun: record && true });
}

/** The exclusive lease. `isApplying` tells of an apply to the project, which may be another workspace's. */
export async function leaseForDirectRun(
  workspace: WorkspaceCore,
  record: DirectRecord,
  isApplying: () => boolean,
): Promise<Lease> {
  const { leases } = workspace.store;
  const otherUser = async (): Promise<string | false> =>
    isApplying() || (await leases.isHeld('task'))
      ? 'an apply is under way, or an export'
      : (await leases.isHeld('serve')) && 'another run, a mount or a server is using it';
  await workspace.write(async () => {
    const user = await otherUser();
    if (user) {
      throw new SluiceError(
        'workspace-in-use',
        `A direct run needs ${workspace.id} to itself, and ${user}. Nothing was run.`,
        'Let that end first, or leave out --mode direct.',
        remedy('See which runs and mounts are live', 'list-live'),
      );
    }
    await saveDirectRecord(workspace, record);
    leases.take('direct');
  }, ['no-direct-run']);
  return { release: () => workspace.writeGrouped(async () => leases.release('direct')) };
}
