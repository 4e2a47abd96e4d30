import { errorMessage, FsError, SluiceError } from '../../../base/errors.js';
import type { Invalidation, TransactionMode } from '../../vfs.js';
import { AUDIT } from '../tables.js';
import { Commits } from './commits.js';
import type { Awaitable, Driver } from './driver.js';
import { Feed } from './feed.js';
import { Rows, WriteFailure } from './rows.js';

const WRITE_GROUP_MS = 180;
const READ_GROUP_MS = 30;
const GROUP_TICK_MS = 10;
/** A commit keeps all calls waiting, for about a millisecond a megabyte. */
const MAX_GROUP_BYTES = 8 * 2 ** 20;
/** As many events as one statement stores. */
const CATCH_UP_ITEMS = 6;
const POLL_MS = 50;
/** Kept free on the disk, so that what has been acknowledged can always be committed. */
const RESERVED_BYTES = 2 ** 20;

/** What operations have been answered for, but have yet to put into rows. */
export interface Backlog {
  readonly size: number;
  /** Puts the oldest `count` items into rows. */
  drain(count?: number): void;
  /** The transaction has been lost. */
  discard(): void;
}

interface Group {
  readonly write: boolean;
  readonly deadline: number;
  /** Commits, or with an error rolls back. */
  end(error?: unknown): Promise<void>;
}

const closedError = (): SluiceError =>
  new SluiceError('closed', 'The workspace has been closed.', 'Open it again to use it.');

/**
 * Runs operations one at a time, each atomically. An operation has a transaction of its own, or shares one with its
 * neighbours in a group, which commits after they have resolved.
 */
export class Transactor {
  readonly rows = new Rows();
  readonly feed = new Feed(this.rows);
  readonly commits: Commits;
  /** Throws for a caller that would wait for itself. */
  beforeWaiting: (() => void) | undefined;
  /** How many shared transactions could not be committed, although their operations had resolved. */
  lostGroups = 0;
  /** The latest failure to commit what had been acknowledged. */
  latestLoss: SluiceError | undefined;
  /** How often another connection was found to have committed. */
  foreignCommits = 0;
  /** Set for an operation whose caller can take a `MustPrepare`. */
  mayPrepare = false;
  /** Work that the operations of a group have put off. */
  backlog: Backlog | undefined;
  private readonly commitHooks: (() => Awaitable<void>)[] = [];
  private busy = false;
  private readonly waiting: (() => void)[] = [];
  private group: Group | undefined;
  private groupTimer: ReturnType<typeof setInterval> | undefined;
  private pollTimer: ReturnType<typeof setInterval> | undefined;
  private freeBytes: number | undefined;
  private hasUnreportedLoss = false;
  private closed = false;

  constructor(readonly driver: Driver) {
    this.commits = new Commits(driver);
  }

  beforeCommit(hook: () => Awaitable<void>): void {
    this.commitHooks.push(hook);
  }

  /** `origin` identifies who is writing, so that the feed doesn't echo its changes back to it. */
  async run<T>(mode: TransactionMode, work: () => Promise<T>, origin?: unknown): Promise<T> {
    if (this.busy) await this.waitForMutex();
    this.busy = true;
    try {
      if (this.closed) throw closedError();
      const write = mode === 'write' || mode === 'grouped-write';
      const joins = mode === 'grouped-read' || (mode !== 'write' && this.group?.write);
      if (this.group && (!joins || this.rows.writtenBytes > MAX_GROUP_BYTES)) await this.endGroup();
      if (write) this.feed.noteOrigin(origin);
      if (!this.group) {
        if (mode === 'read' || mode === 'write') return await this.runAlone(write, work);
        await this.beginGroup(write);
      }
      if (mode === 'read') this.drainBacklog();
      this.rows.beginOperation(true);
      try {
        const result = await work();
        const finishing = this.rows.finishOperation();
        if (finishing) await finishing;
        return result;
      } catch (error) {
        this.rows.undoOperation();
        if (!(error instanceof WriteFailure)) throw error;
        await this.endGroup(error.cause);
        throw error.cause;
      }
    } finally {
      this.mayPrepare = false;
      const next = this.waiting.shift();
      if (next) next();
      else this.busy = false;
    }
  }

  /** Whether the operation in hand will be answered before its commit. */
  get isGrouped(): boolean {
    return this.group?.write === true;
  }

  /** For a front end that is waiting for its next request: does a little of the commit's work, if there is any. */
  catchUp(): Promise<void> | undefined {
    if (this.busy || !this.isGrouped || (this.backlog?.size ?? 0) < CATCH_UP_ITEMS) return undefined;
    return this.exclusively(async () => {
      this.drainBacklog(CATCH_UP_ITEMS);
      await this.rows.flushOnly(AUDIT).catch((error: WriteFailure) => this.endGroup(error.cause));
    });
  }

  measureFreeBytes(): number {
    return this.driver.freeBytes?.() ?? Number.MAX_SAFE_INTEGER;
  }

  /** Refuses new data early, while the caller can still be told and nothing is lost. */
  reserve(bytes: number): void {
    this.freeBytes ??= this.measureFreeBytes();
    // Data is written twice: to the log, then to its place.
    if (2 * (this.rows.writtenBytes + bytes) + RESERVED_BYTES > this.freeBytes) throw new FsError('ENOSPC');
  }

  watch(listener: (change: Invalidation) => void, origin: unknown): () => void {
    const unwatch = this.feed.watch(listener, origin);
    this.pollTimer ??= unref(setInterval(() => this.poll(), POLL_MS));
    return () => {
      unwatch();
      if (this.feed.isWatched) return;
      clearInterval(this.pollTimer);
      this.pollTimer = undefined;
    };
  }

  /** Commits the open group. Rejects, once, if an earlier one was lost. */
  async commit(): Promise<void> {
    await this.exclusively(() => this.endGroup());
    this.reportLoss();
  }

  async sync(): Promise<void> {
    await this.exclusively(async () => {
      await this.endGroup();
      if (!this.closed) await this.driver.sync?.();
    });
    this.reportLoss();
  }

  async compact(): Promise<void> {
    await this.between(async () => this.driver.compact?.());
  }

  /** Runs `work` while no transaction is open, and none can begin. */
  between<T>(work: () => Promise<T>): Promise<T> {
    return this.exclusively(async () => {
      if (this.closed) throw closedError();
      await this.endGroup();
      return work();
    });
  }

  async close(): Promise<void> {
    clearInterval(this.pollTimer);
    await this.exclusively(async () => {
      if (this.closed) return;
      this.closed = true;
      await this.endGroup();
      await Promise.resolve(this.driver.sync?.()).finally(() => this.driver.close());
    });
    this.reportLoss();
  }

  private async exclusively<T>(work: () => Promise<T>): Promise<T> {
    if (this.busy) await this.waitForMutex();
    this.busy = true;
    try {
      return await work();
    } finally {
      const next = this.waiting.shift();
      if (next) next();
      else this.busy = false;
    }
  }

  private drainBacklog(count?: number): void {
    this.rows.beginOperation(false);
    this.backlog?.drain(count);
  }

  private waitForMutex(): Promise<void> {
    this.beforeWaiting?.();
    return new Promise((resolve) => this.waiting.push(resolve));
  }

  private reportLoss(): void {
    if (!this.hasUnreportedLoss) return;
    this.hasUnreportedLoss = false;
    throw this.latestLoss;
  }

  /** A read is enough to notice other processes' commits. A failure here shows again in the next real call. */
  private poll(): void {
    if (!this.busy && !this.group) this.run('read', async () => {}).catch(() => {});
  }

  private inTransaction<T>(write: boolean, work: () => Promise<T>): Promise<T> {
    return this.rows.pacer?.admit(() => this.transact(write, work)) ?? this.transact(write, work);
  }

  private async transact<T>(write: boolean, work: () => Promise<T>): Promise<T> {
    let committed = false;
    try {
      const result = await this.driver.transaction(write, async (transaction) => {
        this.rows.attach(transaction);
        this.freeBytes = undefined;
        if (transaction.othersWrote) {
          this.foreignCommits++;
          await this.feed.catchUp();
        }
        const value = await work();
        if (write) {
          for (const hook of this.commitHooks) await hook();
          await this.feed.publish();
        }
        await this.rows.flush();
        return value;
      });
      committed = true;
      if (write && this.rows.writtenBytes > 0) this.commits.announce();
      return result;
    } catch (error) {
      throw error instanceof WriteFailure ? error.cause : error;
    } finally {
      if (write) this.feed.finalize(committed);
    }
  }

  private async runAlone<T>(write: boolean, work: () => Promise<T>): Promise<T> {
    this.rows.beginOperation(false);
    try {
      return await this.inTransaction(write, work);
    } catch (error) {
      this.rows.undoOperation();
      throw error;
    }
  }

  private beginGroup(write: boolean): Promise<void> {
    return new Promise((begun, failedToBegin) => {
      const ended = this.inTransaction(
        write,
        () =>
          new Promise<void>((commit, rollBack) => {
            const end = (error?: unknown): Promise<void> => {
              if (error === undefined) commit();
              else rollBack(error);
              return ended;
            };
            this.group = { write, end, deadline: performance.now() + (write ? WRITE_GROUP_MS : READ_GROUP_MS) };
            this.groupTimer = setInterval(() => this.tick(), GROUP_TICK_MS);
            begun();
          }),
      );
      ended.catch(failedToBegin);
    });
  }

  private tick(): void {
    const group = this.group;
    if (!group || (performance.now() < group.deadline && !(group.write && this.driver.isAwaited?.()))) return;
    clearInterval(this.groupTimer);
    void this.exclusively(() => (this.group === group ? this.endGroup() : Promise.resolve()));
  }

  /** Never rejects: the operations have been acknowledged, so a loss is reported by the next commit or sync. */
  private async endGroup(failure?: unknown): Promise<void> {
    const group = this.group;
    if (!group) return;
    this.group = undefined;
    clearInterval(this.groupTimer);
    this.rows.beginOperation(false);
    try {
      await group.end(failure);
    } catch (error) {
      this.rows.undoOperation();
      this.backlog?.discard();
      this.rows.reset();
      if (!group.write) return;
      this.hasUnreportedLoss = true;
      this.latestLoss = new SluiceError(
        'EIO',
        `The latest changes could not be saved: ${errorMessage(error)} All earlier work is intact.`,
        ...(error instanceof SluiceError ? error.remedies : []),
        'A FUSE mount opens and changes no more files until it is made anew.',
      );
      this.lostGroups++;
      this.feed.notify('everything');
    }
  }
}

/** Only Node's timers keep a process alive. */
function unref<Timer>(timer: Timer): Timer {
  (timer as { unref?(): void }).unref?.();
  return timer;
}
