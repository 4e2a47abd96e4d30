import type { ColumnKind, Table } from '../transactions/driver.js';

type Columns<Row> = { [Field in keyof Row]-?: ColumnKind | readonly [kind: ColumnKind, name: string] };

const snakeCase = (field: string): string => field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

export function table<Row extends object>(
  name: string,
  keyLength: number,
  cached: boolean,
  shape: Columns<Row>,
): Table<Row> {
  const columns = Object.entries<Columns<Row>[keyof Row]>(shape as never).map(([field, column]) =>
    typeof column === 'string'
      ? { field, kind: column as ColumnKind, name: snakeCase(field) }
      : { field, kind: column[0] as ColumnKind, name: column[1] as string },
  );
  return { name, keyLength, cached, columns };
}
