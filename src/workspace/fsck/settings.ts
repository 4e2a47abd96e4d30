import { CONFIG, META } from '../../fs/store/tables.js';
import type { Inspection } from './inspection.js';

/** Resolves to whether the other checks can read them. */
export async function checkSettings(inspection: Inspection): Promise<boolean> {
  const { rows } = inspection.store;
  let areReadable = true;
  for await (const { key, value } of inspection.rowsOf(META)) {
    if (isJson(value)) continue;
    areReadable = inspection.mends;
    await inspection.report('file', undefined, `the setting ${key} can't be read`, [
      'remove it',
      () => rows.transaction.delete(META, [[key]]),
    ]);
  }
  const row = { key: 'chunk_size', value: String(inspection.chunkSize) };
  if ((await rows.get(CONFIG, row.key))?.value !== row.value) {
    await inspection.report('contents', undefined, 'the size of a chunk is missing', [
      `set it to ${row.value}`,
      () => rows.put(CONFIG, row),
    ]);
  }
  return areReadable;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
