// What Sluice needs of a Durable Object's storage, and the tables that it keeps there.

import { errorMessage, FsError, invalidArgument, SluiceError } from '../../base/errors.js';
import type { Table, Value } from '../../fs/store/transactions/driver.js';
import type { SqlEngine } from '../sqlite/dialect.js';
import { inspectSchema, TABLES } from '../sqlite/schema.js';

/** The part of `ctx.storage` that is used. */
export interface CloudflareStorage {
  readonly sql: { exec(query: string, ...bindings: unknown[]): { raw(): Iterable<unknown[]> } };
  transactionSync<T>(work: () => T): T;
  transaction<T>(work: () => Promise<T>): Promise<T>;
}

const FILE_TABLES = ['fs_config', 'fs_inode', 'fs_dentry', 'fs_data', 'fs_symlink'];
const LATER_COLUMNS = ['nlink', 'rdev', 'atime_nsec', 'mtime_nsec', 'ctime_nsec'];

/** AgentFS keeps only files in a Durable Object, so tables with these names are the application's own. */
const renamed = (name: string): string => name.replace(/kv_store|tool_calls/, 'sluice_$&');
const renamedTables = new WeakMap<Table, Table>();

export function asStored<Row extends object>(table: Table<Row>): Table<Row> {
  if (!renamedTables.has(table)) renamedTables.set(table, { ...table, name: renamed(table.name) });
  return renamedTables.get(table) as Table<Row>;
}

export function checkStorage(storage: CloudflareStorage): void {
  if (typeof storage?.transactionSync !== 'function' || typeof storage.transaction !== 'function')
    throw invalidArgument("This takes a Durable Object's ctx.storage.");
  try {
    query(storage, 'SELECT 1');
  } catch (error) {
    throw new SluiceError(
      'usage',
      `This Durable Object's SQL can't be used: ${errorMessage(error)}`,
      'Its class must be listed under new_sqlite_classes in the migrations of your Wrangler file.',
    );
  }
}

export function query(storage: CloudflareStorage, sql: string, parameters: readonly Value[] = []): Value[][] {
  try {
    return Array.from(storage.sql.exec(sql, ...parameters).raw(), (row) =>
      row.map((value) => (value instanceof ArrayBuffer ? new Uint8Array(value) : (value as Value))),
    );
  } catch (error) {
    // The result code is only in the message.
    if (errorMessage(error).includes('SQLITE_TOOBIG'))
      throw new FsError('EFBIG', 'a key with its value, or a tool call, can have at most 2 MB in a Durable Object');
    if (errorMessage(error).includes('no such table'))
      throw new SluiceError('closed', "The workspace's tables are gone.", 'After storage.deleteAll(), open it again.');
    if (!errorMessage(error).includes('SQLITE_FULL')) throw error;
    throw new SluiceError(
      'ENOSPC',
      "The Durable Object's storage is full. Nothing of this call was saved.",
      'Delete files or snapshots, or keep some of the files in another object.',
    );
  }
}

/** Programs written for AgentFS may query these tables as soon as `create` has returned. */
export function createFileTables(storage: CloudflareStorage): void {
  for (const name of FILE_TABLES) query(storage, `CREATE TABLE IF NOT EXISTS ${name} (${TABLES[name]})`);
}

export function storedChunkSize(storage: CloudflareStorage): number | undefined {
  const [row] = query(storage, "SELECT value FROM fs_config WHERE key = 'chunk_size'");
  return row && Number(row[0]);
}

/** Only adds, so that AgentFS can still use the object. */
export async function completeSchema(storage: CloudflareStorage): Promise<void> {
  const all = (sql: string): Value[][] => query(storage, sql);
  const engine: SqlEngine = { all, run: all };
  const { missing } = await inspectSchema(engine, 'This Durable Object', renamed);
  if (missing.length === 0) return;
  storage.transactionSync(() => {
    for (const statement of missing) all(statement);
    const columns = all("SELECT name FROM pragma_table_info('fs_inode')").flat();
    for (const column of LATER_COLUMNS.filter((name) => !columns.includes(name)))
      all(`ALTER TABLE fs_inode ADD COLUMN ${column} INTEGER NOT NULL DEFAULT 0`);
    if (!columns.includes('nlink'))
      all('UPDATE fs_inode SET nlink = max(ino = 1, (SELECT count(*) FROM fs_dentry WHERE ino = fs_inode.ino))');
  });
}
