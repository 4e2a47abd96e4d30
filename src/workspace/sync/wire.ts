// A remote's tables are the workspace's own, and two more.

import { decodeName, encodeName } from '../../base/names.js';
import type { Table, Value } from '../../fs/store/transactions/driver.js';
import type { Row } from './content.js';

/** One row for each push. The newest is the head. */
export const PUSHES = 'sluice_push';
/** The rows of a push that has yet to commit. */
export const STAGE = 'sluice_stage';
/** Turso's note of how far each replica has pushed. */
export const CLIENTS = 'turso_sync_last_change_id';
export const CLIENT_NAME = 'sluice-sync';

export const HEAD_QUERY = `SELECT id FROM ${PUSHES} ORDER BY seq DESC LIMIT 1`;
/** It grows whenever a program other than Sluice pushes. */
export const OTHERS_QUERY = `SELECT coalesce(sum(pull_gen * 1000000000 + change_id), 0) FROM ${CLIENTS}
  WHERE client_id NOT LIKE '${CLIENT_NAME}%'`;

/** Turso's engine mangles text that isn't UTF-8, so such a name travels as a blob. */
export function toWire(value: Value | undefined): Value {
  return typeof value === 'string' && !value.isWellFormed() ? Buffer.from(encodeName(value)) : (value ?? null);
}

export function fromWire({ columns }: Table, values: readonly Value[]): Row {
  const row: Record<string, Value> = {};
  for (const [i, { field, kind }] of columns.entries()) {
    const value = values[i] as Value;
    row[field] = kind === 'name' && value instanceof Uint8Array ? decodeName(value) : value;
  }
  return row;
}
