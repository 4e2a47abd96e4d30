import type { PoolClient } from 'pg';
import { SluiceError } from '../../base/errors.js';
import type { Driver, Key, Range, Table, Transaction } from '../../fs/store/transactions/driver.js';
import { type Postgres, randomNumber, SERVER_START } from './postgres.js';
import { deleteKeys, deleteRange, insert, Parameters, select, toRow } from './sql.js';

/** The protocol counts parameters in 16 bits. */
const MAX_PARAMETERS = 30_000;
const MAX_WAITING_BYTES = 4 * 2 ** 20;
const ROWS_PER_STATEMENT = 1000;

const mayHaveLostCommits = (): SluiceError =>
  new SluiceError(
    'EAGAIN',
    'PostgreSQL has restarted or failed over, and may have lost what this request built on.',
    'Send the request again.',
  );

/** Writes wait, and go as one statement with the next read of their table or with the commit. */
class PostgresTransaction implements Transaction {
  othersWrote = true;
  hasWritten = false;
  private statements: string[] = [];
  private parameters = new Parameters();
  /** The parts of one statement run in no order, so none may touch what another does. */
  private readonly touched = new Set<Table>();

  constructor(
    private readonly server: Postgres,
    private readonly client: PoolClient,
    private readonly workspace: number,
  ) {}

  async get<Row extends object>(table: Table<Row>, key: Key): Promise<Row | undefined> {
    return (await this.scan(table, { equal: key }))[0];
  }

  async scan<Row extends object>(table: Table<Row>, range: Range): Promise<Row[]> {
    if (this.touched.has(table)) await this.send();
    const parameters = new Parameters();
    const text = select(this.workspace, table, range, parameters);
    const { rows } = await this.server.ask(this.client, {
      text,
      values: parameters.values,
      name: this.server.nameFor(text),
      rowMode: 'array',
    });
    return rows.map((values) => toRow(table, values));
  }

  async put<Row extends object>(table: Table<Row>, rows: readonly Row[], existing?: 'keep'): Promise<void> {
    await this.queue(table, rows, (some) => insert(this.workspace, table, some, existing === 'keep', this.parameters));
  }

  async delete(table: Table, keys: readonly Key[]): Promise<void> {
    await this.queue(table, keys, (some) => deleteKeys(this.workspace, table, some, this.parameters));
  }

  async deleteRange(table: Table, range: Range): Promise<void> {
    await this.queue(table, [range], () => deleteRange(this.workspace, table, range, this.parameters));
  }

  /** `last` is the statement's main part. */
  async send(last = 'SELECT'): Promise<void> {
    const text = `WITH ${this.statements.map((statement, i) => `w${i} AS (${statement})`).join(', ')} ${last}`;
    const { values } = this.parameters;
    const isEmpty = this.statements.length === 0;
    [this.statements, this.parameters] = [[], new Parameters()];
    this.touched.clear();
    await this.server.ask(this.client, { text: isEmpty ? last : text, values });
  }

  private async queue<Item>(
    table: Table,
    items: readonly Item[],
    statement: (some: readonly Item[]) => string,
  ): Promise<void> {
    if (this.touched.has(table)) await this.send();
    for (let next = 0; next < items.length; next += ROWS_PER_STATEMENT) {
      this.statements.push(statement(items.slice(next, next + ROWS_PER_STATEMENT)));
      this.touched.add(table);
      this.hasWritten = true;
      if (this.parameters.values.length > MAX_PARAMETERS || this.parameters.bytes > MAX_WAITING_BYTES)
        await this.send();
    }
  }
}

/**
 * One workspace in a PostgreSQL database. Its row in `sluice_workspace` is the writers' lock, and each commit gives that
 * row a random version. A count would repeat itself after a failover that lost commits, with other contents.
 */
export class PostgresDriver implements Driver {
  private version: string | undefined;
  private serverStart: string | undefined;
  private stopListening: (() => void) | undefined;

  constructor(
    private readonly server: Postgres,
    private readonly workspace: number,
  ) {}

  async transaction<T>(write: boolean, work: (transaction: Transaction) => Promise<T>): Promise<T> {
    const { server, workspace } = this;
    return server.withClient(async (client) => {
      const begin = write ? 'BEGIN' : 'BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY';
      const results: unknown = await server.ask(client, {
        text: `${begin}; SELECT version, ${SERVER_START} FROM sluice_workspace WHERE id = ${workspace}${write ? ' FOR UPDATE' : ''}`,
      });
      const row = (results as { rows: { version: string; start: string }[] }[])[1]?.rows[0];
      if (!row) throw new SluiceError('unknown-workspace', 'The workspace has been removed.');
      const { version, start } = row;
      // Dropping caches is not enough: an open file may have lost a part, or its inode number may now be another's.
      if (start !== (this.serverStart ?? start) && version !== this.version) throw mayHaveLostCommits();
      this.serverStart = start;
      const transaction = new PostgresTransaction(server, client, workspace);
      transaction.othersWrote = version !== this.version;
      this.version = version;
      const result = await work(transaction);
      const next = transaction.hasWritten ? String(randomNumber()) : version;
      if (transaction.hasWritten) {
        // If the answer to the commit is lost, nothing in memory can be trusted.
        this.version = undefined;
        await transaction.send(
          `UPDATE sluice_workspace SET version = ${next} WHERE id = ${workspace} RETURNING ${server.notification(workspace)}`,
        );
      }
      await server.ask(client, { text: 'COMMIT' });
      this.version = next;
      return result;
    });
  }

  onForeignCommit(listener: () => void): void {
    this.stopListening = this.server.listen(this.workspace, listener);
  }

  async close(): Promise<void> {
    this.stopListening?.();
  }
}
