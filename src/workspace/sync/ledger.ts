// Compares the two sides by their rows' fingerprints, on disk, so that memory doesn't grow with a workspace.
import { createHash } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type Sqlite from 'better-sqlite3-multiple-ciphers';
import { errorCode, SluiceError } from '../../base/errors.js';
import type { AuditRow } from '../../fs/store/tables.js';
import type { Key, Table } from '../../fs/store/transactions/driver.js';
import { connectSqlite } from '../../storage/sqlite/library.js';
import { checkRow, fingerprint, keyOf, type Row, SYNCED_TABLES, travels } from './content.js';

type Side = 'here' | 'there';

interface Difference {
  readonly table: Table;
  readonly key: Key;
  /** Set if only the other side has the row. */
  readonly isGone: boolean;
}

export const DIGEST_OF_NOTHING = createHash('sha256').digest('hex');

const ROWS = '(tbl INTEGER, key TEXT, hash BLOB, PRIMARY KEY (tbl, key)) WITHOUT ROWID';
const NAMES: Record<Side, string> = { here: 'The workspace', there: 'The remote' };

/** Whoever has a workspace's ledger open is the only one to sync it. */
export class Ledger {
  private constructor(
    private readonly lock: Sqlite.Database,
    private readonly database: Sqlite.Database,
    private readonly path: string,
  ) {}

  static open(directory: string, id: string): Ledger {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    // SQLite's lock works on every system, and dies with its process.
    const lock = connectSqlite(join(directory, 'lock'), { timeout: 0 });
    try {
      lock.exec('PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE');
      const path = join(directory, 'ledger');
      rmSync(path, { force: true });
      const database = connectSqlite(path, {}).unsafeMode();
      database.exec(`PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
        CREATE TABLE here ${ROWS}; CREATE TABLE there ${ROWS}; CREATE TABLE parked (event TEXT)`);
      return new Ledger(lock, database, path);
    } catch (error) {
      lock.close();
      if (errorCode(error) !== 'SQLITE_BUSY') throw error;
      throw new SluiceError('EBUSY', `Another sync of ${id} is under way.`, 'Let it end first.');
    }
  }

  /** Notes all of one side, and resolves to a digest that is the same for the same rows. */
  async take(side: Side, rowsOf: (table: Table) => AsyncIterable<Row>): Promise<string> {
    this.database.exec(`DELETE FROM ${side}`);
    const insert = this.database.prepare(`INSERT OR REPLACE INTO ${side} VALUES (?, ?, ?)`);
    const hashes = this.database.prepare(`SELECT hash FROM ${side} WHERE tbl = ? ORDER BY key`).pluck();
    const digest = createHash('sha256');
    for (const [position, table] of SYNCED_TABLES.entries()) {
      for await (const row of rowsOf(table)) {
        if (!travels(table, row)) continue;
        checkRow(table, row, NAMES[side]);
        insert.run(position, JSON.stringify(keyOf(table, row)), fingerprint(table, row));
      }
      for (const hash of hashes.iterate(position)) digest.update(table.name).update(hash as Buffer);
    }
    return digest.digest('hex');
  }

  /** What would make the other side equal to `source`. */
  *differences(source: Side): Generator<Difference> {
    const target: Side = source === 'here' ? 'there' : 'here';
    const query = `SELECT tbl, key, 1 FROM ${target} t LEFT JOIN ${source} s USING (tbl, key) WHERE s.hash IS NULL
      UNION ALL SELECT tbl, key, 0 FROM ${source} s LEFT JOIN ${target} t USING (tbl, key) WHERE s.hash IS NOT t.hash`;
    for (const [position, key, isGone] of this.database.prepare<[], [number, string, number]>(query).raw().iterate())
      yield { table: SYNCED_TABLES[position] as Table, key: JSON.parse(key) as Key, isGone: isGone === 1 };
  }

  /** Keeps events while the log that they were in is changed. */
  park(events: readonly AuditRow[]): void {
    const insert = this.database.prepare('INSERT INTO parked VALUES (?)');
    for (const event of events) insert.run(JSON.stringify(event));
  }

  *unpark(): Generator<AuditRow> {
    for (const event of this.database.prepare('SELECT event FROM parked ORDER BY rowid').pluck().iterate())
      yield JSON.parse(event as string) as AuditRow;
    this.database.exec('DELETE FROM parked');
  }

  close(): void {
    this.database.close();
    rmSync(this.path, { force: true });
    this.lock.close();
  }
}
