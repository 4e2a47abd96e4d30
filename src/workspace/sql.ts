// SQL on a workspace's own connection, between its transactions.

import type Sqlite from 'better-sqlite3-multiple-ciphers';
import { errorCode, errorMessage, SluiceError } from '../base/errors.js';
import type { Value } from '../fs/store/transactions/driver.js';
import { tooMuchToList } from '../fs/store/tree/listing.js';
import type { Connection, PreparedStatement } from '../storage/sqlite/connection.js';
import { sizeOf } from '../storage/sqlite/dialect.js';
import { explainSqliteError } from '../storage/sqlite/errors.js';
import type { SqliteFile } from '../storage/sqlite/file.js';
import { VIEWS } from '../storage/sqlite/views.js';
import type { LocalWorkspace } from './local.js';

const MAX_ROWS = 1_000_000;
const MAX_RESULT_BYTES = 512 * 2 ** 20;

export interface SqlResult {
  readonly columns: string[];
  readonly rows: Value[][];
}

/** With `safeIntegers`, an integer is a `bigint`. */
export function readRows<T extends Value | bigint>(
  statement: Sqlite.Statement,
  parameters: readonly unknown[],
): { columns: string[]; rows: T[][] } {
  const rows: T[][] = [];
  let bytes = 0;
  for (const row of statement.raw().iterate(...parameters) as Iterable<T[]>) {
    bytes += sizeOf(row as Value[]);
    if (bytes > MAX_RESULT_BYTES) throw tooMuchToList('rows', MAX_RESULT_BYTES, 'Add a WHERE or a LIMIT.');
    if (rows.push(row) > MAX_ROWS)
      throw new SluiceError('EFBIG', 'The query gives more than 1,000,000 rows.', 'Add a WHERE or a LIMIT.');
  }
  return { columns: statement.columns().map(({ name }) => name), rows };
}

export function select(local: LocalWorkspace, query: string, parameters: readonly Value[]): Promise<SqlResult> {
  return local.betweenTransactions(() =>
    local.file.lend((database) => {
      database.exec(VIEWS);
      try {
        // Only a query can stand in parentheses, so nothing else is even prepared. Some pragmas act at that step.
        const statement = database.prepare(
          `SELECT * FROM (${query.replace(/;\s*(--.*)?\s*$/, '')}\n) LIMIT ${MAX_ROWS + 1}`,
        );
        return readRows<Value>(statement, parameters);
      } catch (error) {
        if (errorCode(error) !== 'SQLITE_ERROR' && !(error instanceof RangeError))
          throw explainSqliteError(error, local.id);
        throw new SluiceError(
          'bad-query',
          `The query failed: ${errorMessage(error)}.`,
          'Give one SELECT, such as: SELECT path, size FROM files',
        );
      }
    }),
  );
}

/** For `getDatabase()`. What is written through it passes no gate. */
export function asConnection(local: LocalWorkspace): Connection {
  const lend: SqliteFile['lend'] = (work) => local.betweenTransactions(() => local.file.lend(work));
  return {
    exec: (sql) => lend((database) => void database.exec(sql)),
    close: () => local.close(),
    prepare: (sql): PreparedStatement => ({
      run: (...parameters) =>
        lend((database) => {
          const { changes, lastInsertRowid } = database.prepare(sql).run(...parameters);
          return { changes, lastInsertRowid: Number(lastInsertRowid) };
        }),
      // Turso takes these two for a statement that gives no rows as well.
      get: (...parameters) =>
        lend((database) => {
          const statement = database.prepare(sql);
          return statement.reader ? statement.get(...parameters) : void statement.run(...parameters);
        }),
      all: (...parameters) =>
        lend((database) => {
          const statement = database.prepare(sql);
          return statement.reader ? statement.all(...parameters) : statement.run(...parameters) && [];
        }),
    }),
  };
}
