import type { Ino } from '../../vfs.js';
import { HOLDS, type OpenReference } from '../tables.js';
import type { Rows } from '../transactions/rows.js';
import type { Transactor } from '../transactions/transactor.js';

/** Names the users of a workspace, so that a crashed one's open files can be told from a living one's. */
export interface Holders {
  readonly self: string;
  isAlive(holder: string): boolean;
  /** Called when this user holds nothing, and so may take another name. */
  renew?(): void;
}

const UNTIL = 'until ';
const DAY_MS = 24 * 3600_000;

const holderUntil = (until: number, tag?: string): string => `${UNTIL}${until}${tag ? `.${tag}` : ''}`;

/** For processes that can't check on one another: each counts as alive for a day from when it first opened a file. */
export function expiringHolders(): Holders {
  // The fraction keeps apart those that begin in the same millisecond.
  const name = (): string => `${UNTIL}${Date.now() + DAY_MS}.${crypto.getRandomValues(new Uint32Array(2)).join('')}`;
  const holders = {
    self: name(),
    isAlive: (): boolean => true,
    renew: (): void => {
      holders.self = name();
    },
  };
  return holders;
}

interface Counts {
  handles: number;
  writers: number;
}

/** Which inodes are open, here and in other processes. Only what is still open at a commit gets a row. */
export class OpenReferences {
  private readonly rows: Rows;
  private readonly own = new Map<Ino, Counts>();
  /** Our rows' `writers`, as committed. */
  private readonly published = new Map<Ino, number>();
  private readonly changed = new Set<Ino>();
  private foreign: Map<Ino, OpenReference[]> | undefined;

  constructor(
    transactor: Transactor,
    private readonly holders: Holders,
  ) {
    this.rows = transactor.rows;
    this.rows.onReset(() => {
      this.foreign = undefined;
    });
    transactor.beforeCommit(() => this.publish());
  }

  acquire(ino: Ino, write: boolean): void {
    if (this.isIdle) this.holders.renew?.();
    this.count(ino, write, 1);
    this.rows.onUndoOpenCount(() => this.count(ino, write, -1));
  }

  release(ino: Ino, write: boolean): void {
    this.count(ino, write, -1);
    this.rows.onUndoOpenCount(() => this.count(ino, write, 1));
  }

  async isOpen(ino: Ino): Promise<boolean> {
    return this.own.has(ino) || (await this.livingForeign(ino)).length > 0;
  }

  async isOpenForWriting(ino: Ino): Promise<boolean> {
    return Boolean(this.own.get(ino)?.writers) || (await this.livingForeign(ino)).some((hold) => hold.writers > 0);
  }

  /** By any other user of the workspace, alive or not. */
  async isHeldElsewhere(ino: Ino): Promise<boolean> {
    return (this.foreign ?? (await this.loadForeign())).has(ino);
  }

  /** Every inode that some living process has open. */
  async held(): Promise<Ino[]> {
    const foreign = [...(await this.loadForeign()).values()].flat().filter((hold) => this.isAlive(hold.holder));
    return [...new Set([...this.own.keys(), ...foreign.map((hold) => hold.ino)])];
  }

  /** The references of processes that died. */
  async abandoned(): Promise<OpenReference[]> {
    const holds = [...(await this.loadForeign()).values()].flat();
    const dead = new Set([...new Set(holds.map((hold) => hold.holder))].filter((holder) => !this.isAlive(holder)));
    return holds.filter((hold) => dead.has(hold.holder));
  }

  /** Keeps an inode open until a time, whichever processes live or die. A `tag` of digits tells such holds apart. */
  holdUntil(ino: Ino, until: number, tag?: string, write = true): void {
    this.rows.insert(HOLDS, { holder: holderUntil(until, tag), ino, writers: write ? 1 : 0 });
    this.foreign = undefined;
  }

  releaseEarly(ino: Ino, until: number, tag?: string): Promise<void> {
    return this.drop({ holder: holderUntil(until, tag), ino, writers: 1 });
  }

  private isAlive(holder: string): boolean {
    return holder.startsWith(UNTIL) ? Number(holder.slice(UNTIL.length)) > Date.now() : this.holders.isAlive(holder);
  }

  async drop(hold: OpenReference): Promise<void> {
    await this.rows.delete(HOLDS, hold.holder, hold.ino);
    this.foreign = undefined;
  }

  get isIdle(): boolean {
    return this.own.size === 0 && this.published.size === 0;
  }

  /** Lets go of everything, and returns what was held. */
  releaseAll(): Ino[] {
    const held = [...this.own.keys()];
    for (const ino of held) this.changed.add(ino);
    this.own.clear();
    return held;
  }

  private count(ino: Ino, write: boolean, step: number): void {
    const counts = this.own.get(ino) ?? { handles: 0, writers: 0 };
    counts.handles += step;
    if (write) counts.writers += step;
    if (counts.handles > 0) this.own.set(ino, counts);
    else this.own.delete(ino);
    if (counts.handles > 0 || this.published.has(ino)) this.changed.add(ino);
    else this.changed.delete(ino);
  }

  private async livingForeign(ino: Ino): Promise<OpenReference[]> {
    const holds = (this.foreign ?? (await this.loadForeign())).get(ino);
    return holds?.filter((hold) => this.isAlive(hold.holder)) ?? [];
  }

  private async loadForeign(): Promise<Map<Ino, OpenReference[]>> {
    const foreign = new Map<Ino, OpenReference[]>();
    for (const hold of await this.rows.scan(HOLDS, {})) {
      if (hold.holder !== this.holders.self) foreign.set(hold.ino, [...(foreign.get(hold.ino) ?? []), hold]);
    }
    this.foreign = foreign;
    return foreign;
  }

  private async publish(): Promise<void> {
    for (const ino of this.changed) {
      const [before, writers] = [this.published.get(ino), this.own.get(ino)?.writers];
      if (writers === before) continue;
      if (writers === undefined) await this.rows.delete(HOLDS, this.holders.self, ino);
      else await this.rows.put(HOLDS, { holder: this.holders.self, ino, writers });
      this.setPublished(ino, writers);
      this.rows.onUndo(() => {
        this.setPublished(ino, before);
        this.changed.add(ino);
      });
    }
    this.changed.clear();
  }

  private setPublished(ino: Ino, writers: number | undefined): void {
    if (writers === undefined) this.published.delete(ino);
    else this.published.set(ino, writers);
  }
}
