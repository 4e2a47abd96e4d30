import { errorCode, remedy, SluiceError } from '../../base/errors.js';
import type { Hashing } from '../../base/hashing.js';
import { S_IFDIR } from '../mode.js';
import { type Attr, type Caller, type Ino, ROOT } from '../vfs.js';
import { AuditLog } from './audit-log.js';
import { KeyValues } from './key-values.js';
import { Leases } from './leases.js';
import { History } from './snapshots/history.js';
import { PastDriver } from './snapshots/past-driver.js';
import { Snapshots } from './snapshots/snapshots.js';
import {
  CHUNKS,
  CONFIG,
  FORMAT_VERSION,
  HAS_ORIGINALS_KEY,
  INODES,
  META,
  SEEN_BY_AGENTFS_KEY,
  type SnapshotRow,
  type Used,
} from './tables.js';
import { ToolCallLog } from './tool-calls.js';
import type { Driver } from './transactions/driver.js';
import type { Rows } from './transactions/rows.js';
import { Transactor } from './transactions/transactor.js';
import { BlobLinks, type BlobReader } from './tree/blob-links.js';
import { Content } from './tree/content.js';
import { Entries } from './tree/entries.js';
import { type Holders, OpenReferences } from './tree/holds.js';
import { blankAttr, Inodes } from './tree/inodes.js';
import { OutputMarks } from './tree/output-marks.js';
import { Tree } from './tree/tree.js';
import { type Quota, Usage } from './usage.js';

interface StoreOptions {
  /** The workspace's id, as the audit log gives it. */
  readonly id: string;
  readonly hashing: Hashing;
  readonly holders: Holders;
  readonly blobs?: BlobReader | undefined;
  /** Owns the root of a new workspace. */
  readonly owner: Caller;
  /** For a new workspace; an existing one keeps its own. */
  readonly chunkSize: number;
}

/**
 * Everything that a workspace keeps, over any driver. The store owns its driver and its parts, and `close` ends them.
 *
 * Whatever reads or changes rows, here or in a part, runs only inside `transactor.run`. Calls to `run` wait for a mutex
 * and don't nest, so the methods that call `run` themselves are for outside a transaction: `open`, `inspect`, `close`,
 * `whenIdle`, `clearAbandonedHolds` and `audit.pagesAfter`.
 */
export class Store {
  readonly rows: Rows;
  readonly tree: Tree;
  readonly keyValues: KeyValues;
  readonly toolCalls: ToolCallLog;
  readonly audit: AuditLog;
  readonly usage: Usage;
  readonly leases: Leases;
  readonly blobs: BlobLinks;
  readonly outputMarks: OutputMarks;
  readonly history: History;
  readonly snapshots = new Snapshots(this);
  readonly hashing: Hashing;
  readonly id: string;

  private constructor(
    readonly transactor: Transactor,
    private readonly options: StoreOptions,
    chunkSize: number,
  ) {
    this.rows = transactor.rows;
    this.id = options.id;
    this.hashing = options.hashing;
    this.history = new History(this.rows);
    const inodes = new Inodes(
      transactor,
      new OpenReferences(transactor, options.holders),
      this.history,
      new Content(this.rows, chunkSize, new BlobLinks(this.rows, options.blobs)),
    );
    this.leases = new Leases(inodes.holds);
    this.outputMarks = new OutputMarks(this.rows, inodes.xattrs);
    this.blobs = inodes.content.blobs;
    // Only mounts read the feed.
    transactor.feed.isReadElsewhere = () => this.leases.isHeldElsewhere('serve');
    this.usage = new Usage(this.rows);
    this.tree = new Tree(inodes, new Entries(this.rows, inodes, transactor.feed, this.usage), transactor);
    this.keyValues = new KeyValues(transactor, this.usage);
    this.toolCalls = new ToolCallLog(transactor);
    this.audit = new AuditLog(transactor, options.hashing, options.id);
  }

  /** Takes the write lock only if there is something to set up or clear away. */
  static async open(driver: Driver, options: StoreOptions): Promise<Store> {
    const transactor = new Transactor(driver);
    const { rows } = transactor;
    try {
      // Each format so far only adds tables to the one before, which the driver has made.
      if (Number((await transactor.run('read', async () => rows.get(META, 'version')))?.value ?? 0) < FORMAT_VERSION) {
        await transactor.run('write', () => initialise(rows, options));
      }
      const store = new Store(transactor, options, await transactor.run('read', () => readChunkSize(rows)));
      await store.clearAbandonedHolds();
      await store.catchUpWithAgentFS();
      return store;
    } catch (error) {
      await transactor.close();
      throw error;
    }
  }

  /** For a check: it opens whatever state the rows are in, and clears nothing away. */
  static async inspect(driver: Driver, options: Pick<StoreOptions, 'id' | 'hashing' | 'chunkSize'>): Promise<Store> {
    const transactor = new Transactor(driver);
    const { rows } = transactor;
    const holders = { self: 'check', isAlive: (): boolean => true };
    try {
      // If the setting is lost, the chunk size is the length of the first chunk of a file that has a second.
      const chunkSize = await transactor.run('read', async () => (await storedChunkSize(rows)) ?? fullChunkSize(rows));
      return new Store(transactor, { ...options, holders, owner: { uid: 0, gid: 0 } }, chunkSize ?? options.chunkSize);
    } catch (error) {
      await transactor.close();
      throw error;
    }
  }

  /** The store as it was, to be read only. It needs no closing. */
  at(snapshot: SnapshotRow): Store {
    return new Store(new Transactor(new PastDriver(this, snapshot)), this.options, this.tree.inodes.content.chunkSize);
  }

  /** What is stored at a path. Nothing for an entry that only the project has. */
  entryAt(path: string): Promise<Attr | undefined> {
    return this.tree.entries.at(path);
  }

  /** Inodes that are made from now on have this number or a higher one. */
  nextIno(): Promise<Ino> {
    return this.tree.inodes.nextIno();
  }

  async isStored(ino: Ino): Promise<boolean> {
    return (await this.tree.inodes.find(ino)) !== undefined;
  }

  /** For a change that bypassed the tree's own calls: every mount must forget what it has cached. */
  invalidateCaches(): void {
    this.transactor.feed.noteEverything();
  }

  /** Throws ENOSPC unless the disk has room for so many more bytes in this transaction. */
  reserve(bytes: number): void {
    this.transactor.reserve(bytes);
  }

  /** Resolves once every transaction that was waiting has ended. */
  whenIdle(): Promise<void> {
    return this.transactor.between(async () => {});
  }

  async setting<T>(key: string): Promise<T | undefined> {
    const row = await this.rows.get(META, key);
    return row && (JSON.parse(row.value) as T);
  }

  async saveSetting(key: string, value: unknown): Promise<void> {
    if (value === undefined) await this.rows.delete(META, key);
    else await this.rows.put(META, { key, value: JSON.stringify(value) });
  }

  /** Counts everything afresh. What is already past a quota stays, but can't grow. */
  async setQuotas(quotas: readonly Quota[]): Promise<void> {
    await this.usage.restart(quotas);
    if (quotas.length > 0) await this.chargeEverything();
  }

  /** What the quotas' counts should be. */
  countUsage(): Promise<Used[]> {
    return this.usage.tally(() => this.chargeEverything());
  }

  async close(): Promise<void> {
    const { holds } = this.tree.inodes;
    try {
      if (!holds.isIdle) await this.transactor.run('write', () => this.collect(holds.releaseAll()));
    } finally {
      await this.transactor.close();
    }
  }

  private async chargeEverything(): Promise<void> {
    await this.tree.entries.chargeEverything();
    await this.keyValues.chargeEverything();
  }

  /** AgentFS changes rows without updating our tables, so whatever we derive from those rows is worked out anew. */
  async rederive(): Promise<void> {
    await this.snapshots.voidAll();
    await this.setQuotas(await this.usage.all());
    await this.saveSetting(HAS_ORIGINALS_KEY, undefined);
  }

  private async catchUpWithAgentFS(): Promise<void> {
    if (!(await this.transactor.run('read', () => this.setting(SEEN_BY_AGENTFS_KEY)))) return;
    await this.transactor.run('write', async () => {
      await this.rederive();
      await this.saveSetting(SEEN_BY_AGENTFS_KEY, undefined);
    });
  }

  /** Lets go of what dead processes had open. */
  async clearAbandonedHolds(): Promise<void> {
    const { holds } = this.tree.inodes;
    if ((await this.transactor.run('read', () => holds.abandoned())).length === 0) return;
    await this.transactor
      .run('write', async () => {
        const abandoned = await holds.abandoned();
        for (const hold of abandoned) await holds.drop(hold);
        await this.collect(abandoned.map((hold) => hold.ino));
      })
      .catch((error) => {
        // It can wait, and a workspace on a full disk must still open.
        if (errorCode(error) !== 'ENOSPC') throw error;
      });
  }

  private async collect(inos: readonly Ino[]): Promise<void> {
    for (const ino of inos) await this.tree.collect(ino);
  }
}

/** Also adopts a file that AgentFS made, so it adds only what is missing. */
async function initialise(rows: Rows, { owner, chunkSize }: StoreOptions): Promise<void> {
  if (!(await rows.get(CONFIG, 'chunk_size'))) rows.insert(CONFIG, { key: 'chunk_size', value: String(chunkSize) });
  await rows.put(CONFIG, { key: 'schema_version', value: '0.4' });
  await rows.put(META, { key: 'version', value: String(FORMAT_VERSION) });
  if (await rows.get(INODES, ROOT)) return;
  const { uid, gid } = owner;
  rows.insert(INODES, blankAttr({ ino: ROOT, mode: S_IFDIR | 0o755, nlink: 1, uid, gid, size: 0, rdev: 0 }));
}

async function storedChunkSize(rows: Rows): Promise<number | undefined> {
  const chunkSize = Number((await rows.get(CONFIG, 'chunk_size'))?.value);
  return Number.isInteger(chunkSize) && chunkSize > 0 ? chunkSize : undefined;
}

async function fullChunkSize(rows: Rows): Promise<number | undefined> {
  const [second] = await rows.scan(CHUNKS, { by: ['index'], equal: [1], limit: 1 });
  return second && (await rows.get(CHUNKS, second.ino, 0))?.data.length;
}

async function readChunkSize(rows: Rows): Promise<number> {
  const chunkSize = await storedChunkSize(rows);
  if (chunkSize && (await rows.get(INODES, ROOT))) return chunkSize;
  throw new SluiceError(
    'damaged',
    'The workspace is damaged: its root directory or its chunk size is missing.',
    remedy('It has not been changed. Repair it, with a copy kept', 'repair'),
  );
}
