// Checks what a workspace remembers of its project, which an apply acts on.
import type { Store } from '../../fs/store/store.js';
import { HAS_ORIGINALS_KEY, ORIGINAL_TEXTS, ORIGINALS, SEEN_BY_AGENTFS_KEY, WHITEOUTS } from '../../fs/store/tables.js';
import type { Inspection } from './inspection.js';

export async function checkOriginals(inspection: Inspection): Promise<void> {
  await checkCovered(inspection);
  await checkTexts(inspection);
}

/** An apply takes an original that has no stored entry for a deletion. A true one also has a whiteout. */
async function checkCovered(inspection: Inspection): Promise<void> {
  const { store } = inspection;
  const { rows, tree } = store;
  if (!(await areUpToDate(store))) return;
  for await (const { path } of inspection.rowsOf(ORIGINALS)) {
    if ((await rows.transaction.get(WHITEOUTS, [path])) || (await tree.entries.at(path))) continue;
    await inspection.report('tree', path, 'has lost its change, so an apply would delete it', [
      "show the project's again",
      () => rows.delete(ORIGINALS, path).then(() => rows.delete(ORIGINAL_TEXTS, path)),
    ]);
  }
}

/** Otherwise the next open works them out afresh. */
async function areUpToDate(store: Store): Promise<boolean> {
  return (await store.setting(HAS_ORIGINALS_KEY)) === true && !(await store.setting(SEEN_BY_AGENTFS_KEY));
}

/** A wrong original would give a wrong merge. Without one, a merge is a conflict. */
async function checkTexts(inspection: Inspection): Promise<void> {
  const { rows, hashing } = inspection.store;
  for await (const { path, data } of inspection.rowsOf(ORIGINAL_TEXTS, 8)) {
    if (data && (await rows.transaction.get(ORIGINALS, [path]))?.sha256 === hashing.of(data)) continue;
    await inspection.report('contents', path, "has a copy of the project's text that doesn't match its hash", [
      'remove the copy',
      () => rows.delete(ORIGINAL_TEXTS, path),
    ]);
  }
}
