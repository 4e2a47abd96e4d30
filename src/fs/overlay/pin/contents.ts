import { remedy, SluiceError } from '../../../base/errors.js';
import type { Store } from '../../store/store.js';
import { PIN_DATA } from '../../store/tables.js';
import type { SqlReader } from '../sql-reader.js';

const CHUNK_BYTES = 2 ** 17;

export const damagedPin = (what: string): SluiceError =>
  new SluiceError(
    'EIO',
    `The workspace is damaged: ${what} is missing from its pin.`,
    remedy('Update it, which pins it anew', 'update'),
  );

/**
 * The bytes that pins hold, by id. They never change, so pins share them. Reads use SQL of their own, because the
 * overlay asks a project without waiting.
 */
export class PinContents {
  constructor(
    private readonly store: Store,
    private readonly file: SqlReader,
  ) {}

  async has(id: string): Promise<boolean> {
    return (await this.store.rows.get(PIN_DATA, id, 0)) !== undefined;
  }

  async add(id: string, bytes: Uint8Array): Promise<void> {
    const { rows, transactor } = this.store;
    if (await this.has(id)) return;
    transactor.reserve(bytes.length);
    for (let start = 0; start === 0 || start < bytes.length; start += CHUNK_BYTES) {
      const data = bytes.subarray(start, start + CHUNK_BYTES);
      rows.insert(PIN_DATA, { id, start, data }, data.length);
    }
    await rows.relieve();
  }

  /** Returns the count, which is short where the bytes end. */
  read(id: string, offset: number, into: Uint8Array): number {
    const sql = 'SELECT start, data FROM sluice_pin_data WHERE id = ? AND start > ? AND start < ? ORDER BY start';
    let count = 0;
    for (const row of this.file.all(sql, [id, offset - CHUNK_BYTES, offset + into.length])) {
      const [start, data] = row as [number, Uint8Array];
      if (start > offset + count) break;
      const piece = data.subarray(offset + count - start, offset + into.length - start);
      into.set(piece, count);
      count += piece.length;
    }
    return count;
  }

  whole(id: string): Buffer | undefined {
    const rows = this.file.all('SELECT data FROM sluice_pin_data WHERE id = ? ORDER BY start', [id]);
    return rows.length > 0 ? Buffer.concat(rows.map(([data]) => data as Uint8Array)) : undefined;
  }

  async keepOnly(ids: ReadonlySet<string | undefined>): Promise<void> {
    for (const [id] of this.file.all('SELECT DISTINCT id FROM sluice_pin_data'))
      if (!ids.has(id as string)) await this.store.rows.deleteRange(PIN_DATA, { equal: [id as string] });
  }
}
