import type { Awaitable, Key, Range, Table, Transaction } from './driver.js';

interface Slot {
  readonly key: Key;
  row: object | undefined;
  /** False when the database is known to have no such row, so that a short-lived row never reaches it. */
  maybeStored: boolean;
}

interface TableCache {
  readonly slots: Map<number | string, Slot>;
  readonly dirty: Set<Slot>;
}

const MAX_CACHED_ROWS = 150_000;
const MAX_PENDING_BYTES = 8 * 2 ** 20;
const ROW_BYTES = 256;
const PAGE_ROWS = 1000;

const cacheKey = (key: Key): number | string =>
  key.length === 1 ? (key[0] as number | string) : `${key[0]}/${key[1]}`;

function keyOf(table: Table, row: object): Key {
  const fields = row as Record<string, number | string>;
  return table.columns.slice(0, table.keyLength).map((column) => fields[column.field] as number | string);
}

/**
 * The tables as the current transaction sees them. Changes wait in memory, so a row changed five times is
 * written once, and each operation can be taken back without a savepoint. Rows are never changed in place.
 */
export class Rows {
  /** Roughly what the current transaction has written. */
  writtenBytes = 0;
  /** Counts operations, so that state can be kept for the length of one. */
  operation = 0;
  /** Grows with every change, to rows or to what `onUndo` guards. */
  changeCount = 0;
  private pendingBytes = 0;
  private cachedRows = 0;
  private readonly tables = new Map<Table, TableCache>();
  private readonly resetListeners: (() => void)[] = [];
  private undoLog: (() => void)[] = [];
  /** Set while an operation shares its transaction with others, and so can't rely on a rollback. */
  private shared = false;
  private postponed: [Table, Range][] = [];
  private transaction!: Transaction;

  attach(transaction: Transaction): void {
    this.transaction = transaction;
    this.writtenBytes = 0;
    if (transaction.othersWrote) this.reset();
  }

  /** `listener` drops whatever it has derived from rows. */
  onReset(listener: () => void): void {
    this.resetListeners.push(listener);
  }

  reset(): void {
    this.tables.clear();
    this.pendingBytes = this.cachedRows = 0;
    for (const listener of this.resetListeners) listener();
  }

  beginOperation(shared: boolean): void {
    this.shared = shared;
    this.operation++;
    if (this.undoLog.length > 0) this.undoLog = [];
  }

  /** Registers the reversal of a change to memory, in case the current operation fails. */
  onUndo(undo: () => void): void {
    this.changeCount++;
    this.undoLog.push(undo);
  }

  finishOperation(): Awaitable<void> {
    this.shared = false;
    if (this.postponed.length > 0) return this.deletePostponed();
  }

  undoOperation(): void {
    const wasShared = this.shared;
    const undoLog = this.undoLog.reverse();
    this.beginOperation(false);
    this.postponed = [];
    for (const undo of undoLog) undo();
    if (!wasShared && (undoLog.length > 0 || this.writtenBytes > 0)) this.reset();
    else if (undoLog.length > 0) for (const listener of this.resetListeners) listener();
  }

  get<Row extends object>(table: Table<Row>, ...key: Key): Awaitable<Row | undefined> {
    const slot = this.cacheOf(table).slots.get(cacheKey(key));
    return slot ? (slot.row as Row | undefined) : this.load(table, key);
  }

  /** Like `put`, for a row that can't exist yet. */
  insert<Row extends object>(table: Table<Row>, row: Row, bytes = 0): void {
    this.change(table, keyOf(table, row), row, undefined, bytes);
  }

  /** `bytes` is the size of any blob in the row. */
  async put<Row extends object>(table: Table<Row>, row: Row, bytes = 0): Promise<void> {
    const key = keyOf(table, row);
    this.change(table, key, row, await this.get(table, ...key), bytes);
  }

  /** Like `put`, when the caller has just read the old row. */
  replace<Row extends object>(table: Table<Row>, old: Row | undefined, row: Row, bytes = 0): void {
    this.change(table, keyOf(table, row), row, old, bytes);
  }

  async delete(table: Table, ...key: Key): Promise<void> {
    const old = await this.get(table, ...key);
    if (old) this.change(table, key, undefined, old, 0);
  }

  /** It can't be taken back, so in a shared transaction it takes effect when the operation has succeeded. */
  async deleteRange(table: Table, range: Range): Promise<void> {
    this.changeCount++;
    if (this.shared) {
      this.postponed.push([table, range]);
      return;
    }
    await this.flushTable(table, this.cacheOf(table));
    this.tables.delete(table);
    this.writtenBytes += ROW_BYTES;
    await this.transaction.deleteRange(table, range);
  }

  async scan<Row extends object>(table: Table<Row>, range: Range): Promise<Row[]> {
    const cache = this.cacheOf(table);
    if (cache.dirty.size > 0) await this.flushTable(table, cache);
    const rows = await this.transaction.scan(table, range);
    if (table.cached && rows.length < MAX_CACHED_ROWS / 4) {
      for (const row of rows) this.remember(cache, keyOf(table, row), row);
    }
    return rows;
  }

  /** Goes through a range of a table with a one-column key, a page at a time. */
  async *walk<Row extends object>(table: Table<Row>, range: Range = {}): AsyncGenerator<Row> {
    for (let above = range.above; ; ) {
      const page = await this.scan(table, { ...range, above, limit: PAGE_ROWS });
      yield* page;
      if (page.length < PAGE_ROWS) return;
      above = keyOf(table, page.at(-1) as Row)[0];
    }
  }

  hasChanges(table: Table): boolean {
    return this.cacheOf(table).dirty.size > 0;
  }

  /** Long operations call this as they go, to keep memory flat. */
  relieve(): Awaitable<void> {
    if (this.pendingBytes > MAX_PENDING_BYTES || this.cachedRows > MAX_CACHED_ROWS) return this.flush();
  }

  async flush(): Promise<void> {
    for (const [table, cache] of this.tables) if (cache.dirty.size > 0) await this.flushTable(table, cache);
    this.pendingBytes = 0;
    if (this.cachedRows > MAX_CACHED_ROWS) this.reset();
  }

  private async deletePostponed(): Promise<void> {
    for (const [table, range] of this.postponed.splice(0)) await this.deleteRange(table, range);
  }

  private cacheOf(table: Table): TableCache {
    let cache = this.tables.get(table);
    if (!cache) {
      cache = { slots: new Map(), dirty: new Set() };
      this.tables.set(table, cache);
    }
    return cache;
  }

  private async load<Row extends object>(table: Table<Row>, key: Key): Promise<Row | undefined> {
    const row = await this.transaction.get(table, key);
    if (table.cached) this.remember(this.cacheOf(table), key, row);
    return row;
  }

  private remember(cache: TableCache, key: Key, row: object | undefined): Slot {
    const slot = { key, row, maybeStored: row !== undefined };
    const before = cache.slots.size;
    cache.slots.set(cacheKey(key), slot);
    this.cachedRows += cache.slots.size - before;
    return slot;
  }

  /** Every change to a single row passes here. */
  private change(table: Table, key: Key, row: object | undefined, old: object | undefined, bytes: number): void {
    const cache = this.cacheOf(table);
    const slot = cache.slots.get(cacheKey(key)) ?? this.remember(cache, key, old);
    if (this.shared) this.undoLog.push(this.restorer(table, key, old));
    const added = bytes + (cache.dirty.has(slot) ? 0 : ROW_BYTES);
    this.changeCount++;
    slot.row = row;
    cache.dirty.add(slot);
    this.pendingBytes += added;
    this.writtenBytes += added;
  }

  /** Apart from `change`, so that the closure doesn't keep the new row's blob alive. */
  private restorer(table: Table, key: Key, old: object | undefined): () => void {
    return () => this.change(table, key, old, {}, 0);
  }

  private async flushTable(table: Table, cache: TableCache): Promise<void> {
    const puts: object[] = [];
    const deletes: Key[] = [];
    for (const slot of cache.dirty) {
      if (slot.row) puts.push(slot.row);
      else if (slot.maybeStored) deletes.push(slot.key);
      slot.maybeStored = slot.row !== undefined;
    }
    cache.dirty.clear();
    if (!table.cached) {
      this.cachedRows -= cache.slots.size;
      cache.slots.clear();
    }
    try {
      if (deletes.length > 0) await this.transaction.delete(table, deletes);
      if (puts.length > 0) await this.transaction.put(table, puts);
    } catch (error) {
      this.shared = false;
      throw new WriteFailure(error);
    }
  }
}

/** The database refused rows, some perhaps of earlier operations, so the whole transaction is lost. */
export class WriteFailure extends Error {
  constructor(cause: unknown) {
    super('rows could not be written', { cause });
  }
}
