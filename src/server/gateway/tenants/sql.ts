import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type Sqlite from 'better-sqlite3-multiple-ciphers';
import { errorCode, errorMessage, SluiceError } from '../../../base/errors.js';
import { mutex } from '../../../base/mutex.js';
import type { Postgres } from '../../../storage/postgres/postgres.js';
import { explainSqliteError } from '../../../storage/sqlite/errors.js';
import { connectSqlite } from '../../../storage/sqlite/library.js';
import { LogFlusher } from '../../../storage/sqlite/log-flusher.js';

/** Parameters are `$1`, `$2` and so on. */
export type Query = <Row>(text: string, ...values: (string | number | null)[]) => Promise<Row[]>;

/** As much of a database as the registry needs, the same on SQLite and PostgreSQL. */
export interface Sql {
  readonly query: Query;
  /** With `alone`, no other such transaction runs meanwhile, in any process. */
  transaction<T>(work: (query: Query) => Promise<T>, alone?: 'alone'): Promise<T>;
  close(): Promise<void>;
}

const REGISTRY_LOCK = 0x736c7572;
const BIGINT = 20;
const SWITCH_WAIT_MS = 5000;

/** When two processes switch a new file to WAL at once, SQLite fails one of them without waiting. */
function configure(database: Sqlite.Database, deadline = Date.now() + SWITCH_WAIT_MS): Sqlite.Database {
  for (;;) {
    try {
      return database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON');
    } catch (error) {
      if (errorCode(error) !== 'SQLITE_BUSY' || Date.now() > deadline) throw error;
    }
  }
}

export function sqliteSql(directory: string): Sql {
  const path = join(directory, 'registry.db');
  let database: Sqlite.Database;
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    database = configure(connectSqlite(path, {}));
  } catch (error) {
    const cure = 'Give --data a directory that has room and may be written.';
    throw new SluiceError(errorCode(error) ?? 'EIO', `${path} can't be used (${errorMessage(error)}).`, cure);
  }
  const statements = new Map<string, Sqlite.Statement>();
  let hasWritten = false;
  const run: Query = async <Row>(text: string, ...values: unknown[]) => {
    try {
      const statement = statements.get(text) ?? database.prepare(text);
      statements.set(text, statement);
      hasWritten ||= !statement.readonly;
      const bound = values.length > 0 ? [Object.fromEntries(values.map((value, i) => [i + 1, value]))] : [];
      if (statement.reader) return statement.all(...bound) as Row[];
      statement.run(...bound);
      return [];
    } catch (error) {
      throw explainSqliteError(error, path);
    }
  };
  // There is one connection, so nothing else may use it while a transaction is open.
  const exclusively = mutex();
  const flusher = new LogFlusher(`${path}-wal`);
  /** A change resolves once it is on the disk, and others use the connection meanwhile. */
  async function durably<T>(work: () => Promise<T>): Promise<T> {
    const { result, mustFlush } = await exclusively(async () => {
      hasWritten = false;
      return { result: await work(), mustFlush: hasWritten };
    });
    if (mustFlush) await Promise.all([flusher.afterCommit(), flusher.flush()]);
    return result;
  }
  return {
    query: (text, ...values) => durably(() => run(text, ...values)),
    transaction: (work) =>
      durably(async () => {
        await run('BEGIN IMMEDIATE');
        try {
          const result = await work(run);
          await run('COMMIT');
          return result;
        } finally {
          if (database.inTransaction) await run('ROLLBACK');
        }
      }),
    close: () => exclusively(async () => void database.close()).finally(() => flusher.stop()),
  };
}

export function postgresSql(server: Postgres): Sql {
  const on =
    (client: Parameters<Postgres['ask']>[0]): Query =>
    async (text, ...values) => {
      const name = values.length > 0 ? server.nameFor(text) : undefined;
      const { rows, fields } = await server.ask(client, { text, values, name });
      for (const field of fields.filter(({ dataTypeID }) => dataTypeID === BIGINT))
        for (const row of rows) row[field.name] &&= Number(row[field.name]);
      return rows;
    };
  return {
    query: (text, ...values) => server.withClient((client) => on(client)(text, ...values)),
    transaction: (work, alone) =>
      server.withClient(async (client) => {
        const query = on(client);
        await query('BEGIN');
        if (alone) await query(`SELECT pg_advisory_xact_lock(${REGISTRY_LOCK})`);
        const result = await work(query);
        await query('COMMIT');
        return result;
      }),
    close: () => server.close(),
  };
}
