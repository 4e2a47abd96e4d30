import { mutex } from '../../base/mutex.js';
import type { Driver, Key, Range, Table, Transaction, Value } from '../../fs/store/transactions/driver.js';
import type { Holders } from '../../fs/store/tree/holds.js';
import { detached, SqliteTables, sizeOf } from '../sqlite/dialect.js';
import { asStored, type CloudflareStorage, completeSchema, query } from './storage.js';

/** An object has 128 MB of memory. */
const MAX_WAITING_BYTES = 4 * 2 ** 20;
const MAX_WAITING_WRITES = 2000;
/** A read replays its table's waiting writes and rolls them back, and each replay is billed as a write. */
const MAX_REHEARSED_WRITES = 100;

/** What all drivers on one object share. It is gone when the object is evicted. */
interface Instance {
  readonly id: string;
  readonly exclusively: ReturnType<typeof mutex>;
}

const instances = new WeakMap<object, Instance>();

interface Write {
  readonly table: Table;
  readonly sql: string;
  readonly parameters: readonly Value[];
}

const TAKE_BACK = new Error('taken back');

/**
 * A Durable Object has no BEGIN. `transactionSync` can't span an await, and `transaction` shuts out all other events,
 * so it deadlocks with a `blockConcurrencyWhile` or a timer that it has to wait for. Writes therefore wait here for one
 * `transactionSync`, and only large work enters `transaction`.
 */
class DeferredWrites implements Transaction {
  private readonly waiting: Write[] = [];
  private waitingBytes = 0;
  private rehearsed = 0;
  /** Why writes that had been accepted were not made. It may have reached the caller as the failure of a read. */
  private loss: unknown;
  private entered: { end(commits: boolean): Promise<void> } | undefined;

  constructor(
    private readonly storage: CloudflareStorage,
    readonly othersWrote: boolean,
  ) {}

  get<Row extends object>(table: Table<Row>, key: Key): Promise<Row | undefined> {
    return this.sqlFor(table).get(asStored(table), key);
  }

  scan<Row extends object>(table: Table<Row>, range: Range): Promise<Row[]> {
    return this.sqlFor(table).scan(asStored(table), range);
  }

  put<Row extends object>(table: Table<Row>, rows: readonly Row[], existing?: 'keep'): Promise<void> {
    return this.sqlFor(table).put(asStored(table), rows, existing);
  }

  delete(table: Table, keys: readonly Key[]): Promise<void> {
    return this.sqlFor(table).delete(asStored(table), keys);
  }

  deleteRange(table: Table, range: Range): Promise<void> {
    return this.sqlFor(table).deleteRange(asStored(table), range);
  }

  async commit(): Promise<void> {
    if (this.loss) throw this.loss;
    if (this.entered) await this.entered.end(true);
    else if (this.waiting.length > 0) this.storage.transactionSync(() => this.make(this.waiting.splice(0)));
  }

  async rollBack(): Promise<void> {
    await this.entered?.end(false).catch(() => {});
  }

  private sqlFor(table: Table): SqliteTables {
    return new SqliteTables({
      all: (sql, parameters) => this.read(table, sql, parameters),
      run: (sql, parameters) => this.write(table, sql, parameters),
    });
  }

  /** So that the read sees the table's waiting writes, they are made and then rolled back. */
  private async read(table: Table, sql: string, parameters: readonly Value[]): Promise<Value[][]> {
    const writes = this.waiting.filter((write) => write.table === table);
    this.rehearsed += writes.length;
    if (this.rehearsed > MAX_REHEARSED_WRITES) await this.enter();
    if (this.entered || writes.length === 0) return query(this.storage, sql, parameters);
    let rows: Value[][] = [];
    try {
      this.storage.transactionSync(() => {
        this.make(writes);
        rows = query(this.storage, sql, parameters);
        throw TAKE_BACK;
      });
    } catch (error) {
      if (error !== TAKE_BACK) throw error;
    }
    return rows;
  }

  private async write(table: Table, sql: string, given: readonly Value[]): Promise<void> {
    if (this.entered) return void query(this.storage, sql, given);
    this.waiting.push({ table, sql, parameters: given.map(detached) });
    this.waitingBytes += sizeOf(given);
    if (this.waitingBytes > MAX_WAITING_BYTES || this.waiting.length > MAX_WAITING_WRITES) await this.enter();
  }

  private make(writes: readonly Write[]): void {
    for (const { sql, parameters } of writes) query(this.storage, sql, parameters);
  }

  private async enter(): Promise<void> {
    if (this.entered) return;
    await new Promise<void>((begun, failedToBegin) => {
      const ended = this.storage.transaction(
        () =>
          new Promise<void>((commit, rollBack) => {
            this.entered = {
              end: (commits) => {
                if (commits) commit();
                else rollBack(TAKE_BACK);
                return ended;
              },
            };
            begun();
          }),
      );
      ended.catch(failedToBegin);
    });
    try {
      this.make(this.waiting.splice(0));
    } catch (error) {
      this.loss = error;
      throw error;
    }
  }
}

/**
 * A workspace in a Durable Object's SQLite, beside the application's tables. An object may have several drivers. No
 * `sync` is needed: the object's output gate holds back every response until the writes before it are durable.
 */
export class DurableObjectDriver implements Driver {
  /** Whatever an earlier life of the object left open is abandoned. */
  readonly holders: Holders;
  private readonly instance: Instance;
  private changeCount: Value | undefined;

  private constructor(private readonly storage: CloudflareStorage) {
    this.instance = instances.get(storage.sql) ?? { id: crypto.randomUUID(), exclusively: mutex() };
    instances.set(storage.sql, this.instance);
    const { id } = this.instance;
    this.holders = { self: `${id} ${crypto.randomUUID()}`, isAlive: (holder) => holder.startsWith(id) };
  }

  static async open(storage: CloudflareStorage): Promise<DurableObjectDriver> {
    const driver = new DurableObjectDriver(storage);
    await driver.instance.exclusively(() => completeSchema(storage));
    return driver;
  }

  transaction<T>(_write: boolean, work: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.instance.exclusively(async () => {
      const transaction = new DeferredWrites(this.storage, this.countChanges() !== this.changeCount);
      try {
        const result = await work(transaction);
        await transaction.commit();
        return result;
      } catch (error) {
        await transaction.rollBack();
        throw error;
      } finally {
        this.changeCount = this.countChanges();
      }
    });
  }

  async close(): Promise<void> {}

  /** The application shares the connection, so `data_version` would miss its writes. */
  private countChanges(): Value | undefined {
    return query(this.storage, 'SELECT total_changes()')[0]?.[0];
  }
}
