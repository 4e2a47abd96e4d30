import { SluiceError } from '../../../base/errors.js';
import type { Query } from './sql.js';

const MAX_LABELS = 32;

/** Null removes a label. */
export type LabelChange = Readonly<Record<string, string | null>>;

/** Without a value, any will do. */
export type LabelFilter = readonly [name: string, value?: string | undefined];

/** `old` is JSON. */
export function mergeLabels(old: string, change: LabelChange): [string, string | null][] {
  const merged = Object.entries({ ...(JSON.parse(old) as LabelChange), ...change }).filter(
    ([, value]) => value !== null,
  );
  if (merged.length <= MAX_LABELS) return merged;
  throw new SluiceError('EINVAL', `A workspace can have ${MAX_LABELS} labels.`, 'Remove some, by giving them null.');
}

/** Stores a change of a workspace's labels, and resolves to the result as JSON. */
export async function relabel(query: Query, key: string, old: string, change: LabelChange): Promise<string> {
  const merged = mergeLabels(old, change);
  const labels = JSON.stringify(Object.fromEntries(merged));
  if (labels === old) return old;
  await query('UPDATE gateway_workspace SET labels = $1 WHERE key = $2', labels, key);
  await query('DELETE FROM gateway_label WHERE workspace = $1', key);
  for (const [name, value] of merged) await query('INSERT INTO gateway_label VALUES ($1, $2, $3)', key, name, value);
  return labels;
}

/** More conditions for a query of workspaces, whose parameters are numbered from `first`. */
export function withLabels(filters: readonly LabelFilter[], first: number): [conditions: string, values: string[]] {
  const values: string[] = [];
  const parameter = (value: string): string => `$${first + values.push(value) - 1}`;
  const conditions = filters.map(([name, value]) => {
    const test = `name = ${parameter(name)}${value === undefined ? '' : ` AND value = ${parameter(value)}`}`;
    return `AND key IN (SELECT workspace FROM gateway_label WHERE ${test})`;
  });
  return [conditions.join(' '), values];
}
