import { statfsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import type Sqlite from 'better-sqlite3-multiple-ciphers';
import { sleep } from '../../base/clock.js';
import { errorCode, SluiceError } from '../../base/errors.js';
import type { Driver, Transaction, Value } from '../../fs/store/transactions/driver.js';
import { Checkpointer, LOG_BYTES } from './checkpointer.js';
import { type Encryption, explainUnreadable, locked, unlockings } from './cipher.js';
import { type SqlEngine, SqliteTables } from './dialect.js';
import { eraseFreePages } from './erasure.js';
import { explainSqliteError, lockedByAnother, notAWorkspace } from './errors.js';
import { connectSqlite } from './library.js';
import { LockWaitMarker } from './lock-wait-marker.js';
import { LogFlusher } from './log-flusher.js';
import { inspectSchema, requireCurrent, type SchemaState } from './schema.js';

export const IN_MEMORY = ':memory:';
/** A directory, with a synced workspace's copy of its remote. */
export const SYNC_SUFFIX = '-sync';
/** What is appended to a workspace's path to name all of its files. */
export const FILE_SUFFIXES = ['', '-wal', '-shm', '-journal', '-turn', SYNC_SUFFIX] as const;

const LOCK_WAIT_MS = 60_000;
const COURTESY_WAIT_MS = 20;
const WORTH_COMPACTING = 0.05;
const AMPLE_BYTES = 2 ** 32;
const AMPLE_FOR_MS = 1000;

interface SqliteFileOptions {
  /** Whether a missing or empty file becomes a workspace. */
  readonly create: boolean;
  readonly encryption?: Encryption | undefined;
  /** Reads what it can of a file that is cut short or has bad pages, and shuts everybody else out. */
  readonly isDamaged?: boolean;
}

const connections = new Set<SqliteFile>();

/** A workspace's file, through SQLite itself. It waits for locks without blocking the event loop. */
export class SqliteFile implements Driver, SqlEngine {
  private readonly statements = new Map<string, Sqlite.Statement>();
  private readonly tables = new SqliteTables(this);
  private readonly flusher: LogFlusher | undefined;
  private readonly waitMarker: LockWaitMarker | undefined;
  /** The schema as it was when the file was opened. */
  schema!: SchemaState;
  private isInBorrowersTransaction = false;
  private dataVersion: unknown;
  private unsynced = false;
  private unlocking = '';
  private checkpointer: Checkpointer | undefined;
  private space = { bytes: 0, measuredAt: 0 };

  private constructor(
    private readonly database: Sqlite.Database,
    private readonly path: string,
    readonly encryption: Encryption | undefined,
  ) {
    connections.add(this);
    this.flusher = path === IN_MEMORY ? undefined : new LogFlusher(`${path}-wal`);
    this.waitMarker = path === IN_MEMORY ? undefined : new LockWaitMarker(`${path}-turn`);
  }

  static async open(path: string, options: SqliteFileOptions & { readonly pageSize: number }): Promise<SqliteFile> {
    const file = await SqliteFile.connect(path, options);
    try {
      await file.prepareFile(options.pageSize);
      return file;
    } catch (error) {
      await file.close();
      throw explainSqliteError(error, path);
    }
  }

  /** Unlocks a workspace's file and changes nothing in it. */
  static async connect(path: string, { create, encryption, isDamaged }: SqliteFileOptions): Promise<SqliteFile> {
    for (const unlocking of encryption && path !== IN_MEMORY ? unlockings(encryption) : [undefined]) {
      let file: SqliteFile | undefined;
      try {
        file = new SqliteFile(
          connectSqlite(path, { timeout: 0, fileMustExist: !create }),
          path,
          unlocking === undefined ? undefined : encryption,
        );
        if (unlocking) file.database.exec(unlocking);
        file.unlocking = unlocking ?? '';
        await (isDamaged ? file.lockExclusively() : file.inspect(create));
        return file;
      } catch (error) {
        await file?.close();
        const failure = explainSqliteError(error, path);
        if (errorCode(failure) !== 'not-a-database') throw failure;
      }
    }
    const hasKey = encryption !== undefined;
    throw [...connections].some((other) => other.path === path)
      ? locked(path, hasKey)
      : explainUnreadable(path, hasKey);
  }

  /** Hands the connection to other code, between two transactions. That code may leave one of its own open. */
  async lend<T>(work: (database: Sqlite.Database) => T): Promise<T> {
    this.dataVersion = undefined;
    try {
      return await this.whenUnlocked(() => work(this.database));
    } finally {
      this.isInBorrowersTransaction = this.database.inTransaction;
      await this.flusher?.afterCommit();
    }
  }

  get isEncrypted(): boolean {
    return this.encryption !== undefined;
  }

  /** Runs `work` while the main file alone is the whole workspace, and stays so. Others can go on writing to the log. */
  async whileWhole(work: () => Promise<void>): Promise<void> {
    try {
      await this.whenUnlocked(() => {
        this.rollBack();
        const before = this.all('PRAGMA data_version')[0]?.[0];
        const [busy, logged, copied] = this.all('PRAGMA wal_checkpoint(PASSIVE)')[0] as number[];
        // No checkpoint goes past what an open transaction reads.
        this.run('BEGIN');
        this.all('SELECT 1 FROM sluice_meta LIMIT 1');
        if (busy || logged !== copied || this.all('PRAGMA data_version')[0]?.[0] !== before)
          throw lockedByAnother(this.path);
      });
      await work();
    } finally {
      this.rollBack();
    }
  }

  run(sql: string, parameters: readonly Value[] = []): void {
    try {
      this.statement(sql).run(...parameters);
    } catch (error) {
      throw explainSqliteError(error, this.path);
    }
  }

  all(sql: string, parameters: readonly Value[] = []): Value[][] {
    try {
      return this.statement(sql).all(...parameters) as Value[][];
    } catch (error) {
      throw explainSqliteError(error, this.path);
    }
  }

  transaction<T>(write: boolean, work: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.atomically(write, (version) => {
      this.tables.othersWrote = version !== this.dataVersion;
      this.dataVersion = version;
      return work(this.tables);
    });
  }

  /** For work that the store's caches don't see, which must leave the news of others' commits to the next `transaction`. */
  async atomically<T>(write: boolean, work: (dataVersion: unknown) => Promise<T>): Promise<T> {
    try {
      if (write && this.isAwaited()) await this.giveWay();
      const result = await work(await this.whenUnlocked(() => this.begin(write)));
      this.run(this.isInBorrowersTransaction ? 'RELEASE sluice' : 'COMMIT');
      this.unsynced ||= write;
      if (write) await this.flusher?.afterCommit();
      if (write && !this.isInBorrowersTransaction) await this.checkpointer?.afterCommit();
      return result;
    } catch (error) {
      this.rollBack();
      throw error;
    }
  }

  whenCaughtUp(): Promise<void> | undefined {
    return this.checkpointer?.isLong ? Promise.resolve(this.checkpointer.running) : undefined;
  }

  isAwaited(): boolean {
    return this.waitMarker?.isClaimedByAnother ?? false;
  }

  freeBytes(): number {
    if (this.path === IN_MEMORY) return AMPLE_BYTES;
    if (this.space.bytes < AMPLE_BYTES || performance.now() - this.space.measuredAt > AMPLE_FOR_MS) {
      const { bavail, bsize } = statfsSync(dirname(this.path));
      // What is in the log has yet to be copied into the file.
      const logged = statSync(`${this.path}-wal`, { throwIfNoEntry: false })?.size ?? 0;
      this.space = { bytes: bavail * bsize - logged, measuredAt: performance.now() };
    }
    return this.space.bytes;
  }

  /** SQLite has no call for this, but one commit at FULL syncs the log, and with it all that came before. */
  async sync(): Promise<void> {
    if (!this.unsynced) return;
    if (this.isInBorrowersTransaction) {
      throw new SluiceError(
        'EBUSY',
        'Nothing is saved since a BEGIN through getDatabase() that was never ended.',
        'COMMIT it first.',
      );
    }
    this.database.pragma('synchronous = FULL');
    try {
      await this.atomically(true, async () => {
        this.database.pragma(`user_version = ${Number(this.database.pragma('user_version', { simple: true }))}`);
      });
      this.unsynced = false;
    } finally {
      this.database.pragma('synchronous = NORMAL');
    }
  }

  async flush(): Promise<void> {
    await this.flusher?.flush();
  }

  async compact(): Promise<void> {
    const [free, all] = ['freelist_count', 'page_count'].map((name) => Number(this.all(`PRAGMA ${name}`)[0]?.[0]));
    if ((free as number) < WORTH_COMPACTING * (all as number)) return;
    await this.rewrite();
  }

  async erase(): Promise<void> {
    await eraseFreePages(this);
    // The log has older copies of pages, and can't be emptied while another process reads it.
    await this.whenUnlocked(() => {
      if (this.all('PRAGMA wal_checkpoint(TRUNCATE)')[0]?.[0]) throw lockedByAnother(this.path);
    });
  }

  /** Builds the file anew from its rows. */
  async rewrite(): Promise<void> {
    await this.checkpointer?.running;
    // VACUUM builds a whole copy first. That belongs on the disk, unless it would lie there in the clear.
    if (!this.isEncrypted) this.database.pragma('temp_store = FILE');
    try {
      await this.whenUnlocked(() => this.run('VACUUM'));
      this.all('PRAGMA wal_checkpoint(TRUNCATE)');
    } finally {
      this.database.pragma('temp_store = MEMORY');
    }
  }

  async close(): Promise<void> {
    connections.delete(this);
    this.flusher?.stop();
    if (this.checkpointer?.running) await this.checkpointer.running;
    this.database.close();
  }

  private async lockExclusively(): Promise<void> {
    // With a writable schema, SQLite takes the file's length over what its header says.
    this.database.unsafeMode().exec('PRAGMA writable_schema = ON; PRAGMA locking_mode = EXCLUSIVE');
    this.database.exec('BEGIN EXCLUSIVE; ROLLBACK');
  }

  private async inspect(create: boolean): Promise<void> {
    this.schema = await this.whenUnlocked(() => inspectSchema(this, this.path));
    if (!this.schema.isWorkspace && !(this.schema.isEmpty && create)) throw notAWorkspace(this.path);
  }

  private async prepareFile(pageSize: number): Promise<void> {
    const { schema } = this;
    requireCurrent(schema, this.path);
    await this.whenUnlocked(() =>
      this.database.exec(`PRAGMA page_size = ${pageSize}; PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL;
        PRAGMA journal_size_limit = ${64 * 2 ** 20}; PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY; PRAGMA fullfsync = ON`),
    );
    const filePageSize = Number(this.database.pragma('page_size', { simple: true }));
    if (this.path !== IN_MEMORY) this.checkpointer = new Checkpointer(this, this.path, this.unlocking, filePageSize);
    // SQLite's own checkpoints, on this thread, are for when the other thread fails.
    this.database.pragma(`wal_autocheckpoint = ${(3 * LOG_BYTES) / filePageSize}`);
    // Zeroes a deleted row in a page that stays in use, where `erase` doesn't always reach. It costs no extra write.
    this.database.pragma('secure_delete = FAST');
    if (schema.missing.length === 0) return;
    await this.atomically(true, async () => this.database.exec(schema.missing.join(';')));
  }

  private statement(sql: string): Sqlite.Statement {
    let statement = this.statements.get(sql);
    if (!statement) {
      statement = this.database.prepare(sql);
      if (statement.reader) statement.raw();
      this.statements.set(sql, statement);
    }
    return statement;
  }

  /** Returns the data version, which changes with each commit of another connection. */
  private begin(write: boolean): unknown {
    if (!this.isInBorrowersTransaction) this.rollBack();
    this.run(this.isInBorrowersTransaction ? 'SAVEPOINT sluice' : write ? 'BEGIN IMMEDIATE' : 'BEGIN');
    return this.all('PRAGMA data_version')[0]?.[0];
  }

  private rollBack(): void {
    this.isInBorrowersTransaction &&= this.database.inTransaction;
    if (this.isInBorrowersTransaction) this.database.exec('ROLLBACK TO sluice; RELEASE sluice');
    else if (this.database.inTransaction) this.run('ROLLBACK');
  }

  private async giveWay(): Promise<void> {
    const deadline = performance.now() + COURTESY_WAIT_MS;
    while (this.isAwaited() && performance.now() < deadline) await sleep(1);
  }

  private async whenUnlocked<T>(attempt: () => T | Promise<T>): Promise<T> {
    try {
      for (const start = Date.now(); ; await sleep(1)) {
        try {
          return await attempt();
        } catch (error) {
          if (errorCode(explainSqliteError(error, this.path)) !== 'EBUSY' || Date.now() - start > LOCK_WAIT_MS)
            throw error;
          this.waitMarker?.claim();
        }
      }
    } finally {
      this.waitMarker?.withdraw();
    }
  }
}
