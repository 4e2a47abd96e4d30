// SQL for `get_database()`, with the transactions that Python's database modules have.
import type Sqlite from 'better-sqlite3-multiple-ciphers';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import type { Value } from '../../fs/store/transactions/driver.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { readRows } from '../../workspace/sql.js';

/** JSON has no 64-bit integers, infinities or bytes. */
type Cell = null | string | { integer: string } | { real: string } | { blob: string };
type Parameters = Cell[] | Record<string, Cell>;

const CHANGES_ROWS = /^(\s|--[^\n]*\n|\/\*.*?\*\/)*(insert|update|delete|replace)\b/is;

function toCell(value: Value | bigint): Cell {
  if (typeof value === 'bigint') return { integer: String(value) };
  if (typeof value === 'number') return { real: String(value) };
  return value instanceof Uint8Array ? { blob: Buffer.from(value).toString('base64') } : value;
}

function toValue(cell: Cell): Value | bigint {
  if (cell === null || typeof cell === 'string') return cell;
  if ('integer' in cell) return BigInt(cell.integer);
  return 'real' in cell ? Number(cell.real) : Buffer.from(cell.blob, 'base64');
}

const toValues = (parameters: Parameters): unknown[] =>
  Array.isArray(parameters)
    ? parameters.map(toValue)
    : [Object.fromEntries(Object.entries(parameters).map(([name, cell]) => [name, toValue(cell)]))];

export class Statements {
  private isInTransaction = false;

  constructor(private readonly local: LocalWorkspace) {}

  /** A change of rows begins a transaction. */
  execute(sql: string, parameters: Parameters): Promise<object> {
    return this.lend((database) => {
      const statement = database.prepare(sql).safeIntegers();
      if (!database.inTransaction && CHANGES_ROWS.test(sql)) database.exec('BEGIN IMMEDIATE');
      if (!statement.reader) {
        const { changes, lastInsertRowid } = statement.run(...toValues(parameters));
        return { changes, lastId: String(lastInsertRowid) };
      }
      const { columns, rows } = readRows<Value | bigint>(statement, toValues(parameters));
      return { columns, rows: rows.map((row) => row.map(toCell)) };
    });
  }

  script(sql: string): Promise<void> {
    return this.lend((database) => void database.exec(sql));
  }

  async end(how: 'COMMIT' | 'ROLLBACK'): Promise<void> {
    if (this.isInTransaction) await this.lend((database) => void (database.inTransaction && database.exec(how)));
  }

  private lend<T>(work: (database: Sqlite.Database) => T): Promise<T> {
    const lent = (database: Sqlite.Database): T => {
      try {
        return work(database);
      } catch (error) {
        const isStatements = /^SQLITE_(ERROR|CONSTRAINT|MISMATCH)/.test(errorCode(error) ?? 'SQLITE_ERROR');
        throw isStatements ? new SluiceError('bad-query', `The statement failed: ${errorMessage(error)}.`) : error;
      } finally {
        this.isInTransaction = database.inTransaction;
      }
    };
    return this.local.betweenTransactions(() => this.local.file.lend(lent));
  }
}
