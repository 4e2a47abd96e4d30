import { SluiceError } from '../vfs/errors.js';
import type { NewTerms, OpenWorkspace } from './open-workspace.js';
import type { WorkspaceRecord } from './registry.js';

interface Slot {
  readonly opening: Promise<OpenWorkspace>;
  users: number;
  usedAt: number;
}

export interface Lease {
  readonly opened: OpenWorkspace;
  release(): void;
}

/** Keeps the latest workspaces open, up to a limit. One that is in use is never closed. */
export class WorkspaceCache {
  /** By key, least recently used first. */
  private readonly slots = new Map<string, Slot>();
  /** No longer handed out, and closed once they are idle. */
  private readonly retired = new Set<Slot>();
  private readonly closing = new Set<Promise<void>>();

  constructor(
    private readonly limit: number,
    private readonly open: (record: WorkspaceRecord, terms?: NewTerms) => Promise<OpenWorkspace>,
    private readonly onError: (error: unknown) => void,
  ) {}

  get size(): number {
    return this.slots.size + this.retired.size;
  }

  /** `terms` are for a workspace that is yet to be made. */
  async acquire(record: WorkspaceRecord, terms?: NewTerms): Promise<Lease> {
    const { key } = record;
    const slot = this.slots.get(key) ?? {
      opening: this.makeRoom().then(() => this.open(record, terms)),
      users: 0,
      usedAt: 0,
    };
    this.slots.delete(key);
    this.slots.set(key, slot);
    slot.users++;
    const release = (): void => {
      slot.users--;
      slot.usedAt = Date.now();
    };
    try {
      return { opened: await slot.opening, release };
    } catch (error) {
      release();
      if (this.slots.get(key) === slot) this.slots.delete(key);
      throw error;
    }
  }

  async using<T>(record: WorkspaceRecord, work: (opened: OpenWorkspace) => Promise<T>): Promise<T> {
    const { opened, release } = await this.acquire(record);
    try {
      return await work(opened);
    } finally {
      release();
    }
  }

  /** Works on a workspace if it is open, without that counting as a use of it. */
  async peek(key: string, work: (opened: OpenWorkspace) => Promise<void>): Promise<void> {
    const slot = this.slots.get(key);
    if (!slot) return;
    slot.users++;
    await slot.opening.then(work).finally(() => slot.users--);
  }

  /** Whoever wants the workspace next opens it afresh. */
  retire(key: string): void {
    const slot = this.slots.get(key);
    if (!slot) return;
    this.slots.delete(key);
    this.retired.add(slot);
    slot.opening.then(({ retired }) => retired.abort()).catch(() => {});
  }

  /** Closes what has been retired or unused since that time, and resolves to the records of the rest. */
  async closeIdle(since: number): Promise<WorkspaceRecord[]> {
    for (const [key, { users, usedAt }] of this.slots) if (users === 0 && usedAt <= since) this.retire(key);
    await Promise.all([...this.retired].filter(({ users }) => users === 0).map((slot) => this.close(slot)));
    const rest = await Promise.allSettled([...this.slots.values()].map(({ opening }) => opening));
    return rest.flatMap((each) => (each.status === 'fulfilled' ? [each.value.record] : []));
  }

  async closeAll(): Promise<void> {
    for (const key of [...this.slots.keys()]) this.retire(key);
    await Promise.all([...[...this.retired].map((slot) => this.close(slot)), ...this.closing]);
  }

  /** Throws at once if there is none to be had. */
  private makeRoom(): Promise<void> {
    if (this.size < this.limit) return Promise.resolve();
    for (const slot of this.retired) if (slot.users === 0) return this.close(slot);
    for (const [key, slot] of this.slots) if (slot.users === 0 && this.slots.delete(key)) return this.close(slot);
    throw new SluiceError(
      'EAGAIN',
      `This gateway has ${this.limit} workspaces in use, which is its limit.`,
      'Try again, or start it with a higher --max-open.',
    );
  }

  private close(slot: Slot): Promise<void> {
    this.retired.delete(slot);
    const closed = slot.opening
      .then(
        ({ workspace }) => workspace.close(),
        () => {},
      )
      .catch(this.onError)
      .finally(() => this.closing.delete(closed));
    this.closing.add(closed);
    return closed;
  }
}
