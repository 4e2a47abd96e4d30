import { CHUNKS, type Chunk, INODES } from '../../fs/store/tables.js';
import type { Key, Range, Table, Value } from '../../fs/store/transactions/driver.js';
import { Utf8NameTables } from '../sqlite/connection.js';

/** Well below the 10 MB that a libSQL server answers with at most, also in base64. */
export const MESSAGE_BYTES = 2 * 2 ** 20;
const FIRST_PAGE_CHUNKS = 64;
/** Tables whose key ends in a number, with how many neighbours are read together once a transaction wants many. */
const BLOCK_ROWS = new Map<Table, number>([
  [INODES, 512],
  [CHUNKS, 64],
]);
const READS_BEFORE_BLOCKS = 4;

const fieldOf = (table: Table, row: object, column: number): Value =>
  (row as Record<string, Value>)[table.columns[column]?.field as string] as Value;

/** The client's release 0.2 reads an empty name as null. */
function withKey<Row extends object>(table: Table<Row>, row: Row): Row {
  for (const { field } of table.columns.slice(0, table.keyLength)) (row as Record<string, Value>)[field] ??= '';
  return row;
}

/** One transaction's tables, where each read costs a round trip and an answer's size is limited. */
export class RemoteTables extends Utf8NameTables {
  private readonly reads = new Map<Table, number>();
  private readonly blocks = new Map<Table, { name: string; rows: object[] }[]>();

  override async get<Row extends object>(table: Table<Row>, key: Key): Promise<Row | undefined> {
    const reads = (this.reads.get(table) ?? 0) + 1;
    this.reads.set(table, reads);
    const size = BLOCK_ROWS.get(table);
    if (size && reads > READS_BEFORE_BLOCKS)
      return (await this.block(table, key, size)).find((row) => fieldOf(table, row, key.length - 1) === key.at(-1));
    const row = await super.get(table, key);
    return row && withKey(table, row);
  }

  override async scan<Row extends object>(table: Table<Row>, range: Range): Promise<Row[]> {
    if ((table as Table) === CHUNKS && range.equal?.length === 1 && range.limit === undefined && !range.descending)
      return (await this.chunks(range)) as Row[];
    return (await super.scan(table, range)).map((row) => withKey(table, row));
  }

  override put<Row extends object>(table: Table<Row>, rows: readonly Row[], existing?: 'keep'): Promise<void> {
    this.blocks.delete(table);
    return super.put(table, rows, existing);
  }

  override delete(table: Table, keys: readonly Key[]): Promise<void> {
    this.blocks.delete(table);
    return super.delete(table, keys);
  }

  override deleteRange(table: Table, range: Range): Promise<void> {
    this.blocks.delete(table);
    return super.deleteRange(table, range);
  }

  private async block<Row extends object>(table: Table<Row>, key: Key, size: number): Promise<Row[]> {
    const [equal, from] = [key.slice(0, -1), Math.floor((key.at(-1) as number) / size) * size];
    const name = `${equal} ${from}`;
    const kept = this.blocks.get(table) ?? [];
    const known = kept.find((block) => block.name === name);
    if (known) return known.rows as Row[];
    const rows = await super.scan(table, { equal, from, below: from + size });
    // Chunks are large, and are read in order.
    this.blocks.set(table, [{ name, rows }, ...kept.slice(0, (table as Table) === CHUNKS ? 1 : 63)]);
    return rows;
  }

  private async chunks(range: Range): Promise<Chunk[]> {
    const chunks: Chunk[] = [];
    for (let { above } = range, limit = FIRST_PAGE_CHUNKS; ; ) {
      const page = await super.scan(CHUNKS, { ...range, above, limit });
      chunks.push(...page);
      if (page.length < limit) return chunks;
      above = page.at(-1)?.index;
      limit = Math.ceil(MESSAGE_BYTES / Math.max(1024, ...page.map(({ data }) => data.length)));
    }
  }
}
