import { createRequire } from 'node:module';
import type { Worker } from 'node:worker_threads';

/** From half this size on, the log starts over when that is quick. At this size it does so in any case. */
export const LOG_BYTES = 48 * 2 ** 20;
const QUICK_BYTES = 2 * 2 ** 20;
/** So much is worth a checkpoint, which waits for the disk twice. */
const BATCH_BYTES = 8 * 2 ** 20;
const LOOK_EVERY_MS = 2;
const THREAD_IDLE_MS = 5000;

const PROGRAM = `
const { parentPort, workerData } = require('node:worker_threads');
const Database = require(workerData);
parentPort.on('message', ({ path, unlocking }) => {
  let database;
  try {
    database = new Database(path, { fileMustExist: true, timeout: 0 });
    database.exec(unlocking);
    database.exec('PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE)');
  } catch {}
  database?.close();
  parentPort.postMessage(0);
});`;

/** One thread serves all workspaces of the process, in turn. */
class CheckpointThread {
  private worker: Worker | undefined;
  private waiting: (() => void)[] = [];
  private idle: NodeJS.Timeout | undefined;

  /** Resolves however it went: the log still has all that was not copied. */
  run(path: string, unlocking: string): Promise<void> {
    clearTimeout(this.idle);
    return new Promise<void>((resolve) => {
      this.worker ??= this.start();
      this.waiting.push(resolve);
      this.worker.ref();
      this.worker.postMessage({ path, unlocking });
    }).catch(() => {});
  }

  private start(): Worker {
    const workerData = createRequire(import.meta.url).resolve('better-sqlite3-multiple-ciphers');
    const threads = process.getBuiltinModule('node:worker_threads');
    const worker = new threads.Worker(PROGRAM, { eval: true, execArgv: [], workerData });
    const waiting: (() => void)[] = [];
    this.waiting = waiting;
    const retire = (): void => {
      if (this.worker === worker) this.worker = undefined;
      for (const resolve of waiting.splice(0)) resolve();
      void worker.terminate();
    };
    return worker.on('error', retire).on('message', () => {
      waiting.shift()?.();
      if (waiting.length > 0) return;
      worker.unref();
      this.idle = setTimeout(retire, THREAD_IDLE_MS).unref();
    });
  }
}

const thread = new CheckpointThread();

/** Copies the write-ahead log into the file on another thread, while writing goes on. */
export class Checkpointer {
  /** Closing the file, or a checkpoint of another kind, must wait for this. */
  running: Promise<void> | undefined;
  /** The log should start over. */
  isLong = false;
  private lookedAt = 0;
  /** The log's size at the last checkpoint, and at the last that was waited for. A reader can keep it from starting over. */
  private triedAt = 0;
  private waitedAt = 0;

  constructor(
    private readonly file: { all(sql: string): unknown[][] },
    private readonly path: string,
    private readonly unlocking: string,
    private readonly pageSize: number,
  ) {}

  /** The log starts over only if all of it is copied before the next write begins, so that must be waited for. */
  afterCommit(): Promise<void> | undefined {
    const time = performance.now();
    if (time - this.lookedAt < LOOK_EVERY_MS) return undefined;
    this.lookedAt = time;
    const [, logged, copied] = this.file.all('PRAGMA wal_checkpoint(NOOP)')[0] as [number, number, number];
    const [bytes, left] = [logged * this.pageSize, (logged - copied) * this.pageSize];
    if (bytes < this.triedAt) this.triedAt = this.waitedAt = 0;
    const growth = bytes - this.waitedAt;
    this.isLong = growth >= LOG_BYTES / 2;
    const waits = growth >= LOG_BYTES || (this.isLong && left <= QUICK_BYTES && !this.running);
    if (!waits && (this.running || (!this.isLong && bytes - this.triedAt < BATCH_BYTES))) return undefined;
    this.triedAt = bytes;
    if (waits) [this.waitedAt, this.isLong] = [bytes, false];
    const running: Promise<void> = thread.run(this.path, this.unlocking).then(() => {
      if (this.running === running) this.running = undefined;
    });
    this.running = running;
    return waits ? running : undefined;
  }
}
