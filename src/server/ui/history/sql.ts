// The log can hold millions of events, so SQLite filters, pages and counts them.

import { decodeName, encodeName } from '../../../base/names.js';
import { ancestorsOf } from '../../../base/paths.js';
import type { Reviewed } from '../reviewed.js';

type Parameter = string | number;
export type Condition = [sql: string, ...parameters: Parameter[]];

export const END_OF_LOG = Number.MAX_SAFE_INTEGER;

export const IS_DENIAL = `outcome <> 'ok'`;
export const IS_WRITE = `outcome = 'ok' AND op IN
  ('create', 'write', 'truncate', 'delete', 'rename', 'mkdir', 'symlink', 'link', 'chmod', 'inject')`;

export async function select<T>(workspace: Reviewed, query: string, ...parameters: Parameter[]): Promise<T[]> {
  const { columns, rows } = await workspace.sql(query, ...parameters);
  const decode = (value: unknown): unknown => (value instanceof Uint8Array ? decodeName(value) : value);
  return rows.map((row) => Object.fromEntries(columns.map((column, at) => [column, decode(row[at])])) as T);
}

const joinedBy =
  (operator: string) =>
  (...conditions: Condition[]): Condition => [
    conditions.map(([sql]) => `(${sql})`).join(` ${operator} `),
    ...conditions.flatMap(([, ...parameters]) => parameters),
  ];
export const allOf = joinedBy('AND');
export const anyOf = joinedBy('OR');

export const directoriesAbove = (path: string): string[] => [...ancestorsOf(path)];

/** Hex carries bytes that aren't UTF-8. */
export const isAt = (...paths: string[]): Condition => [
  `path IN (${paths.map(() => 'CAST(unhex(?) AS TEXT)').join(', ')})`,
  ...paths.map((path) => Buffer.from(encodeName(path)).toString('hex')),
];

export const renamesFrom = (...paths: string[]): Condition => allOf([`op = 'rename'`], isAt(...paths));

export const renamesTo = (...paths: string[]): Condition => [
  `op = 'rename' AND detail ->> 'to' IN (SELECT value FROM json_each(?))`,
  JSON.stringify(paths),
];

/** Whatever the case of its ASCII letters. `*` stands for anything. */
export const endsWith = (column: string, text: string): Condition => [
  `${column} LIKE ? ESCAPE '\\'`,
  `%${text.replace(/[\\%_]/g, '\\$&').replaceAll('*', '%')}`,
];

export const contains = (column: string, text: string): Condition => endsWith(column, `${text}*`);

/** A synced log can come from another program, so no field is trusted to have its type. */
export const fieldsOf = (detail: string | null): Record<string, unknown> => ({ ...JSON.parse(detail ?? '{}') });
