import { FsError } from '../vfs/errors.js';
import { longerThan } from '../vfs/names.js';
import type { Rows } from './rows.js';
import { KEY_VALUES, type KeyValue } from './tables.js';
import type { Transactor } from './transactor.js';

const MAX_KEY_BYTES = 65_536;
const MAX_VALUE_BYTES = 64 * 2 ** 20;

/** Keys with JSON text as their values. */
export class KeyValues {
  private readonly rows: Rows;

  constructor(private readonly transactor: Transactor) {
    this.rows = transactor.rows;
  }

  async get(key: string): Promise<string | undefined> {
    return (await this.rows.get(KEY_VALUES, key))?.value;
  }

  async set(key: string, value: string): Promise<void> {
    if (longerThan(key, MAX_KEY_BYTES)) throw new FsError('ENAMETOOLONG', 'a key can have at most 64 KiB');
    if (longerThan(value, MAX_VALUE_BYTES)) throw new FsError('EFBIG', 'a value can have at most 64 MiB; use a file');
    this.transactor.reserve(value.length);
    const old = await this.rows.get(KEY_VALUES, key);
    const updatedAt = Math.floor(Date.now() / 1000);
    this.rows.replace(KEY_VALUES, old, { key, value, createdAt: old?.createdAt ?? updatedAt, updatedAt }, value.length);
  }

  delete(key: string): Promise<void> {
    return this.rows.delete(KEY_VALUES, key);
  }

  async list(prefix: string): Promise<KeyValue[]> {
    const found: KeyValue[] = [];
    for await (const row of this.rows.walk(KEY_VALUES, { from: prefix })) {
      if (!row.key.startsWith(prefix)) break;
      found.push(row);
    }
    return found;
  }
}
