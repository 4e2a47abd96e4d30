import { FsError } from '../../../base/errors.js';
import { compareNames } from '../../../base/names.js';
import { CHUNKS, HISTORY, SNAPSHOTS, type SnapshotRow } from '../tables.js';
import type { Driver, Key, Range, Table, Transaction } from '../transactions/driver.js';
import type { Rows } from '../transactions/rows.js';
import type { KeyPart } from '../transactions/table-cache.js';
import type { Transactor } from '../transactions/transactor.js';
import type { History } from './history.js';
import { fromPast, historyKey, isNewerThan, isVersioned, keyPartsOf, type PastRow } from './history.js';
import type { Snapshots } from './snapshots.js';

const compare = (a: KeyPart, b: KeyPart): number =>
  typeof a === 'number' ? a - (b as number) : compareNames(a, b as string);

function select<Row extends object>(table: Table<Row>, rows: readonly Row[], range: Range): Row[] {
  const { equal = [], from, above, below } = range;
  const by = range.by ?? table.columns.slice(0, table.keyLength).map(({ field }) => field);
  const part = (row: Row, i: number): KeyPart => (row as Record<string, KeyPart>)[by[i] as string] as KeyPart;
  const isIn = (row: Row, next = part(row, equal.length)): boolean =>
    equal.every((value, i) => part(row, i) === value) &&
    (from === undefined || compare(next, from) >= 0) &&
    (above === undefined || compare(next, above) > 0) &&
    (below === undefined || compare(next, below) < 0);
  const sorted = rows
    .filter((row) => isIn(row))
    .sort((a, b) => by.reduce((order, _, i) => order || compare(part(a, i), part(b, i)), 0));
  return (range.descending ? sorted.reverse() : sorted).slice(0, range.limit);
}

const readOnly = (): never => {
  throw new FsError('EROFS', 'a snapshot can only be read');
};

/** A store's tables as they were at a snapshot, so that every layer can be put on top of them unchanged. */
export class PastDriver implements Driver, Transaction {
  othersWrote = true;
  /** The old rows of whole tables, cached for the length of one transaction. */
  private readonly loaded = new Map<Table, Map<string, PastRow>>();

  constructor(
    private readonly store: { transactor: Transactor; rows: Rows; history: History; snapshots: Snapshots },
    private readonly snapshot: SnapshotRow,
  ) {}

  transaction<T>(_write: boolean, work: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.store.transactor.run('read', async () => {
      if (!(await this.store.rows.get(SNAPSHOTS, this.snapshot.id))) await this.store.snapshots.find(this.snapshot.id);
      try {
        return await work(this);
      } finally {
        this.loaded.clear();
        this.othersWrote = false;
      }
    });
  }

  async get<Row extends object>(table: Table<Row>, key: Key): Promise<Row | undefined> {
    const [first, second] = key as [KeyPart, KeyPart?];
    if (isVersioned(table) && isNewerThan(this.snapshot.nextIno, first)) return undefined;
    const past =
      isVersioned(table) && (await this.store.history.oldest(historyKey(table, first, second), this.snapshot.id));
    return past ? (fromPast(past).row as Row | undefined) : this.store.rows.transaction.get(table, key);
  }

  async scan<Row extends object>(table: Table<Row>, range: Range): Promise<Row[]> {
    const { transaction } = this.store.rows;
    if (!isVersioned(table)) return transaction.scan(table, range);
    const first = range.by ? undefined : range.equal?.[0];
    if (table === (CHUNKS as Table) && first !== undefined) return this.chunks(first, range) as Promise<Row[]>;
    const pasts = await this.pasts(table, first);
    // Newer inodes are passed over too, and there is no telling how many of those come first.
    const canLimit = range.limit !== undefined && (first !== undefined || table.columns[0]?.kind !== 'integer');
    const now = await transaction.scan(table, { ...range, limit: canLimit ? range.limit + pasts.size : undefined });
    const unchanged = now.filter((row) => !pasts.has(historyKey(table, ...keyPartsOf(table, row))));
    const rows = [...unchanged, ...[...pasts.values()].flatMap(({ row }) => (row as Row | undefined) ?? [])];
    return select(
      table,
      rows.filter((row) => !isNewerThan(this.snapshot.nextIno, keyPartsOf(table, row)[0])),
      range,
    );
  }

  put = readOnly;
  delete = readOnly;
  deleteRange = readOnly;

  freeBytes = readOnly;

  async close(): Promise<void> {}

  /**
   * Reads chunks one by one, since a file's old versions may not fit in memory. A range without an end only comes from
   * a search for data after a hole, and is answered as if there were no hole.
   */
  private async chunks(ino: KeyPart, { from = 0, below }: Range): Promise<object[]> {
    if (below === undefined) return [{ ino, index: from, data: new Uint8Array(0) }];
    const found: object[] = [];
    for (let index = from as number; index < (below as number); index++) {
      const chunk = await this.get(CHUNKS, [ino, index]);
      if (chunk) found.push(chunk);
    }
    return found;
  }

  private async pasts(table: Table, first: KeyPart | undefined): Promise<Map<string, PastRow>> {
    const known = first === undefined && this.loaded.get(table);
    if (known) return known;
    const from = first === undefined ? historyKey(table) : historyKey(table, first, '');
    const below = from.slice(0, -1) + String.fromCharCode(from.charCodeAt(from.length - 1) + 1);
    const pasts = new Map<string, PastRow>();
    for (const past of await this.store.rows.transaction.scan(HISTORY, { from, below })) {
      if (past.epoch >= this.snapshot.id && !pasts.has(past.key)) pasts.set(past.key, fromPast(past));
    }
    if (first === undefined) this.loaded.set(table, pasts);
    return pasts;
  }
}
