// SQLite deletes a row by listing its pages as free. Their bytes stay in the file, and older copies in its log.
import { setImmediate as nextTurn } from 'node:timers/promises';

/** A rewrite blocks the process, and holds an encrypted file in memory. */
const MAX_REWRITTEN_BYTES = 16 * 2 ** 20;
const SLICE_BYTES = 2 * 2 ** 20;
/** Exists only during an erasure. The next one drops it after a crash. */
const FILLER = 'sluice_filler';

interface ErasableFile {
  run(sql: string, parameters: readonly number[]): void;
  all(sql: string): unknown[][];
  atomically(write: true, work: () => Promise<unknown>): Promise<unknown>;
  rewrite(): Promise<void>;
}

/** Afterwards the database has no free page with old contents. Its log may still have some. */
export async function eraseFreePages(file: ErasableFile): Promise<void> {
  const numberFrom = (sql: string): number => Number(file.all(sql)[0]?.[0]);
  const freePages = (): number => numberFrom('PRAGMA freelist_count');
  const step = async (sql: string, ...values: number[]): Promise<void> => {
    await file.atomically(true, async () => file.run(sql, values));
    await nextTurn();
  };
  const pageSize = numberFrom('PRAGMA page_size');
  await step(`DROP TABLE IF EXISTS ${FILLER}`);
  if ((numberFrom('PRAGMA page_count') - freePages()) * pageSize <= MAX_REWRITTEN_BYTES) return file.rewrite();

  // New rows take free pages first, so rows of zeros overwrite them all.
  await step(`CREATE TABLE ${FILLER} (zeros BLOB)`);
  let rows = 0;
  for (; freePages() > 0; rows++) {
    // An overflow page holds all but 4 bytes. Half a page more stays in the row itself, so that none is left part full.
    const bytes = Math.min(freePages(), SLICE_BYTES / pageSize) * (pageSize - 4) + pageSize / 2;
    await step(`INSERT INTO ${FILLER} VALUES (zeroblob(?))`, bytes);
  }
  for (; rows > 0; rows--) await step(`DELETE FROM ${FILLER} WHERE rowid = ?`, rows);
  await step(`DROP TABLE ${FILLER}`);
}
