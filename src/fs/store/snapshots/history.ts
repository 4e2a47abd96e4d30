import type { Ino } from '../../vfs.js';
import {
  BLOB_LINKS,
  CHUNKS,
  DENTRIES,
  FIRST_PROJECT_INO,
  HISTORY,
  INODES,
  KEY_VALUES,
  META,
  MOVES,
  ORIGINAL_TEXTS,
  ORIGINALS,
  type Past,
  PIN,
  SYMLINKS,
  WHITEOUTS,
  XATTRS,
} from '../tables.js';
import type { Range, Table, Transaction } from '../transactions/driver.js';
import type { Keeper, Rows } from '../transactions/rows.js';
import { type KeyPart, type Slot, UNREAD } from '../transactions/table-cache.js';

/** The tables that a snapshot covers, by the letter that begins their keys in the history. */
const LETTERS = new Map<Table, string>([
  [INODES, 'i'],
  [DENTRIES, 'd'],
  [CHUNKS, 'c'],
  [SYMLINKS, 'l'],
  [XATTRS, 'x'],
  [BLOB_LINKS, 'b'],
  [KEY_VALUES, 'k'],
  [WHITEOUTS, 'w'],
  [ORIGINALS, 'o'],
  [ORIGINAL_TEXTS, 't'],
  [MOVES, 'm'],
  [PIN, 'p'],
]);
const TABLES = new Map([...LETTERS].map(([table, letter]) => [letter, table]));
const EPOCH_KEY = 'epoch';
/** Small, since each row can hold a blob. */
const PAGE_ROWS = 128;

/** The time since the latest snapshot. It has that snapshot's id. */
interface Epoch {
  readonly id: number;
  /** Inodes from here up were made since, so the snapshot needs none of their rows. Zero without any snapshot. */
  readonly nextIno: Ino;
}

export interface PastRow {
  readonly table: Table;
  readonly first: KeyPart;
  readonly second: KeyPart | undefined;
  /** Absent if there was no such row. */
  readonly row: object | undefined;
}

export const isVersioned = (table: Table): boolean => LETTERS.has(table);

/** Whether a row belongs to an inode that was made after a snapshot. */
export const isNewerThan = (nextIno: Ino, first: KeyPart): boolean =>
  typeof first === 'number' && first >= nextIno && first < FIRST_PROJECT_INO;

export const historyKey = (table: Table, first: KeyPart = '', second?: KeyPart): string =>
  `${LETTERS.get(table)}${first}${second === undefined ? '' : `/${second}`}`;

export function keyPartsOf(table: Table, row: object): [KeyPart, KeyPart?] {
  const fields = row as Record<string, KeyPart>;
  return table.columns.slice(0, table.keyLength).map(({ field }) => fields[field]) as [KeyPart];
}

const blobField = (table: Table): string | undefined => table.columns.find(({ kind }) => kind === 'blob')?.field;

function toPast(table: Table, key: string, epoch: number, row: object | undefined): Past {
  const field = row && blobField(table);
  const data = field ? ((row as Record<string, Uint8Array>)[field] as Uint8Array) : null;
  return { key, epoch, fields: row ? JSON.stringify(field ? { ...row, [field]: undefined } : row) : null, data };
}

export function fromPast({ key, fields, data }: Past): PastRow {
  const table = TABLES.get(key[0] as string) as Table;
  const cut = table.keyLength === 1 ? key.length : key.indexOf('/');
  const [first, second] = [key.slice(1, cut), key.slice(cut + 1)]
    .slice(0, table.keyLength)
    .map((part, i) => (table.columns[i]?.kind === 'integer' ? Number(part) : part));
  const field = blobField(table);
  const row = fields === null ? undefined : Object.assign(JSON.parse(fields) as object, field && { [field]: data });
  return { table, first: first as KeyPart, second, row };
}

/**
 * Keeps each row's old version (a `Past`) at its first change in an epoch. So a row at a snapshot is its oldest version
 * from that snapshot's epoch on, or else the row as it is now, and taking a snapshot costs the same at any size.
 */
export class History implements Keeper {
  private epoch: Epoch | undefined;

  constructor(private readonly rows: Rows) {
    rows.keeper = this;
    rows.onReset(() => {
      this.epoch = undefined;
    });
  }

  async current(): Promise<Epoch> {
    // Bypasses the row cache, since this is called while the cache is being flushed.
    this.epoch ??= JSON.parse(
      (await this.rows.transaction.get(META, [EPOCH_KEY]))?.value ?? '{"id":0,"nextIno":0}',
    ) as Epoch;
    return this.epoch;
  }

  async begin(epoch: Epoch): Promise<void> {
    await this.rows.put(META, { key: EPOCH_KEY, value: JSON.stringify(epoch) });
    await this.current();
    await this.rows.flush();
    this.epoch = epoch;
  }

  async keep(transaction: Transaction, table: Table, changed: readonly Slot[]): Promise<void> {
    if (!isVersioned(table)) return;
    const { id, nextIno } = this.epoch ?? (await this.current());
    if (nextIno === 0) return;
    const pasts: Past[] = [];
    for (const { first, second, row, stored } of changed) {
      if (row !== stored && stored !== UNREAD && !isNewerThan(nextIno, first))
        pasts.push(toPast(table, historyKey(table, first, second), id, stored));
    }
    if (pasts.length > 0) await transaction.put(HISTORY, pasts, 'keep');
  }

  /** Also deletes the rows, a page at a time, so that each scan finds the next page. */
  async keepRange(transaction: Transaction, table: Table, range: Range): Promise<void> {
    const { nextIno } = await this.current();
    if (!isVersioned(table) || nextIno === 0 || isNewerThan(nextIno, range.equal?.[0] ?? '')) return;
    for (let page: object[] = [{}]; page.length > 0; ) {
      page = await transaction.scan(table, { ...range, limit: PAGE_ROWS });
      const keys = page.map((row) => keyPartsOf(table, row));
      await this.keep(
        transaction,
        table,
        keys.map(([first, second], i) => ({ first, second, stored: page[i], row: undefined, isDirty: true })),
      );
      await transaction.delete(table, keys as KeyPart[][]);
    }
  }

  /** Oldest epoch first. */
  async *within(from: number, below: number): AsyncGenerator<Past> {
    const by = ['epoch', 'key'];
    const { transaction } = this.rows;
    for (let epoch = from; ; epoch++) {
      const [first] = await transaction.scan(HISTORY, { by, from: epoch, below, limit: 1 });
      if (!first) return;
      epoch = first.epoch;
      for (let page = [first]; page.length > 0; ) {
        yield* page;
        page = await transaction.scan(HISTORY, { by, equal: [epoch], above: page.at(-1)?.key, limit: PAGE_ROWS });
      }
    }
  }

  /** A row's oldest kept version in the epochs from `from` up to `below`. */
  async oldest(key: string, from: number, below?: number): Promise<Past | undefined> {
    return (await this.rows.transaction.scan(HISTORY, { equal: [key], from, below, limit: 1 }))[0];
  }
}
