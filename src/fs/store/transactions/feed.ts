import type { Entry, Ino, Invalidation } from '../../vfs.js';
import { FEED } from '../tables.js';
import type { Rows } from './rows.js';

const COMMITS_KEPT = 64;
const MAX_LISTED = 1000;

type Listener = (change: Invalidation) => void;

/** Tells every mount, in this process and in others, which inodes and names somebody else changed. */
export class Feed {
  isReadElsewhere = async (): Promise<boolean> => true;
  private isPublished = false;
  private readonly listeners = new Map<Listener, unknown>();
  private readonly sweepListeners: (() => void)[] = [];
  private readonly inodes = new Set<Ino>();
  private entries: Entry[] = [];
  private overflowed = false;
  private origins = new Set<unknown>();
  private lastSeq: number | undefined;

  constructor(private readonly rows: Rows) {}

  get isWatched(): boolean {
    return this.listeners.size > 0;
  }

  /** The listener doesn't hear of commits that were all `origin`'s own. */
  watch(listener: Listener, origin: unknown): () => void {
    this.listeners.set(listener, origin);
    return () => this.listeners.delete(listener);
  }

  /** `listener` runs as soon as it is known that anything may have changed, before the next operation. */
  onEverything(listener: () => void): void {
    this.sweepListeners.push(listener);
  }

  noteInode(ino: Ino): void {
    if (this.hasRoom()) this.inodes.add(ino);
  }

  noteEntry(entry: Entry): void {
    if (this.hasRoom()) this.entries.push(entry);
  }

  noteEverything(): void {
    for (const listener of this.sweepListeners) listener();
    this.overflowed = true;
  }

  noteOrigin(origin: unknown): void {
    this.origins.add(origin);
  }

  /** At the start of a transaction, when others may have written. */
  async catchUp(): Promise<void> {
    const seen = this.lastSeq;
    if (seen === undefined || !this.isWatched) {
      this.lastSeq = (await this.rows.scan(FEED, { descending: true, limit: 1 }))[0]?.seq ?? 0;
      return;
    }
    const commits = await this.rows.scan(FEED, { above: seen });
    this.lastSeq = commits.at(-1)?.seq ?? seen;
    const hasGap = this.lastSeq - seen > commits.length;
    if (hasGap || commits.some(({ changes }) => changes === '"everything"'))
      for (const listener of this.sweepListeners) listener();
    if (hasGap) this.notify('everything');
    else for (const commit of commits) this.notify(JSON.parse(commit.changes) as Invalidation);
  }

  /** Just before a commit. */
  async publish(): Promise<void> {
    const change = this.pending();
    if (!change || !(await this.isReadElsewhere())) return;
    this.isPublished = true;
    const seq = (this.lastSeq ?? 0) + 1;
    this.rows.insert(FEED, { seq, changes: JSON.stringify(change) });
    if (seq % COMMITS_KEPT === 0) await this.rows.deleteRange(FEED, { below: seq - COMMITS_KEPT });
  }

  finalize(committed: boolean): void {
    const change = committed && this.pending();
    if (committed && this.isPublished) this.lastSeq = (this.lastSeq ?? 0) + 1;
    if (change) this.notify(change, this.origins);
    this.isPublished = false;
    this.inodes.clear();
    this.entries = [];
    this.overflowed = false;
    this.origins = new Set();
  }

  notify(change: Invalidation, origins?: ReadonlySet<unknown>): void {
    for (const [listener, origin] of this.listeners) {
      if (origins?.size !== 1 || !origins.has(origin)) listener(change);
    }
  }

  private hasRoom(): boolean {
    this.overflowed ||= this.inodes.size + this.entries.length >= MAX_LISTED;
    return !this.overflowed;
  }

  private pending(): Invalidation | undefined {
    if (this.overflowed) return 'everything';
    if (this.inodes.size + this.entries.length === 0) return undefined;
    return { inodes: [...this.inodes], entries: this.entries };
  }
}
