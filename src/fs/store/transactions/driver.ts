export type Value = number | string | Uint8Array | null;
export type Key = readonly (number | string)[];

/** A `name` is a file name or path: a string here, its exact bytes in the database. */
export type ColumnKind = 'integer' | 'text' | 'name' | 'blob';

export interface Column {
  readonly field: string;
  readonly name: string;
  readonly kind: ColumnKind;
}

export interface Table<Row extends object = object> {
  readonly name: string;
  /** The first `keyLength` columns identify a row. */
  readonly columns: readonly Column[];
  readonly keyLength: number;
  /** Whether rows are worth keeping in memory once they are stored. */
  readonly cached: boolean;
  /** Carries the row type; never set. */
  readonly row?: Row;
}

/** Rows in the order of `by` (default: the key), whose first fields are `equal` and whose next is in bounds. */
export interface Range {
  readonly by?: readonly string[];
  readonly equal?: Key;
  readonly from?: number | string | undefined;
  readonly above?: number | string | undefined;
  readonly below?: number | string | undefined;
  readonly descending?: boolean;
  readonly limit?: number | undefined;
}

export type Awaitable<T> = T | Promise<T>;

export interface Transaction {
  /** False only if no other connection has committed since this one's last transaction. */
  readonly othersWrote: boolean;
  get<Row extends object>(table: Table<Row>, key: Key): Awaitable<Row | undefined>;
  scan<Row extends object>(table: Table<Row>, range: Range): Awaitable<Row[]>;
  /** Inserts. A row that is already there is replaced, unless it is to be kept. */
  put<Row extends object>(table: Table<Row>, rows: readonly Row[], existing?: 'keep'): Awaitable<void>;
  /** Deleting what isn't there succeeds. */
  delete(table: Table, keys: readonly Key[]): Awaitable<void>;
  deleteRange(table: Table, range: Range): Awaitable<void>;
}

/** Ordered tables with transactions. It knows nothing of files; the store makes one call at a time. */
export interface Driver {
  /** Commits if `work` resolves and rolls back if it rejects. Writers exclude each other, across processes too. */
  transaction<T>(write: boolean, work: (transaction: Transaction) => Promise<T>): Promise<T>;
  /** Whether another process is waiting to write, so that a long transaction should end. */
  isAwaited?(): boolean;
  /** Something to wait for, outside a transaction, if more bulk now would soon keep every writer waiting. */
  whenCaughtUp?(): Promise<void> | undefined;
  /** For a database that can tell of other connections' commits, and so need not be polled. */
  onForeignCommit?(listener: () => void): void;
  /** Room left for new data, in bytes, if the database can tell. */
  freeBytes?(): number;
  /** For a database whose commits survive only the death of the process: makes them survive a power cut too. */
  sync?(): Promise<void>;
  /** Like `sync`, for the commits so far, but it may be called at any time, and transactions go on meanwhile. */
  flush?(): Promise<void>;
  /** Returns unused space to the disk, if the database doesn't by itself. */
  compact?(): Promise<void>;
  /** Leaves nothing of deleted rows in the database's files, if the database can. */
  erase?(): Promise<void>;
  close(): Promise<void>;
}
