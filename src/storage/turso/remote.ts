import { sleep } from '../../base/clock.js';
import { errorCode, SluiceError } from '../../base/errors.js';
import type { Driver, Transaction, Value } from '../../fs/store/transactions/driver.js';
import { detached, type SqlEngine, sizeOf } from '../sqlite/dialect.js';
import { inspectSchema, requireCurrent } from '../sqlite/schema.js';
import { type Client, type Statement, TursoStream } from './stream.js';
import { MESSAGE_BYTES, RemoteTables } from './tables.js';

const LOCK_WAIT_MS = 60_000;
const KEEP_STREAM_MS = 100;
const MARK_LENGTH = 12;
const MARKS_KEPT = 64;

const statement = (sql: string, ...args: Value[]): Statement => ({ sql, args });

// Each write transaction puts a random mark at the head of one row. It tells a client whether its cache still holds,
// whether a statement is still inside its transaction, and whether a commit that went unanswered took effect.
const READ_MARKS = statement("SELECT value FROM sluice_meta WHERE key = 'commits'");
const ADD_MARK = `INSERT INTO sluice_meta (key, value) VALUES ('commits', ?)
  ON CONFLICT (key) DO UPDATE SET value = substr(excluded.value || value, 1, ${MARK_LENGTH * MARKS_KEPT})`;
/** Breaks a NOT NULL constraint unless the mark is there, which stops the statements after it. */
const REQUIRE_MARK = `INSERT INTO fs_config (key, value) SELECT 'lost', NULL
  WHERE NOT EXISTS (SELECT 1 FROM sluice_meta WHERE key = 'commits' AND substr(value, 1, ${MARK_LENGTH}) = ?)`;

const toMarks = (rows: Value[][]): string[] =>
  String(rows[0]?.[0] ?? '').match(new RegExp(`.{${MARK_LENGTH}}`, 'g')) ?? [];

/** An open transaction. Its writes travel with its next read, or with its commit. */
class Exchange implements SqlEngine {
  hasWritten = false;
  private waiting: Statement[] = [];
  private waitingBytes = 0;

  constructor(
    readonly stream: TursoStream,
    private readonly mark: string | undefined,
  ) {}

  async run(sql: string, parameters: readonly Value[]): Promise<void> {
    if (!this.mark) throw new Error('A read transaction wrote.');
    this.hasWritten = true;
    this.waiting.push({ sql, args: parameters.map(detached) });
    this.waitingBytes += sql.length + sizeOf(parameters);
    if (this.waitingBytes > MESSAGE_BYTES) await this.stream.send(this.take());
  }

  all(sql: string, args: readonly Value[]): Promise<Value[][]> {
    return this.stream.send(this.waiting.length > 0 ? this.take() : [], { sql, args });
  }

  async commit(): Promise<void> {
    await this.stream.send([...this.take(), statement('COMMIT')]);
  }

  private take(): Statement[] {
    this.waitingBytes = 0;
    return [statement(REQUIRE_MARK, this.mark ?? null), ...this.waiting.splice(0)];
  }
}

/** A workspace in a Turso database that is reached over HTTP, and that other clients may be using too. */
export class TursoRemote implements Driver {
  private seenMark: string | undefined;
  /** The last transaction's stream, with what the next must send first. */
  private kept: { stream: TursoStream; ending: Statement[] } | undefined;

  private constructor(
    private readonly client: Client,
    private readonly onClose: () => Promise<void>,
  ) {}

  static async open(client: Client, onClose: () => Promise<void>): Promise<TursoRemote> {
    const driver = new TursoRemote(client, onClose);
    const all = async (sql: string): Promise<Value[][]> => {
      const { stream, rows } = await driver.start([], statement(sql));
      driver.keep(stream);
      return rows;
    };
    const schema = await inspectSchema({ all, run: all }, 'The database');
    requireCurrent(schema, 'FILE');
    if (schema.missing.length > 0)
      driver.keep(
        (await driver.start(['BEGIN IMMEDIATE', ...schema.missing, 'COMMIT'].map((sql) => statement(sql)))).stream,
      );
    return driver;
  }

  /** For when the tables may have been written in a way that leaves no mark. */
  distrustCache(): void {
    this.seenMark = undefined;
  }

  async transaction<T>(write: boolean, work: (transaction: Transaction) => Promise<T>): Promise<T> {
    const mark = write ? crypto.randomUUID().slice(-MARK_LENGTH) : undefined;
    const begin = mark ? [statement('BEGIN IMMEDIATE'), statement(ADD_MARK, mark)] : [statement('BEGIN')];
    const { stream, rows } = await this.start(begin, READ_MARKS);
    const before = toMarks(rows)[write ? 1 : 0] ?? '';
    const exchange = new Exchange(stream, mark);
    const tables = new RemoteTables(exchange);
    tables.othersWrote = before !== this.seenMark;
    this.seenMark = before;
    let result: T;
    try {
      result = await work(tables);
    } catch (error) {
      if (write) await stream.close();
      else this.keep(stream, statement('ROLLBACK'));
      throw error;
    }
    if (!mark) this.keep(stream, statement('ROLLBACK'));
    else if (exchange.hasWritten) await this.commit(exchange, mark, before);
    else await stream.close();
    return result;
  }

  /** Nothing tells of other clients' commits, but looking for them twenty times a second would cost too much. */
  onForeignCommit(): void {}

  async close(): Promise<void> {
    const { kept } = this;
    this.kept = undefined;
    await Promise.all([kept?.stream.close(), this.onClose()]);
  }

  private async commit(exchange: Exchange, mark: string, before: string): Promise<void> {
    try {
      await exchange.commit();
      this.keep(exchange.stream);
    } catch (error) {
      await exchange.stream.close();
      if (errorCode(error) !== 'connection-lost' || !(await this.wasCommitted(mark, before))) throw error;
    }
    // What was written without a mark meanwhile must still be looked at.
    if (this.seenMark === before) this.seenMark = mark;
  }

  /** Takes the write lock, so that the transaction in question is over. */
  private async wasCommitted(mark: string, before: string): Promise<boolean> {
    const marks = await this.start([statement('BEGIN IMMEDIATE')], READ_MARKS).then(
      ({ stream, rows }) => stream.close().then(() => toMarks(rows)),
      () => undefined,
    );
    if (marks && (marks.includes(mark) || marks.includes(before) || marks.length < MARKS_KEPT))
      return marks.includes(mark);
    throw new SluiceError(
      'outcome-unknown',
      'The connection to the database was lost during a commit. The call took effect whole or not at all.',
      'Look which, once the database can be reached, before you repeat it.',
    );
  }

  /** Sends a transaction's first statements, which are safe to repeat. */
  private async start(statements: Statement[], query?: Statement): Promise<{ stream: TursoStream; rows: Value[][] }> {
    for (let pause = 10, deadline = Date.now() + LOCK_WAIT_MS; ; ) {
      const { kept } = this;
      this.kept = undefined;
      const stream = kept?.stream ?? new TursoStream(this.client);
      try {
        return { stream, rows: await stream.send([...(kept?.ending ?? []), ...statements], query) };
      } catch (error) {
        await stream.close();
        // A kept stream may have expired while this program was suspended.
        if (kept && errorCode(error) !== 'EBUSY') continue;
        if (errorCode(error) !== 'EBUSY' || Date.now() > deadline) throw error;
        await sleep(pause * Math.random());
        pause = Math.min(2 * pause, 1000);
      }
    }
  }

  /** The timer is never cleared: in a Worker it belongs to a request that may be over. */
  private keep(stream: TursoStream, ...ending: Statement[]): void {
    const kept = { stream, ending };
    this.kept = kept;
    setTimeout(() => {
      if (this.kept !== kept) return;
      this.kept = undefined;
      void stream.close();
    }, KEEP_STREAM_MS);
  }
}
