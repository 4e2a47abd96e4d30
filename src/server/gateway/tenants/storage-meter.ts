import { setImmediate as nextTurn } from 'node:timers/promises';
import { mutex } from '../../../base/mutex.js';
import { isFile } from '../../../fs/mode.js';
import { fromPast } from '../../../fs/store/snapshots/history.js';
import type { Store } from '../../../fs/store/store.js';
import { BLOB_LINKS, type BlobLink, INODES, SNAPSHOTS } from '../../../fs/store/tables.js';
import type { Attr, Ino } from '../../../fs/vfs.js';
import type { WorkspaceCore } from '../../../workspace/core.js';

/** What a row counts for besides its text. */
const ROW_BYTES = 256;
const PAGE_ROWS = 500;
const LOG_KEY = 'log_measure';
/** Weighing the snapshots reads all that they keep, so it may take only one part in this many of the time. */
const REST_FACTOR = 20;

/** The `events` up to `seq` that have been weighed came to `bytes`. */
interface LogMeasure {
  readonly seq: number;
  readonly events: number;
  readonly bytes: number;
}

/** Measures what a workspace stores: files, keys, snapshots, tool calls and the log. */
export class StorageMeter {
  private readonly store: Store;
  private readonly exclusively = mutex();
  private log: LogMeasure | undefined;
  private savedLogSeq = 0;
  private snapshots = { ids: '', seq: 0, bytes: 0, restsUntil: 0 };

  constructor(private readonly core: WorkspaceCore) {
    this.store = core.store;
  }

  storedBytes(): Promise<number> {
    return this.exclusively(async () => {
      const bytes = await this.core.read(async () => {
        const { usage, toolCalls, audit } = this.store;
        const { seq } = await audit.last();
        let sum = (await toolCalls.storedBytes()) + (await this.logBytes(seq)) + (await this.snapshotBytes(seq));
        for (const { prefix, isApart } of await usage.all())
          if (prefix === '/' || isApart) sum += (await usage.used(prefix)).bytes;
        return sum;
      });
      await this.saveLogMeasure();
      return bytes;
    });
  }

  /** Each event is weighed once. Those that retention has dropped are taken off at the average. */
  private async logBytes(last: number): Promise<number> {
    const { audit } = this.store;
    if (!this.log) {
      this.log = (await this.store.setting<LogMeasure>(LOG_KEY)) ?? { seq: 0, events: 0, bytes: 0 };
      this.savedLogSeq = this.log.seq;
    }
    let { seq, events, bytes } = this.log;
    while (seq < last) {
      const page = await audit.page(seq, PAGE_ROWS);
      for (const { path, detail } of page) bytes += ROW_BYTES + (path?.length ?? 0) + (detail?.length ?? 0);
      events += page.length;
      seq = page.at(-1)?.seq ?? last;
      if (seq < last) await nextTurn();
    }
    const kept = last - (await audit.start()).seq;
    if (kept < events) [bytes, events] = [Math.round((bytes * kept) / events), kept];
    this.log = { seq, events, bytes };
    return bytes;
  }

  /** So that the next process to open the workspace need not read its whole log. */
  private async saveLogMeasure(): Promise<void> {
    const { log } = this;
    if (!log || log.seq - this.savedLogSeq < PAGE_ROWS) return;
    await this.core.write(() => this.store.saveSetting(LOG_KEY, log));
    this.savedLogSeq = log.seq;
  }

  private async snapshotBytes(seq: number): Promise<number> {
    const ids = (await this.store.rows.scan(SNAPSHOTS, {})).map(({ id }) => id).join();
    const [known, start] = [this.snapshots, performance.now()];
    if (ids === known.ids && (seq === known.seq || start < known.restsUntil)) return known.bytes;
    const bytes = await weighHistory(this.store);
    const end = performance.now();
    this.snapshots = { ids, seq, bytes, restsUntil: end + REST_FACTOR * (end - start) };
    return bytes;
  }
}

/** The old versions of rows, and the contents that stay outside the history: a deleted file's chunks, and blobs. */
async function weighHistory({ history, rows, blobs }: Store): Promise<number> {
  const deletedSizes = new Map<Ino, number>();
  const oldBlobs = new Map<string, BlobLink>();
  let [bytes, count] = [0, 0];
  for await (const past of history.within(0, Number.MAX_SAFE_INTEGER)) {
    const { table, row } = fromPast(past);
    bytes += past.key.length + (past.fields?.length ?? 0) + (past.data?.length ?? 0);
    const [attr, link] = [
      table === INODES && (row as Attr | undefined),
      table === BLOB_LINKS && (row as BlobLink | undefined),
    ];
    if (attr && isFile(attr) && !(await rows.get(INODES, attr.ino))) deletedSizes.set(attr.ino, attr.size);
    if (link && !oldBlobs.has(link.key) && (await blobs.of(link.ino))?.key !== link.key) oldBlobs.set(link.key, link);
    if (++count % 64 === 0) await nextTurn();
  }
  for (const { ino, length } of oldBlobs.values()) bytes += Math.max(0, length - (deletedSizes.get(ino) ?? 0));
  for (const size of deletedSizes.values()) bytes += size;
  return bytes;
}
