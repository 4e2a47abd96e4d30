import { FsError } from '../../base/errors.js';
import { encodeName, longerThan } from '../../base/names.js';
import { KEY_VALUES, type KeyValue } from './tables.js';
import type { Rows } from './transactions/rows.js';
import type { Transactor } from './transactions/transactor.js';
import { PAGE_ROWS, tooMuchToList } from './tree/listing.js';
import type { Usage } from './usage.js';

const MAX_KEY_BYTES = 65_536;
const MAX_VALUE_BYTES = 64 * 2 ** 20;

const weight = (row: { key: string; value: string } | undefined): number =>
  row ? encodeName(row.key + row.value).length : 0;

export function checkKeyLength(key: string): void {
  if (longerThan(key, MAX_KEY_BYTES)) throw new FsError('ENAMETOOLONG', 'a key can have at most 64 KiB');
}

/** Keys with JSON text as their values. Each counts towards the whole workspace's quota as a file would. */
export class KeyValues {
  private readonly rows: Rows;

  constructor(
    private readonly transactor: Transactor,
    private readonly usage: Usage,
  ) {
    this.rows = transactor.rows;
  }

  async get(key: string): Promise<string | undefined> {
    return (await this.rows.get(KEY_VALUES, key))?.value;
  }

  async set(key: string, value: string): Promise<void> {
    checkKeyLength(key);
    if (longerThan(value, MAX_VALUE_BYTES)) throw new FsError('EFBIG', 'a value can have at most 64 MiB; use a file');
    this.transactor.reserve(value.length);
    const old = await this.rows.get(KEY_VALUES, key);
    if (this.usage.mayCount) await this.usage.charge('/', weight({ key, value }) - weight(old), old ? 0 : 1);
    const updatedAt = Math.floor(Date.now() / 1000);
    this.rows.replace(KEY_VALUES, old, { key, value, createdAt: old?.createdAt ?? updatedAt, updatedAt }, value.length);
  }

  async delete(key: string): Promise<void> {
    const old = this.usage.mayCount && (await this.rows.get(KEY_VALUES, key));
    if (old) await this.usage.charge('/', -weight(old), -1);
    await this.rows.delete(KEY_VALUES, key);
  }

  async chargeEverything(): Promise<void> {
    for await (const row of this.rows.walk(KEY_VALUES)) await this.usage.charge('/', weight(row), 1, false);
  }

  async list(prefix: string, maxBytes: number): Promise<KeyValue[]> {
    const found: KeyValue[] = [];
    const isKnownToFit = (await this.usage.covering('/')).length > 0 && (await this.usage.used('/')).bytes <= maxBytes;
    let bytes = 0;
    for await (const row of this.rows.walk(KEY_VALUES, { from: prefix }, isKnownToFit ? undefined : PAGE_ROWS)) {
      if (!row.key.startsWith(prefix)) break;
      bytes += row.key.length + row.value.length;
      if (bytes > maxBytes) throw tooMuchToList('keys and their values', maxBytes, 'Give a longer prefix.');
      found.push(row);
    }
    return found;
  }
}
