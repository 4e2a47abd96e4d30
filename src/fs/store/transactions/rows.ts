import type { Awaitable, Key, Range, Table, Transaction } from './driver.js';
import { PacedTransaction, type Pacer } from './paced.js';
import { type KeyPart, keyOf, type Slot, TableCache, UNREAD } from './table-cache.js';

const MAX_CACHED_ROWS = 150_000;
/** For a workspace with a pacer, which shares the process's memory as well as its time. */
const MAX_CACHED_ROWS_WHEN_SHARED = 40_000;
const MAX_PENDING_BYTES = 8 * 2 ** 20;
const ROW_BYTES = 256;
const PAGE_ROWS = 1000;

/** After this many misses, a table is read whole if it is small, and later misses are free. */
const MISSES_BEFORE_READING_ALL = 16;

/** Hears what stored rows were, just before they are overwritten or deleted. */
export interface Keeper {
  keep(transaction: Transaction, table: Table, changed: readonly Slot[]): Awaitable<void>;
  keepRange(transaction: Transaction, table: Table, range: Range): Awaitable<void>;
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
  keeper: Keeper | undefined;
  /** Set for a workspace whose process serves others too. */
  pacer: Pacer | undefined;
  private readonly tables = new Map<Table, TableCache>();
  private readonly resetListeners: (() => void)[] = [];
  private readonly restorable = new Set<Table>();
  private undoLog: (() => void)[] = [];
  /** Since `beginBalanced`: where the undo log ended, and which of its later entries only count open files. */
  private balanced: { readonly start: number; readonly counts: Set<() => void> } | undefined;
  /** Set while an operation shares its transaction with others, and so can't rely on a rollback. */
  private shared = false;
  private postponed: (() => Awaitable<void>)[] = [];
  /** For tables that bypass the cache. */
  transaction!: Transaction;

  attach(transaction: Transaction): void {
    this.transaction = this.pacer ? new PacedTransaction(transaction, this.pacer) : transaction;
    this.writtenBytes = 0;
    if (transaction.othersWrote) this.reset();
  }

  /** `listener` drops whatever it has derived from rows. */
  onReset(listener: () => void): void {
    this.resetListeners.push(listener);
  }

  reset(): void {
    this.tables.clear();
    this.pendingBytes = 0;
    for (const listener of this.resetListeners) listener();
  }

  beginOperation(shared: boolean): void {
    this.shared = shared;
    this.operation++;
    this.balanced = undefined;
    if (this.undoLog.length > 0) this.undoLog = [];
    if (this.restorable.size > 0) this.restorable.clear();
  }

  /** Registers the reversal of a change to memory, in case the current operation fails. */
  onUndo(undo: () => void): void {
    this.changeCount++;
    this.undoLog.push(undo);
  }

  /** Like `onUndo`, for a count that a file's open raises and its release lowers. */
  onUndoOpenCount(undo: () => void): void {
    this.onUndo(undo);
    this.balanced?.counts.add(undo);
  }

  /** Begins a stretch that releases just the files that it opens. It need not be ended. */
  beginBalanced(): void {
    this.balanced = { start: this.undoLog.length, counts: new Set() };
  }

  /** The stretch's counts cancel out, so a copy of many files need not keep their reversals. */
  endBalanced(): void {
    const { balanced } = this;
    this.balanced = undefined;
    if (!balanced) return;
    for (const undo of this.undoLog.splice(balanced.start)) if (!balanced.counts.has(undo)) this.undoLog.push(undo);
  }

  finishOperation(): Promise<void> | undefined {
    this.shared = false;
    return this.postponed.length > 0 ? this.deletePostponed() : this.relieve();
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

  get<Row extends object>(table: Table<Row>, first: KeyPart, second?: KeyPart): Awaitable<Row | undefined> {
    const cache = this.cacheOf(table);
    const group = cache.findGroup(first);
    const slot = group?.slots.get(second ?? first);
    return slot || group?.isComplete ? (slot?.row as Row | undefined) : this.load(cache, first, second);
  }

  /** The row if it is in memory. Absence proves nothing, but a hit spares a hot path its `await`. */
  peek<Row extends object>(table: Table<Row>, first: KeyPart, second?: KeyPart): Row | undefined {
    return this.cacheOf(table)
      .findGroup(first)
      ?.slots.get(second ?? first)?.row as Row | undefined;
  }

  /** Like `put`, for a row that can't exist yet. */
  insert<Row extends object>(table: Table<Row>, row: Row, bytes = 0): void {
    this.replace(table, undefined, row, bytes);
  }

  /** `bytes` is the size of any blob in the row. */
  async put<Row extends object>(table: Table<Row>, row: Row, bytes = 0): Promise<void> {
    const [first, second] = table.columns
      .slice(0, table.keyLength)
      .map(({ field }) => (row as Record<string, KeyPart>)[field]);
    this.replace(table, await this.get(table, first as KeyPart, second), row, bytes);
  }

  /** Like `put`, when the caller has just read the old row. */
  replace<Row extends object>(table: Table<Row>, old: Row | undefined, row: Row, bytes = 0): void {
    const cache = this.cacheOf(table);
    this.change(cache, cache.slotFor(row, old), row, bytes);
  }

  async delete(table: Table, first: KeyPart, second?: KeyPart): Promise<void> {
    const old = this.peek(table, first, second) ?? (await this.get(table, first, second));
    const cache = this.cacheOf(table);
    if (old) this.change(cache, cache.slot(first, second, old), undefined, 0);
  }

  /** Deletes a row unread, so no history keeps it. The operation must not use its key again. */
  drop(table: Table, first: KeyPart, second?: KeyPart): void {
    const drop = (): void => {
      const cache = this.cacheOf(table);
      this.change(cache, cache.slot(first, second, UNREAD), undefined, 0);
    };
    if (this.shared) this.postponed.push(drop);
    else drop();
  }

  /** It can't be taken back, so in a shared transaction it takes effect when the operation has succeeded. */
  async deleteRange(table: Table, range: Range): Promise<void> {
    this.changeCount++;
    if (this.shared) {
      this.postponed.push(() => this.deleteRange(table, range));
      return;
    }
    const cache = this.cacheOf(table);
    await this.flushTable(cache);
    cache.clear();
    this.writtenBytes += ROW_BYTES;
    await this.keeper?.keepRange(this.transaction, table, range);
    await this.transaction.deleteRange(table, range);
  }

  async scan<Row extends object>(table: Table<Row>, range: Range): Promise<Row[]> {
    const cache = this.cacheOf(table);
    if (cache.dirty.length > 0) await this.flushTable(cache);
    const rows = await this.transaction.scan(table, range);
    if (table.cached && rows.length < MAX_CACHED_ROWS / 4) for (const row of rows) cache.slotFor(row, row);
    return rows;
  }

  /** The rows whose key begins with `first`, in no particular order. */
  async list<Row extends object>(table: Table<Row>, first: KeyPart, limit?: number): Promise<Row[]> {
    const group = this.cacheOf(table).findGroup(first);
    if (!group?.isComplete) {
      const rows = await this.scan(table, { equal: [first], limit });
      if (table.cached && rows.length < (limit ?? MAX_CACHED_ROWS / 4)) this.declareComplete(table, first);
      return rows;
    }
    const rows: Row[] = [];
    for (const { row } of group.slots.values()) if (row && rows.push(row as Row) === limit) break;
    return rows;
  }

  /** The caller knows that the database has no rows with this first key part, beyond any in memory. */
  declareComplete(table: Table, first: KeyPart): void {
    this.cacheOf(table).group(first).isComplete = true;
  }

  /** Goes through a range of a table's first key column, a page at a time. */
  async *walk<Row extends object>(table: Table<Row>, range: Range = {}, limit = PAGE_ROWS): AsyncGenerator<Row> {
    const [firstField, secondField] = table.columns.slice(0, table.keyLength).map(({ field }) => field);
    for (let above = range.above; ; ) {
      const page = await this.scan(table, { ...range, above, limit });
      yield* page;
      if (page.length < limit) return;
      const last = page.at(-1) as Record<string, KeyPart>;
      above = last[firstField as string] as KeyPart;
      // The page may have ended among rows that share their first key part.
      if (secondField) yield* await this.scan(table, { equal: [above], above: last[secondField] });
    }
  }

  hasChanges(table: Table): boolean {
    return this.cacheOf(table).dirty.length > 0;
  }

  /** Whether taking the current operation back would bring back rows of an uncached table. */
  mayRestore(table: Table): boolean {
    return this.shared && this.restorable.has(table);
  }

  /** Long operations call this as they go. It flushes if many rows are waiting or cached, and lets others run. */
  relieve(): Promise<void> | undefined {
    return this.pendingBytes > MAX_PENDING_BYTES || this.isCrowded ? this.flush() : this.pacer?.pause();
  }

  async flush(): Promise<void> {
    for (const cache of this.tables.values()) if (cache.dirty.length > 0) await this.flushTable(cache);
    this.pendingBytes = 0;
    if (this.isCrowded) this.reset();
  }

  flushOnly(table: Table): Promise<void> {
    const cache = this.cacheOf(table);
    this.pendingBytes -= cache.dirty.length * ROW_BYTES;
    return this.flushTable(cache);
  }

  private get isCrowded(): boolean {
    let rows = 0;
    for (const { size } of this.tables.values()) rows += size;
    return rows > (this.pacer ? MAX_CACHED_ROWS_WHEN_SHARED : MAX_CACHED_ROWS);
  }

  private async deletePostponed(): Promise<void> {
    for (const deletion of this.postponed.splice(0)) await deletion();
    await this.relieve();
  }

  private cacheOf(table: Table): TableCache {
    let cache = this.tables.get(table);
    if (!cache) {
      cache = new TableCache(table);
      this.tables.set(table, cache);
    }
    return cache;
  }

  private async load<Row extends object>(
    cache: TableCache,
    first: KeyPart,
    second?: KeyPart,
  ): Promise<Row | undefined> {
    const table = cache.table as Table<Row>;
    const row = await this.transaction.get(table, second === undefined ? [first] : [first, second]);
    if (!table.cached) return row;
    cache.slot(first, second, row);
    if (!row && second === undefined && ++cache.misses === MISSES_BEFORE_READING_ALL) {
      if ((await this.scan(table, { limit: PAGE_ROWS })).length < PAGE_ROWS) this.declareComplete(table, first);
    }
    return row;
  }

  /** Every change to a single row passes here. */
  private change(cache: TableCache, slot: Slot, row: object | undefined, bytes: number): void {
    if (this.shared) this.undoLog.push(this.restorer(cache.table, slot.first, slot.second, slot.row));
    const added = bytes + (slot.isDirty ? 0 : ROW_BYTES);
    if (!slot.isDirty) cache.dirty.push(slot);
    slot.isDirty = true;
    slot.row = row;
    this.changeCount++;
    this.pendingBytes += added;
    this.writtenBytes += added;
  }

  /** A method of its own, so that the closure doesn't keep the new row's blob alive. */
  private restorer(table: Table, first: KeyPart, second: KeyPart | undefined, old: object | undefined): () => void {
    if (old && !table.cached) this.restorable.add(table);
    return () => {
      const cache = this.cacheOf(table);
      this.change(cache, cache.slot(first, second, UNREAD), old, 0);
    };
  }

  private async flushTable(cache: TableCache): Promise<void> {
    const { table, dirty } = cache;
    const puts: object[] = [];
    const deletes: Key[] = [];
    for (const slot of dirty) {
      if (slot.row && slot.row !== slot.stored) puts.push(slot.row);
      else if (!slot.row && slot.stored) deletes.push(keyOf(slot));
    }
    try {
      if (this.keeper) await this.keeper.keep(this.transaction, table, dirty);
      cache.markStored();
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
