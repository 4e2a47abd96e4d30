import type { Store } from '../fs/store/store.js';
import { APPLIED, DISPLACED } from '../fs/store/tables.js';

export const LAST_APPLY_KEY = 'last_apply';

/** Forgets what the last apply displaced, so that it can't be undone. Only inside a transaction. */
export async function dropApplyRecord(store: Store): Promise<void> {
  await store.saveSetting(LAST_APPLY_KEY, undefined);
  for (const table of [APPLIED, DISPLACED]) await store.rows.deleteRange(table, {});
}
