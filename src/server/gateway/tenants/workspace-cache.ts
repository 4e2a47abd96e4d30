import type { OpenWorkspace } from './open-workspace.js';
import { Shares } from './shares.js';
import type { WorkspaceRecord } from './workspace-record.js';

interface Slot {
  readonly tenant: string;
  readonly opening: Promise<OpenWorkspace>;
  users: number;
  usedAt: number;
}

interface Lease {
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
  private readonly inUse: Shares;

  constructor(
    private readonly limit: number,
    private readonly open: (record: WorkspaceRecord, create: boolean) => Promise<OpenWorkspace>,
    private readonly onError: (error: unknown) => void,
  ) {
    this.inUse = new Shares(limit, 'workspaces in use');
  }

  get size(): number {
    return this.slots.size + this.retired.size;
  }

  async acquire(record: WorkspaceRecord, create = false): Promise<Lease> {
    const { key, tenant } = record;
    if (!this.slots.get(key)?.users) this.inUse.check(tenant);
    const slot = this.slots.get(key) ?? {
      tenant,
      opening: this.makeRoom().then(() => this.open(record, create)),
      users: 0,
      usedAt: 0,
    };
    this.slots.delete(key);
    this.slots.set(key, slot);
    this.count(slot, 1);
    const release = (): void => {
      this.count(slot, -1);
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
    this.count(slot, 1);
    await slot.opening.then(work).finally(() => this.count(slot, -1));
  }

  /** Whoever wants the workspace next opens it afresh. */
  retire(key: string): void {
    const slot = this.slots.get(key);
    if (!slot) return;
    this.slots.delete(key);
    this.retired.add(slot);
    slot.opening.then(({ retired }) => retired.abort()).catch(() => {});
  }

  retireAll(): void {
    for (const key of [...this.slots.keys()]) this.retire(key);
  }

  /** Closes what has been retired or unused since that time, and resolves to the records of the rest. */
  async closeIdle(since: number): Promise<WorkspaceRecord[]> {
    for (const [key, { users, usedAt }] of this.slots) if (users === 0 && usedAt <= since) this.retire(key);
    await Promise.all([...this.retired].filter(({ users }) => users === 0).map((slot) => this.close(slot)));
    const rest = await Promise.allSettled([...this.slots.values()].map(({ opening }) => opening));
    return rest.flatMap((each) => (each.status === 'fulfilled' ? [each.value.record] : []));
  }

  async closeAll(): Promise<void> {
    this.retireAll();
    await Promise.all([...[...this.retired].map((slot) => this.close(slot)), ...this.closing]);
  }

  private count(slot: Slot, step: 1 | -1): void {
    slot.users += step;
    if (slot.users === (step === 1 ? 1 : 0)) this.inUse.add(slot.tenant, step);
  }

  /** Fewer than the limit are in use, so a full cache has one that is idle. */
  private async makeRoom(): Promise<void> {
    if (this.size < this.limit) return;
    for (const slot of this.retired) if (slot.users === 0) return this.close(slot);
    for (const [key, slot] of this.slots) if (slot.users === 0 && this.slots.delete(key)) return this.close(slot);
  }

  private close(slot: Slot): Promise<void> {
    this.retired.delete(slot);
    const closed = slot.opening
      .then(
        (opened) => opened.close(),
        () => {},
      )
      .catch(this.onError)
      .finally(() => this.closing.delete(closed));
    this.closing.add(closed);
    return closed;
  }
}
