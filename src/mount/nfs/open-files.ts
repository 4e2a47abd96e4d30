import type { Gate } from '../../fs/gate/gate.js';
import type { GatedVolume } from '../../fs/gate/gated-volume.js';
import type { Verdict } from '../../fs/policy/policy.js';
import type { Caller, Created, Entry, Handle, Ino, Vfs } from '../../fs/vfs.js';
import { NfsError } from './protocol.js';

const IDLE_MS = 1000;
/** For a file that the agent may write but not read. Once it is released, the client can't read back part of a page. */
const READ_BACK_IDLE_MS = 5000;
/** A client commits what it wrote when it closes the file, unless it has gone away. */
const UNCOMMITTED_IDLE_MS = 30_000;
const SWEEP_MS = 250;
const MAX_OPEN = 256;

type Side = 'read' | 'write';

interface OpenFile {
  readonly handle: Handle;
  readonly side: Side;
  readonly caller: Caller;
  /** What the rules said when it was opened. */
  readonly verdict: Verdict;
  /** It was created or emptied where the rules allow no reading, and may be read through this handle. */
  readonly readsBack: boolean;
  usedAt: number;
  awaitsCommit?: boolean;
}

/**
 * Thrown to end an operation's transaction, which runs again once `files` are released. A release can't be rolled back.
 */
export class MustRelease {
  constructor(readonly files: readonly OpenFile[]) {}
}

/**
 * NFS has no open and no close, so a file stays open while calls keep coming for it. That makes one decision and one
 * pair of audit events of them. Methods that take a Vfs, or may throw `MustRelease`, are only for inside a transaction.
 */
export class OpenFiles {
  private readonly open = { read: new Map<Ino, OpenFile>(), write: new Map<Ino, OpenFile>() };
  /** The call that is waiting for the owner's yes to open each of these. */
  private readonly asking = new Map<Ino, Caller>();
  private readonly sweeper = setInterval(() => void this.release(this.all().filter(isIdle)), SWEEP_MS).unref();

  constructor(
    private readonly volume: GatedVolume,
    private readonly gate: Gate,
    private readonly onFault: (error: unknown) => void,
  ) {}

  /** Whether a read would need no open, and so no write to the log. */
  isReadable(ino: Ino): boolean {
    return this.find(ino, 'read') !== undefined;
  }

  /** A move or a new policy ends a handle's rights, since any later call may come from a new open on the client. */
  async current(ino: Ino, side: Side): Promise<Handle | undefined> {
    const file = this.find(ino, side);
    if (!file) return undefined;
    if (file.verdict !== (await this.volume.verdict(ino, file.side))) throw new MustRelease([file]);
    file.usedAt = performance.now();
    return file.handle;
  }

  async get(vfs: Vfs, caller: Caller, ino: Ino, side: Side): Promise<Handle> {
    return (await this.current(ino, side)) ?? this.openAnew(vfs, caller, ino, side, false);
  }

  /** As an open with O_TRUNC. */
  empty(vfs: Vfs, caller: Caller, ino: Ino): Promise<Handle> {
    this.requireClosed(ino);
    return this.openAnew(vfs, caller, ino, 'write', true);
  }

  async create(vfs: Vfs, caller: Caller, { parent, name }: Entry, mode: number): Promise<Created> {
    this.requireRoom();
    const created = await vfs.create(caller, parent, name, mode, { read: true, write: true });
    const { ino } = created.attr;
    this.add(created.handle, 'write', caller, await this.volume.verdict(ino, 'write'), await this.isUnreadable(ino));
    return created;
  }

  /** So that the log has a file's `write` before what comes next, and no removed file lives on. */
  requireClosed(ino: Ino): void {
    const files = [this.open.read.get(ino), this.open.write.get(ino)].filter((file) => file !== undefined);
    if (files.length > 0) throw new MustRelease(files);
  }

  requireNoWriters(): void {
    if (this.open.write.size > 0) throw new MustRelease([...this.open.write.values()]);
  }

  /** The client has likely closed the file. */
  requireWritten(ino: Ino): void {
    const file = this.open.write.get(ino);
    if (file && !file.readsBack) throw new MustRelease([file]);
  }

  setAwaitsCommit(ino: Ino, awaitsCommit: boolean): void {
    const file = this.open.write.get(ino);
    if (file) file.awaitsCommit = awaitsCommit;
  }

  callEnded(caller: Caller): void {
    for (const [ino, asker] of this.asking) if (asker === caller) this.asking.delete(ino);
  }

  async release(files: readonly OpenFile[]): Promise<void> {
    for (const file of files) {
      const { handle, side, caller } = file;
      const drop = (): boolean => this.open[side].get(handle.ino) === file && this.open[side].delete(handle.ino);
      try {
        await this.volume.transact(caller, 'grouped-write', async (vfs) => drop() && vfs.release(handle));
      } catch (error) {
        drop();
        this.onFault(error);
      }
    }
  }

  close(): Promise<void> {
    clearInterval(this.sweeper);
    return this.release(this.all());
  }

  private all(): OpenFile[] {
    return [...this.open.write.values(), ...this.open.read.values()];
  }

  private find(ino: Ino, side: Side): OpenFile | undefined {
    const writer = this.open.write.get(ino);
    return side === 'write' || writer?.readsBack ? writer : this.open.read.get(ino);
  }

  private async isUnreadable(ino: Ino): Promise<boolean> {
    return (await this.volume.verdict(ino, 'read')) !== 'allow';
  }

  private async openAnew(vfs: Vfs, caller: Caller, ino: Ino, side: Side, truncate: boolean): Promise<Handle> {
    this.requireRoom();
    const verdict = await this.volume.verdict(ino, side);
    if (verdict === 'ask') {
      // A client sends many reads or writes at once, and the owner is to be asked once.
      if ((this.asking.get(ino) ?? caller) !== caller) throw new NfsError('JUKEBOX');
      this.asking.set(ino, caller);
    }
    const readsBack = truncate && (await this.isUnreadable(ino));
    const handle = await vfs.open(caller, ino, {
      read: side === 'read' || readsBack,
      write: side === 'write',
      truncate,
    });
    this.add(handle, side, caller, verdict, readsBack);
    return handle;
  }

  private add(handle: Handle, side: Side, caller: Caller, verdict: Verdict, readsBack: boolean): void {
    this.open[side].set(handle.ino, { handle, side, caller, verdict, readsBack, usedAt: performance.now() });
    this.gate.store.rows.onUndo(() => this.open[side].delete(handle.ino));
  }

  /** Files that the client has long closed must not use up a policy's limit. */
  private requireRoom(): void {
    const { policy } = this.gate.accessConfig.current;
    const limit = Math.min(...[policy, ...policy.quotas].map(({ openFiles = MAX_OPEN }) => openFiles), MAX_OPEN);
    const count = this.open.read.size + this.open.write.size;
    if (count === 0 || count < limit) return;
    const oldestFirst = this.all().sort((a, b) => a.usedAt - b.usedAt);
    throw new MustRelease(oldestFirst.slice(0, Math.ceil(count / 8)));
  }
}

const isIdle = ({ usedAt, readsBack, awaitsCommit }: OpenFile): boolean =>
  performance.now() - usedAt > (awaitsCommit ? UNCOMMITTED_IDLE_MS : readsBack ? READ_BACK_IDLE_MS : IDLE_MS);
