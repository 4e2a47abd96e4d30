// Deleting rows leaves their bytes in the database's files. Those are erased once the deletion has committed.
import { errorCode, errorMessage, SluiceError } from '../base/errors.js';
import type { Store } from '../fs/store/store.js';
import type { WorkspaceCore } from './core.js';

/** Commits with the deletion, so that an erasure which is cut short is not forgotten. */
const DUE_KEY = 'erasure_due';

export const scheduleErasure = (store: Store): Promise<void> => store.saveSetting(DUE_KEY, crypto.randomUUID());

/** Only outside a transaction. */
export async function eraseIfDue(core: WorkspaceCore): Promise<void> {
  const { store } = core;
  const due = await core.read(() => store.setting<string>(DUE_KEY));
  if (due === undefined) return;
  try {
    await core.betweenTransactions(async () => store.transactor.driver.erase?.());
  } catch (error) {
    throw new SluiceError(
      errorCode(error) ?? 'EIO',
      `The task of ${core.id} has ended, but its files are not erased yet: ${errorMessage(error)}`,
      ...(error instanceof SluiceError ? error.remedies : []),
      'Then extract again, which finishes the erasure.',
    );
  }
  await core.write(async () => {
    // Another task may have ended meanwhile.
    if ((await store.setting(DUE_KEY)) === due) await store.saveSetting(DUE_KEY, undefined);
  });
}
