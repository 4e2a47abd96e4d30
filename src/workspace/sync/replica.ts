// Turso's copy of the remote. It is only ever read, so it is a cache that can be thrown away at any time.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Database } from '@tursodatabase/sync';
import type { Key, Table, Value } from '../../fs/store/transactions/driver.js';
import { pageRows, type Row } from './content.js';
import type { Remote } from './remote.js';
import { CLIENT_NAME, fromWire, toWire } from './wire.js';

const PREFIX = 'replica-';
/** Names the replica and its remote. It is there only while the replica is closed and whole. */
const NOTE = 'whole';
const DOWNLOAD_BYTES = 8 * 2 ** 20;
const CACHED_PAGES = 2000;
const MAX_LOG_BYTES = 64 * 2 ** 20;

const selection = ({ columns }: Table): string => columns.map(({ name }) => name).join(', ');

export class Replica {
  private readonly statements = new Map<string, { all(...values: Value[]): Promise<Value[][]> }>();
  private tables = new Set<Value | undefined>();

  private constructor(
    private readonly database: Database,
    private readonly note: { path: string; text: string },
  ) {}

  /** The replica that an earlier sync left whole, as it was then. */
  static async reopen(directory: string, remote: Remote): Promise<Replica | undefined> {
    const path = join(directory, NOTE);
    const [name = '', url] = existsSync(path) ? readFileSync(path, 'utf8').split('\n') : [];
    rmSync(path, { force: true });
    const isThere =
      url === remote.url && readdirSync(directory).includes(name) && existsSync(join(directory, name, 'db'));
    return isThere ? Replica.connect(directory, name, remote) : undefined;
  }

  /** Under a new name, since the library remembers a path for as long as the process lives. */
  static download(directory: string, remote: Remote): Promise<Replica> {
    for (const name of readdirSync(directory))
      if (name.startsWith(PREFIX) || name === NOTE) rmSync(join(directory, name), { recursive: true, force: true });
    return Replica.connect(directory, basename(mkdtempSync(join(directory, PREFIX))), remote);
  }

  private static async connect(directory: string, name: string, remote: Remote): Promise<Replica> {
    const options = { path: join(directory, name, 'db'), clientName: CLIENT_NAME, pullBytesThreshold: DOWNLOAD_BYTES };
    const database = await remote.through(() => remote.connect(options));
    // Its own default is 400 MiB, and every page is read once.
    await database.exec(`PRAGMA cache_size = ${CACHED_PAGES}`);
    return new Replica(database, { path: join(directory, NOTE), text: `${name}\n${remote.url}` });
  }

  async refresh(remote: Remote): Promise<void> {
    await remote.through(() => this.database.pull());
    if ((await this.database.stats()).mainWalSize > MAX_LOG_BYTES) await this.checkpoint();
    this.tables = new Set(
      (await this.all("SELECT name FROM sqlite_master WHERE type = 'table'")).map(([name]) => name),
    );
  }

  checkpoint(): Promise<void> {
    return this.database.checkpoint();
  }

  /** The first row of a query. A table that is not there has no rows. */
  async first(table: string, sql: string, ...values: Value[]): Promise<Value[] | undefined> {
    return this.tables.has(table) ? (await this.all(sql, ...values))[0] : undefined;
  }

  async get(table: Table, key: Key): Promise<Row | undefined> {
    const where = table.columns.slice(0, table.keyLength).map(({ name }) => `${name} = ?`);
    const sql = `SELECT ${selection(table)} FROM ${table.name} WHERE ${where.join(' AND ')}`;
    const values = await this.first(table.name, sql, ...key.map(toWire));
    return values && fromWire(table, values);
  }

  /** In the order of their rowids. */
  async *rows(table: Table, above = Number.MIN_SAFE_INTEGER): AsyncGenerator<Row> {
    if (!this.tables.has(table.name)) return;
    const sql = `SELECT ${selection(table)}, rowid FROM ${table.name} WHERE rowid > ? ORDER BY rowid LIMIT ${pageRows(table)}`;
    for (let page = await this.all(sql, above); page.length > 0; ) {
      for (const values of page) yield fromWire(table, values);
      const last = page.at(-1)?.at(-1) as number;
      if (!Number.isSafeInteger(last)) throw new RangeError(`${table.name} has a rowid above 2^53`);
      page = await this.all(sql, last);
    }
  }

  async close(isWhole: boolean): Promise<void> {
    try {
      await this.database.close();
      if (isWhole) writeFileSync(this.note.path, this.note.text);
    } catch {
      // Without its note, the next sync downloads it anew.
    }
  }

  private async all(sql: string, ...values: Value[]): Promise<Value[][]> {
    const statement = this.statements.get(sql) ?? (await this.database.prepare(sql)).raw(true);
    this.statements.set(sql, statement);
    // The library frees the blobs that it gave out only between turns of the event loop.
    await nextTurn();
    return statement.all(...values);
  }
}
