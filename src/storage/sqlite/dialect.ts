import { decodeName, encodeName } from '../../base/names.js';
import type { Awaitable, Column, Key, Range, Table, Transaction, Value } from '../../fs/store/transactions/driver.js';
import { keyColumns, rangeColumns } from '../columns.js';

/** Any engine that speaks SQLite's SQL. Rows come back as arrays. */
export interface SqlEngine {
  run(sql: string, parameters: readonly Value[]): Awaitable<unknown>;
  all(sql: string, parameters: readonly Value[]): Awaitable<Value[][]>;
}

/** For an engine that runs a statement later: the store uses a chunk's memory again once it has been put. */
export const detached = (value: Value): Value => (value instanceof Uint8Array ? new Uint8Array(value) : value);

/** Roughly, in bytes. */
export const sizeOf = (values: readonly Value[]): number =>
  values.reduce<number>((sum, value) => sum + 16 + (typeof value === 'number' ? 0 : (value?.length ?? 0)), 0);

type Fields = Record<string, Value>;

interface Statements {
  readonly select: string;
  readonly get: string;
  readonly delete: string;
  /** By the number of rows, negated for those that keep what is there. */
  readonly put: Map<number, string>;
}

/** A Durable Object allows no more. */
const MAX_PARAMETERS = 100;
const statementCache = new WeakMap<Table, Statements>();

// Names must be TEXT or AgentFS finds nothing, yet may be any bytes: so they are cast in and out.
const placeholder = (column: Column): string => (column.kind === 'name' ? 'CAST(? AS TEXT)' : '?');
const selection = (column: Column): string => (column.kind === 'name' ? `CAST(${column.name} AS BLOB)` : column.name);

function toParameter(column: Column, value: Value): Value {
  return column.kind === 'name' && typeof value === 'string' && !value.isWellFormed() ? encodeName(value) : value;
}

function statementsFor(table: Table): Statements {
  let statements = statementCache.get(table);
  if (!statements) {
    const select = `SELECT ${table.columns.map(selection).join(', ')} FROM ${table.name}`;
    const byKey = keyColumns(table).map((column) => `${column.name} = ${placeholder(column)}`);
    const where = `WHERE ${byKey.join(' AND ')}`;
    statements = { select, get: `${select} ${where}`, delete: `DELETE FROM ${table.name} ${where}`, put: new Map() };
    statementCache.set(table, statements);
  }
  return statements;
}

const names = (columns: readonly Column[]): string => columns.map((column) => column.name).join(', ');

function putStatement(table: Table, rowCount: number, keeps: boolean): string {
  const { put } = statementsFor(table);
  const shape = keeps ? -rowCount : rowCount;
  let sql = put.get(shape);
  if (!sql) {
    const values = Array(rowCount).fill(`(${table.columns.map(placeholder).join(', ')})`);
    const updates = table.columns.slice(table.keyLength).map(({ name }) => `${name} = excluded.${name}`);
    sql = `INSERT INTO ${table.name} (${names(table.columns)}) VALUES ${values.join(', ')}
      ON CONFLICT (${names(keyColumns(table))}) DO ${keeps ? 'NOTHING' : `UPDATE SET ${updates.join(', ')}`}`;
    put.set(shape, sql);
  }
  return sql;
}

function rangeClauses(table: Table, range: Range): { where: string; order: string; parameters: Value[] } {
  const columns = rangeColumns(table, range);
  const conditions: string[] = [];
  const parameters: Value[] = [];
  const compare = (position: number, operator: string, value: Value | undefined): void => {
    const column = columns[position];
    if (!column || value === undefined) return;
    conditions.push(`${column.name} ${operator} ${placeholder(column)}`);
    parameters.push(toParameter(column, value));
  };
  const equal = range.equal ?? [];
  for (const [position, value] of equal.entries()) compare(position, '=', value);
  // With two lower bounds SQLite may seek to the weaker one.
  if (range.above === undefined) compare(equal.length, '>=', range.from);
  compare(equal.length, '>', range.above);
  compare(equal.length, '<', range.below);
  return {
    where: conditions.length > 0 ? `WHERE ${conditions.join(' AND ')}` : '',
    order: `ORDER BY ${columns.map(({ name }) => (range.descending ? `${name} DESC` : name)).join(', ')}`,
    parameters,
  };
}

function toRow<Row extends object>(table: Table<Row>, values: readonly Value[]): Row {
  const row: Fields = {};
  for (let i = 0; i < values.length; i++) {
    const { field, kind } = table.columns[i] as Column;
    const value = values[i] as Value;
    row[field] = kind === 'name' && value !== null ? decodeName(value as Uint8Array) : value;
  }
  return row as Row;
}

const keyParameters = (table: Table, key: Key): Value[] =>
  key.map((value, i) => toParameter(table.columns[i] as Column, value));

/** The store's table operations in SQLite's SQL, for every engine of that family. */
export class SqliteTables implements Transaction {
  othersWrote = true;

  constructor(private readonly engine: SqlEngine) {}

  async get<Row extends object>(table: Table<Row>, key: Key): Promise<Row | undefined> {
    const [values] = await this.engine.all(statementsFor(table).get, keyParameters(table, key));
    return values && toRow(table, values);
  }

  async scan<Row extends object>(table: Table<Row>, range: Range): Promise<Row[]> {
    const { where, order, parameters } = rangeClauses(table, range);
    const sql = `${statementsFor(table).select} ${where} ${order} LIMIT ?`;
    return (await this.engine.all(sql, [...parameters, range.limit ?? -1])).map((values) => toRow(table, values));
  }

  async put<Row extends object>(table: Table<Row>, rows: readonly Row[], existing?: 'keep'): Promise<void> {
    const batch = Math.floor(MAX_PARAMETERS / table.columns.length);
    for (let next = 0; next < rows.length; ) {
      const count = Math.min(rows.length - next, batch);
      const parameters: Value[] = [];
      for (const end = next + count; next < end; next++) {
        const row = rows[next] as Fields;
        for (const column of table.columns) parameters.push(toParameter(column, row[column.field] as Value));
      }
      await this.engine.run(putStatement(table, count, existing === 'keep'), parameters);
    }
  }

  async delete(table: Table, keys: readonly Key[]): Promise<void> {
    for (const key of keys) await this.engine.run(statementsFor(table).delete, keyParameters(table, key));
  }

  async deleteRange(table: Table, range: Range): Promise<void> {
    const { where, parameters } = rangeClauses(table, range);
    await this.engine.run(`DELETE FROM ${table.name} ${where}`, parameters);
  }
}
