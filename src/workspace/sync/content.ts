// Which rows travel, and what a row must be like. The audit log travels too, by its own rules.
import { createHash } from 'node:crypto';
import { SluiceError } from '../../base/errors.js';
import { checkNewName } from '../../base/names.js';
import { canonicalPath } from '../../base/paths.js';
import { toAuditEvent } from '../../fs/store/audit-log.js';
import { fromPast, keyPartsOf } from '../../fs/store/snapshots/history.js';
import * as tables from '../../fs/store/tables.js';
import type { Key, Table, Transaction, Value } from '../../fs/store/transactions/driver.js';
import { SYNCED_SETTINGS } from './soundness.js';

export type Row = Readonly<Record<string, Value>>;

const { BLOB_LINKS, DENTRIES, FROZEN, HISTORY, META, OVERLAY_CONFIG } = tables;

/** The other tables speak of this machine: its processes, its gateway, and what was applied to its project. */
export const SYNCED_TABLES: readonly Table[] = [
  ...tables.AGENTFS_TABLES,
  META,
  tables.XATTRS,
  tables.ORPHANS,
  tables.USAGE,
  tables.EXTRACTED,
  tables.ORIGINALS,
  tables.ORIGINAL_TEXTS,
  tables.CALL_NOTES,
  BLOB_LINKS,
  tables.SNAPSHOTS,
  HISTORY,
  FROZEN,
  tables.FROZEN_DATA,
  tables.PIN,
  tables.PIN_DATA,
  tables.MOVES,
];

export function travels(table: Table, row: Row): boolean {
  return table === META ? SYNCED_SETTINGS.has(row.key as string) : table !== OVERLAY_CONFIG || row.key === 'base_path';
}

/** Few where a row can be large. */
export const pageRows = (table: Table): number => (table.columns.some(({ kind }) => kind === 'blob') ? 16 : 256);

export const keyOf = (table: Table, row: Row): Key => keyPartsOf(table, row) as Key;

export const bytesOf = (values: readonly (Value | undefined)[]): number =>
  values.reduce<number>((sum, value) => sum + (typeof value === 'number' ? 8 : (value?.length ?? 0)), 0);

/** Of a project it covers only that there is one, since each machine has its own place for it. */
export function fingerprint(table: Table, row: Row): Buffer {
  const hash = createHash('sha256');
  const values = table === OVERLAY_CONFIG ? [] : table.columns.map(({ field }) => row[field]);
  hash.update(JSON.stringify(values.map((value) => (value instanceof Uint8Array ? [value.length] : value))));
  for (const value of values) if (value instanceof Uint8Array) hash.update(value);
  return hash.digest();
}

/** All of a table of the workspace, a page at a time. */
export async function* localRows(transaction: Transaction, table: Table): AsyncGenerator<Row> {
  const limit = pageRows(table);
  for (let last: Key = []; ; ) {
    const [first, second] = last;
    let page =
      second === undefined ? [] : await transaction.scan(table, { equal: last.slice(0, 1), above: second, limit });
    if (page.length === 0) page = await transaction.scan(table, { above: first, limit });
    if (page.length === 0) return;
    yield* page as Row[];
    last = keyOf(table, page.at(-1) as Row);
  }
}

/** Both sides pass this, so nothing is pushed that a pull would refuse. */
export function checkRow(table: Table, row: Row, side: string): void {
  const fault = faultOf(table, row);
  if (fault === undefined) return;
  throw new SluiceError(
    'unsyncable',
    `${side} can't be synced: ${table.name} holds ${fault}. Nothing was changed.`,
    'Remove or mend that there, and try again.',
  );
}

function faultOf(table: Table, row: Row): string | undefined {
  if (table === BLOB_LINKS) return "a file whose contents are in a gateway's blob store";
  for (const [position, { field, kind, name }] of table.columns.entries()) {
    const value = row[field];
    const fits =
      kind === 'integer'
        ? Number.isSafeInteger(value)
        : kind === 'blob'
          ? value instanceof Uint8Array
          : typeof value === 'string';
    if (!fits && (value !== null || position < table.keyLength)) return `a ${name} of the wrong type`;
  }
  if (table === HISTORY) return faultOfPast(row as unknown as tables.Past);
  if (table === tables.AUDIT) return faultOfEvent(row as unknown as tables.AuditRow);
  if (table === tables.INODES && (row.size as number) < 0) return 'a size below zero';
  // An apply joins these to the project's directory, so none may lead out of it.
  const isFrozenRoot = table === FROZEN && row.directory === '' && row.name === '';
  if ((table === DENTRIES || table === FROZEN) && !isFrozenRoot && !isName(row.name as string))
    return `the impossible name ${JSON.stringify(row.name)}`;
  const path = isFrozenRoot ? undefined : (row.path ?? row.directory);
  if (typeof path === 'string' && path !== canonicalPath(path)) return `the impossible path ${JSON.stringify(path)}`;
  return undefined;
}

/** A restore would bring the row back. */
function faultOfPast(past: tables.Past): string | undefined {
  try {
    const { table, row } = fromPast(past);
    return row && faultOf(table, row as Row);
  } catch {
    return 'a row that is no past of any other';
  }
}

/** Nothing takes an event out again, and one that can't be read would end every reading of the log. */
function faultOfEvent(event: tables.AuditRow): string | undefined {
  try {
    toAuditEvent(event);
    return undefined;
  } catch {
    return `event ${event.seq}, which can't be read`;
  }
}

function isName(name: string): boolean {
  try {
    checkNewName(name);
    return true;
  } catch {
    return false;
  }
}
