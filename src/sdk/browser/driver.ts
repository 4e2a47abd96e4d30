import { SluiceError } from '../../base/errors.js';
import type { Driver, Transaction, Value } from '../../fs/store/transactions/driver.js';
import { detached, type SqlEngine, SqliteTables, sizeOf } from '../../storage/sqlite/dialect.js';
import { explain } from './errors.js';
import type { Calls, Reply, Statement } from './protocol.js';

const MAX_QUEUED_BYTES = 4 * 2 ** 20;

/** A workspace in the origin's private files, through a worker of its own. Nobody else has it open meanwhile. */
export class BrowserDriver implements Driver, SqlEngine {
  // Bundlers find the worker by this very spelling.
  readonly #worker = new Worker(new URL('./sluice-worker.js', import.meta.url), { type: 'module' });
  readonly #waiting: ((reply: Reply | Promise<Reply>) => void)[] = [];
  readonly #tables = new SqliteTables(this);
  readonly #id: string;
  readonly #queued: Statement[] = [];
  #queuedBytes = 0;
  /** Why the worker takes no more calls. */
  #end: SluiceError | undefined;
  /** SQLite may have rolled the transaction back on this, and would commit each later statement by itself. */
  #failure: unknown;

  constructor(id: string) {
    this.#id = id;
    this.#tables.othersWrote = false;
    this.#worker.onmessage = ({ data }: MessageEvent<Reply>): void => this.#waiting.shift()?.(data);
    this.#worker.onerror = ({ message = 'no worker' }): void => this.#stop(explain({ code: 'no-worker', message }, id));
  }

  async call<Name extends keyof Calls>(
    ...request: [Name, ...Parameters<Calls[Name]>]
  ): Promise<Awaited<ReturnType<Calls[Name]>>> {
    if (this.#end) throw this.#end;
    this.#worker.postMessage(request);
    const { value, failure } = await new Promise<Reply>((resolve) => this.#waiting.push(resolve));
    if (failure) throw explain(failure, this.#id);
    return value as Awaited<ReturnType<Calls[Name]>>;
  }

  all(sql: string, parameters: readonly Value[] = []): Promise<Value[][]> {
    this.#queue(sql, parameters);
    return this.#send();
  }

  /** A write travels with the next read or the commit, since waiting for the worker costs more than most statements. */
  async run(sql: string, parameters: readonly Value[] = []): Promise<void> {
    this.#queue(sql, parameters);
    if (this.#queuedBytes > MAX_QUEUED_BYTES) await this.#send();
  }

  async transaction<T>(write: boolean, work: (transaction: Transaction) => Promise<T>): Promise<T> {
    this.#failure = undefined;
    if (!write) return work(this.#tables);
    try {
      await this.run('BEGIN IMMEDIATE');
      const result = await work(this.#tables);
      await this.all('COMMIT');
      return result;
    } catch (error) {
      this.#take();
      // It fails if SQLite has already rolled back, or has not been told to begin.
      await this.call('all', [['ROLLBACK', []]]).catch(() => {});
      throw error;
    }
  }

  async compact(): Promise<void> {
    await this.call('all', [['VACUUM', []]]);
  }

  /** What was committed is safe, so a worker that can't close its files is only ended. */
  async close(): Promise<void> {
    await this.call('close').catch(() => {});
    this.#stop(new SluiceError('closed', 'The workspace has been closed.'));
  }

  #queue(sql: string, parameters: readonly Value[]): void {
    this.#queued.push([sql, parameters.map(detached)]);
    this.#queuedBytes += sql.length + sizeOf(parameters);
  }

  #take(): Statement[] {
    this.#queuedBytes = 0;
    return this.#queued.splice(0);
  }

  async #send(): Promise<Value[][]> {
    const statements = this.#take();
    if (this.#failure) throw this.#failure;
    return this.call('all', statements).catch((error) => {
      this.#failure = error;
      throw error;
    });
  }

  #stop(reason: SluiceError): void {
    this.#end ??= reason;
    this.#worker.terminate();
    for (const resolve of this.#waiting.splice(0)) resolve(Promise.reject(reason));
  }
}
