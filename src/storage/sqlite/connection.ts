import { FsError, invalidArgument } from '../../base/errors.js';
import type { Driver, Table, Transaction, Value } from '../../fs/store/transactions/driver.js';
import { type SqlEngine, SqliteTables } from './dialect.js';
import { inspectSchema, requireCurrent } from './schema.js';

/** AgentFS leaves rows untyped, and its users' programs read their columns without a cast. */
type AnyRow = ReturnType<typeof JSON.parse>;

export interface PreparedStatement {
  run(...parameters: unknown[]): Promise<{ changes: number; lastInsertRowid: number }>;
  get(...parameters: unknown[]): Promise<AnyRow>;
  all(...parameters: unknown[]): Promise<AnyRow[]>;
}

/** A database connection in the shape of `@tursodatabase/database`'s. */
export interface Connection {
  exec(sql: string): Promise<unknown>;
  prepare(sql: string): PreparedStatement;
  close(): Promise<void>;
}

/** A connection that has a better way than its statements to keep a workspace offers it under this key. */
export const OPEN_DRIVER = Symbol.for('sluicefs.openDriver');

export function driverOn(connection: Connection & { [OPEN_DRIVER]?(): Promise<Driver> }): Promise<Driver> {
  return connection?.[OPEN_DRIVER]?.() ?? ConnectionDriver.open(connection);
}

/** Turso's engine turns bytes that aren't UTF-8 into U+FFFD, which would merge different names. */
export class Utf8NameTables extends SqliteTables {
  override put<Row extends object>(table: Table<Row>, rows: readonly Row[], existing?: 'keep'): Promise<void> {
    for (const { field } of table.columns.filter(({ kind }) => kind === 'name')) {
      if (rows.some((row) => (row as Record<string, string | null>)[field]?.isWellFormed() === false)) {
        throw new FsError('EINVAL', 'this database can only hold names that are UTF-8');
      }
    }
    return super.put(table, rows, existing);
  }
}

/** A workspace in a connection that the program made, and may use itself between our transactions. */
class ConnectionDriver implements Driver, SqlEngine {
  private readonly statements = new Map<string, PreparedStatement>();
  private readonly tables = new Utf8NameTables(this);

  private constructor(private readonly connection: Connection) {}

  static async open(connection: Connection): Promise<ConnectionDriver> {
    if (typeof connection?.prepare !== 'function' || typeof connection.exec !== 'function') {
      throw invalidArgument('This takes an open database connection, as connect() of @tursodatabase/database gives.');
    }
    const driver = new ConnectionDriver(connection);
    const schema = await inspectSchema(driver, 'The database');
    requireCurrent(schema, 'FILE');
    const { missing } = schema;
    if (missing.length > 0) {
      await driver.transaction(true, async () => {
        for (const statement of missing) await connection.exec(statement);
      });
    }
    return driver;
  }

  async run(sql: string, parameters: readonly Value[]): Promise<void> {
    await (await this.statement(sql)).run(...parameters);
  }

  async all(sql: string, parameters: readonly Value[]): Promise<Value[][]> {
    return (await (await this.statement(sql)).all(...parameters)).map((row) => Object.values<Value>(row));
  }

  async transaction<T>(write: boolean, work: (transaction: Transaction) => Promise<T>): Promise<T> {
    await this.connection.exec(write ? 'BEGIN IMMEDIATE' : 'BEGIN');
    try {
      const result = await work(this.tables);
      await this.connection.exec('COMMIT');
      return result;
    } catch (error) {
      // It fails if the engine has already rolled back.
      await this.connection.exec('ROLLBACK').catch(() => {});
      throw error;
    }
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  /** Later releases of Turso prepare asynchronously. */
  private async statement(sql: string): Promise<PreparedStatement> {
    const statement = this.statements.get(sql) ?? (await this.connection.prepare(sql));
    this.statements.set(sql, statement);
    return statement;
  }
}
