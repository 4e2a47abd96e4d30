import type { Column, Range, Table } from '../fs/store/transactions/driver.js';

export const keyColumns = (table: Table): Column[] => table.columns.slice(0, table.keyLength);

/** The columns that a range is bounded and ordered by. */
export const rangeColumns = (table: Table, { by }: Range): Column[] =>
  by?.map((field) => table.columns.find((column) => column.field === field) as Column) ?? keyColumns(table);
