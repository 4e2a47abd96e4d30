import type { Value } from '../../../fs/store/transactions/driver.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { withWorkspace } from '../../open.js';
import { printJsonArray, printTable } from '../../terminal/output.js';

const plain = (value: Value | undefined): string | number | null =>
  value instanceof Uint8Array ? Buffer.from(value).toString('hex') : (value ?? null);

export function sql(reference: string, query: string, options: { json?: boolean }): Promise<void> {
  return withWorkspace(findWorkspace(reference), async (workspace) => {
    const { columns, rows } = await workspace.sql(query);
    if (options.json)
      return printJsonArray(rows.map((row) => Object.fromEntries(columns.map((name, i) => [name, plain(row[i])]))));
    return printTable(
      columns,
      rows.map((row) => row.map((value) => String(plain(value) ?? 'NULL'))),
    );
  });
}
