// The store's table operations in PostgreSQL's SQL. All workspaces share the tables, each row under its workspace's number.

import { decodeName, encodeName } from '../../base/names.js';
import type { Column, Key, Range, Table, Value } from '../../fs/store/transactions/driver.js';
import { keyColumns, rangeColumns } from '../columns.js';

/** Collects a statement's parameters. */
export class Parameters {
  readonly values: (number | Buffer | null)[] = [];
  bytes = 0;

  /** Text is kept as bytes, since PostgreSQL's own has no NUL and sorts by locale. Bytes are copied: the statement may wait. */
  add({ kind }: Pick<Column, 'kind'>, value: Value): string {
    this.values.push(
      value === null || typeof value === 'number'
        ? value
        : Buffer.from(typeof value === 'string' ? encodeName(value) : value),
    );
    this.bytes += typeof value === 'number' ? 0 : (value?.length ?? 0);
    return `$${this.values.length}::${kind === 'integer' ? 'bigint' : 'bytea'}`;
  }
}

const names = (columns: readonly Column[]): string => columns.map(({ name }) => `"${name}"`).join(', ');

export function createTable(table: Table): string {
  const columns = table.columns.map(({ name, kind }) => `"${name}" ${kind === 'integer' ? 'bigint' : 'bytea'}`);
  return `CREATE TABLE IF NOT EXISTS ${table.name} (workspace bigint NOT NULL, ${columns.join(', ')}, PRIMARY KEY (workspace, ${names(keyColumns(table))}))`;
}

function clauses(
  workspace: number,
  table: Table,
  range: Range,
  parameters: Parameters,
): { where: string; order: string } {
  const columns = rangeColumns(table, range);
  const { equal = [] } = range;
  const bounds: [number, string, Value | undefined][] = [
    ...equal.map((value, i): [number, string, Value] => [i, '=', value]),
    [equal.length, '>=', range.from],
    [equal.length, '>', range.above],
    [equal.length, '<', range.below],
  ];
  const conditions = bounds.flatMap(([i, operator, value]) => {
    const column = columns[i];
    return column && value !== undefined ? [`"${column.name}" ${operator} ${parameters.add(column, value)}`] : [];
  });
  return {
    where: [`workspace = ${parameters.add({ kind: 'integer' }, workspace)}`, ...conditions].join(' AND '),
    order: columns.map(({ name }) => `"${name}"${range.descending ? ' DESC' : ''}`).join(', '),
  };
}

export function select(workspace: number, table: Table, range: Range, parameters: Parameters): string {
  const { where, order } = clauses(workspace, table, range, parameters);
  return `SELECT ${names(table.columns)} FROM ${table.name} WHERE ${where} ORDER BY ${order} LIMIT ${parameters.add({ kind: 'integer' }, range.limit ?? null)}`;
}

export function deleteRange(workspace: number, table: Table, range: Range, parameters: Parameters): string {
  return `DELETE FROM ${table.name} WHERE ${clauses(workspace, table, range, parameters).where}`;
}

export function deleteKeys(workspace: number, table: Table, keys: readonly Key[], parameters: Parameters): string {
  const tuples = keys.map(
    (key) => `(${key.map((value, i) => parameters.add(table.columns[i] as Column, value)).join(', ')})`,
  );
  return `DELETE FROM ${table.name} WHERE workspace = ${workspace} AND (${names(keyColumns(table))}) IN (VALUES ${tuples.join(', ')})`;
}

export function insert(
  workspace: number,
  table: Table,
  rows: readonly object[],
  keeps: boolean,
  parameters: Parameters,
): string {
  const tuples = rows.map(
    (row) =>
      `(${workspace}, ${table.columns.map((column) => parameters.add(column, (row as Record<string, Value>)[column.field] as Value)).join(', ')})`,
  );
  const updates = table.columns.slice(table.keyLength).map(({ name }) => `"${name}" = excluded."${name}"`);
  return `INSERT INTO ${table.name} (workspace, ${names(table.columns)}) VALUES ${tuples.join(', ')}
    ON CONFLICT (workspace, ${names(keyColumns(table))}) DO ${keeps ? 'NOTHING' : `UPDATE SET ${updates.join(', ')}`}`;
}

/** A bigint arrives as a string. */
export function toRow<Row extends object>(table: Table<Row>, values: readonly (string | Buffer | null)[]): Row {
  const row: Record<string, Value> = {};
  for (const [i, { field, kind }] of table.columns.entries()) {
    const value = values[i] ?? null;
    row[field] =
      value === null || kind === 'blob' ? value : kind === 'integer' ? Number(value) : decodeName(value as Buffer);
  }
  return row as Row;
}
