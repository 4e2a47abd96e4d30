// SQLite answers at once, so work that only awaits it never lets the event loop turn. Here large statements are cut up.
import type { Key, Range, Table, Transaction, Value } from './driver.js';

const STEP_ROWS = 256;
const STEP_BYTES = 2 ** 20;
/** For rows with a blob, whose size is not known before they are read. */
const STEP_BLOB_ROWS = 64;

/** How a workspace shares its process with others. Work that pauses keeps its transaction, and so stays atomic. */
export interface Pacer {
  /** Something to wait for, if it is time to let others run. */
  pause(): Promise<void> | undefined;
  /** Runs a transaction, once the workspace may have one. */
  admit<T>(transaction: () => Promise<T>): Promise<T>;
  /** Whether the database does its work on this thread. */
  readonly isDatabaseInProcess: boolean;
}

const fieldOf = (row: object, field: string): Value => (row as Record<string, Value>)[field] as Value;
const blobField = (table: Table): string | undefined => table.columns.find(({ kind }) => kind === 'blob')?.field;

const bloblessTables = new WeakMap<Table, Table>();

function withoutBlobs(table: Table): Table {
  let narrow = bloblessTables.get(table);
  if (!narrow) {
    narrow = { ...table, columns: table.columns.filter(({ kind }) => kind !== 'blob') };
    bloblessTables.set(table, narrow);
  }
  return narrow;
}

/** The same transaction, in steps that are short, with a chance to pause before each. */
export class PacedTransaction implements Transaction {
  constructor(
    private readonly inner: Transaction,
    private readonly pacer: Pacer,
  ) {}

  get othersWrote(): boolean {
    return this.inner.othersWrote;
  }

  async get<Row extends object>(table: Table<Row>, key: Key): Promise<Row | undefined> {
    await this.pacer.pause();
    return this.inner.get(table, key);
  }

  async scan<Row extends object>(table: Table<Row>, range: Range): Promise<Row[]> {
    await this.pacer.pause();
    const { limit = Infinity, equal = [], by, descending } = range;
    // A page can go on from the one before only where a single field tells the rows apart.
    const isPageable = this.pacer.isDatabaseInProcess && !by && !descending && equal.length === table.keyLength - 1;
    if (!isPageable || limit <= STEP_ROWS) return this.inner.scan(table, range);
    const field = table.columns[equal.length]?.field as string;
    const rows: Row[] = [];
    for (let { above } = range; ; await this.pacer.pause()) {
      const page = await this.inner.scan(table, { ...range, above, limit: Math.min(STEP_ROWS, limit - rows.length) });
      rows.push(...page);
      if (page.length < STEP_ROWS || rows.length === limit) return rows;
      above = fieldOf(page.at(-1) as Row, field) as Key[number];
    }
  }

  async put<Row extends object>(table: Table<Row>, rows: readonly Row[], existing?: 'keep'): Promise<void> {
    const blob = blobField(table);
    for (let start = 0, end = 0; start < rows.length; start = end) {
      for (let bytes = 0; end < rows.length && end - start < STEP_ROWS && bytes < STEP_BYTES; end++)
        if (blob) bytes += (fieldOf(rows[end] as Row, blob) as Uint8Array | null)?.length ?? 0;
      await this.pacer.pause();
      await this.inner.put(table, rows.slice(start, end), existing);
    }
  }

  async delete(table: Table, keys: readonly Key[]): Promise<void> {
    for (let start = 0; start < keys.length; start += STEP_ROWS) {
      await this.pacer.pause();
      await this.inner.delete(table, keys.slice(start, start + STEP_ROWS));
    }
  }

  async deleteRange(table: Table, range: Range): Promise<void> {
    await this.pacer.pause();
    const limit = blobField(table) ? STEP_BLOB_ROWS : STEP_ROWS;
    while (this.pacer.isDatabaseInProcess) {
      const page = await this.inner.scan(withoutBlobs(table), { ...range, limit });
      if (page.length === 0) return;
      if (page.length < limit) break;
      const keyColumns = table.columns.slice(0, table.keyLength);
      await this.inner.delete(
        table,
        page.map((row) => keyColumns.map(({ field }) => fieldOf(row, field) as Key[number])),
      );
      await this.pacer.pause();
    }
    await this.inner.deleteRange(table, range);
  }
}
