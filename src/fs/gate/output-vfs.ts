import { isWithin } from '../../base/paths.js';
import { isDirectory } from '../mode.js';
import { CHANNEL } from '../policy/policy.js';
import { MustAsk } from '../policy/refusal.js';
import type { Store } from '../store/store.js';
import { WRITE_REFUSED, WRITER_KILLED, withoutRun, withRun } from '../store/tree/output-marks.js';
import type {
  Access,
  Attr,
  AttrChange,
  Caller,
  Created,
  Entry,
  Handle,
  Ino,
  Name,
  NewNode,
  RenameMode,
  Vfs,
} from '../vfs.js';
import { Forwarding } from './forwarding.js';
import { makerOf } from './own-output.js';

/** The handles that can write: whose they are, and whether their file has been marked as open. */
const writers = new WeakMap<
  Handle,
  { readonly caller: Caller; readonly maker: string | undefined; hasMarked: boolean }
>();

/** A writer has let go of the file. `cutShort` says why it is unfinished, if it is. */
export async function markClosed({ outputMarks, tree }: Store, ino: Ino, cutShort: string | undefined): Promise<void> {
  if (!(await tree.inodes.find(ino))) return;
  const old = await outputMarks.of(ino);
  const isOpen = (old.isOpen && (await tree.inodes.holds.isOpenForWriting(ino))) || undefined;
  await outputMarks.set(ino, { ...old, isOpen, fault: old.fault ?? cutShort });
}

/** In a channel, notes who makes each file of `output/`, and whether it was written to its end. */
export class OutputVfs extends Forwarding {
  constructor(
    inner: Vfs,
    private readonly store: Store,
  ) {
    super(inner);
  }

  override async mknod(caller: Caller, parent: Ino, name: Name, node: NewNode): Promise<Attr> {
    const attr = await this.inner.mknod(caller, parent, name, node);
    if (await this.isOutput(attr.ino))
      await this.store.outputMarks.set(attr.ino, { maker: makerOf(this.store, caller) });
    return attr;
  }

  override async create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    const created = await this.inner.create(caller, parent, name, mode, access);
    this.addWriter(created.handle, caller);
    await this.markWritten(caller, created.attr.ino, created.handle, true);
    return created;
  }

  override async draft(caller: Caller, entry: Entry, mode: number): Promise<Handle> {
    const handle = await this.inner.draft(caller, entry, mode);
    this.addWriter(handle, caller);
    return handle;
  }

  override async publish(caller: Caller, handle: Handle, entry: Entry): Promise<Attr> {
    const attr = await this.inner.publish(caller, handle, entry);
    if (await this.isOutput(attr.ino))
      await this.store.outputMarks.set(attr.ino, { maker: makerOf(this.store, caller) });
    return attr;
  }

  override async open(caller: Caller, ino: Ino, access: Access): Promise<Handle> {
    const { outputMarks, tree } = this.store;
    if (!access.write && !access.truncate && !(await this.isOutput(ino))) return this.inner.open(caller, ino, access);
    const stored = await outputMarks.of(ino);
    const isRead = access.read || (stored.isRead && (await tree.inodes.holds.isOpen(ino))) || undefined;
    const old = stored.maker || stored.isRead ? { ...stored, isRead } : stored;
    if (old.isRead !== stored.isRead) await outputMarks.set(ino, old);
    if (!access.write && !access.truncate) return this.inner.open(caller, ino, access);
    const wasAbandoned = old.isOpen && !(await tree.inodes.holds.isOpenForWriting(ino));
    const handle = await this.inner.open(caller, ino, access);
    this.addWriter(handle, caller);
    // What another process writes is not for the maker to read.
    const maker = old.maker && old.maker === makerOf(this.store, caller) ? old.maker : undefined;
    if (wasAbandoned || maker !== old.maker)
      await outputMarks.set(ino, { ...old, maker, ...(wasAbandoned && { isOpen: undefined, fault: WRITER_KILLED }) });
    if (access.truncate) await this.markWritten(caller, ino, handle, true);
    return handle;
  }

  override async write(handle: Handle, offset: number | 'end', data: Uint8Array): Promise<number> {
    const start = await this.unlessRefused(handle, this.inner.write(handle, offset, data));
    const writer = writers.get(handle);
    // At every write, since a rename or another writer may have changed the mark.
    if (writer) await this.markWritten(writer.caller, handle.ino, handle, false);
    return start;
  }

  override async setattr(caller: Caller, ino: Ino, change: AttrChange, handle?: Handle): Promise<Attr> {
    if (change.size === undefined) return this.inner.setattr(caller, ino, change, handle);
    const attr = await this.unlessRefused(handle, this.inner.setattr(caller, ino, change, handle));
    await this.markWritten(caller, ino, handle, change.size === 0);
    return attr;
  }

  override async release(handle: Handle): Promise<void> {
    await this.inner.release(handle);
    const { ino, cutShort } = handle;
    if (cutShort || writers.get(handle)?.hasMarked) await markClosed(this.store, ino, cutShort);
  }

  override async link(caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr> {
    const { outputMarks } = this.store;
    const isArriving = (await this.isOutput(parent)) && !(await this.isOutput(ino));
    const attr = await this.inner.link(caller, ino, parent, name);
    if (isArriving) await outputMarks.set(ino, { ...(await outputMarks.of(ino)), isRead: await this.mayBeRead(ino) });
    return attr;
  }

  /** A rename publishes what the caller's run wrote, whatever becomes of that run. Another run's writes still wait. */
  override async rename(caller: Caller, from: Entry, to: Entry, mode: RenameMode): Promise<void> {
    await this.inner.rename(caller, from, to, mode);
    const [wasOutput, isOutput] = [await this.isOutput(from.parent), await this.isOutput(to.parent)];
    const attr = isOutput && (await this.store.tree.entries.child(to.parent, to.name));
    if (attr) await this.publishBelow(attr.ino, caller, !wasOutput);
  }

  private addWriter(handle: Handle, caller: Caller): void {
    writers.set(handle, { caller, maker: makerOf(this.store, caller), hasMarked: false });
  }

  private async publishBelow(ino: Ino, caller: Caller, isArriving: boolean): Promise<void> {
    const { outputMarks, tree, rows } = this.store;
    const old = await outputMarks.of(ino);
    // What comes from elsewhere, the process could read there.
    const change = isArriving && { maker: makerOf(this.store, caller), isRead: await this.mayBeRead(ino) };
    await outputMarks.set(ino, { ...old, runs: withoutRun(old.runs, caller.run), ...change });
    if (!isDirectory(await tree.inodes.get(ino))) return;
    for (const child of await tree.entries.list(ino)) await this.publishBelow(child.ino, caller, isArriving);
    await rows.relieve();
  }

  /** For a file that comes from elsewhere with its handles. Its holds don't say which of them can read. */
  private async mayBeRead(ino: Ino): Promise<true | undefined> {
    return (await this.store.tree.inodes.holds.isOpen(ino)) || undefined;
  }

  /** `isAnew` says that nothing of the old contents is left. */
  private async markWritten(caller: Caller, ino: Ino, handle: Handle | undefined, isAnew: boolean): Promise<void> {
    const { outputMarks, rows } = this.store;
    const isOutput = await this.isOutput(ino);
    if (!isOutput && !isAnew) return;
    const old = await outputMarks.of(ino);
    if (!isOutput) {
      if (old.fault) await outputMarks.set(ino, {});
      return;
    }
    const isOpen = handle?.access.write ? true : old.isOpen;
    // Only an open gives a file to a process. A truncate by its path does not.
    const writer = handle && writers.get(handle);
    const maker = !writer ? old.maker : isAnew || old.maker === writer.maker ? writer.maker : undefined;
    const runs = withRun(isAnew ? undefined : old.runs, caller.run);
    const isRead = old.isRead || handle?.access.read || undefined;
    if (isAnew || maker !== old.maker || runs !== old.runs || isOpen !== old.isOpen)
      await outputMarks.set(ino, { maker, runs, isOpen, isRead, fault: isAnew ? undefined : old.fault });
    if (!writer || writer.hasMarked) return;
    writer.hasMarked = true;
    rows.onUndo(() => Object.assign(writer, { hasMarked: false }));
  }

  /** The refused call is rolled back, so the handle remembers until its release. */
  private unlessRefused<T>(handle: Handle | undefined, call: Promise<T>): Promise<T> {
    return call.catch((error) => {
      if (handle?.access.write && !(error instanceof MustAsk)) handle.cutShort ??= WRITE_REFUSED;
      throw error;
    });
  }

  private async isOutput(ino: Ino): Promise<boolean> {
    const known = this.store.tree.entries.knownPath(ino);
    return (known === undefined ? await this.store.tree.paths(ino) : [known]).some((path) =>
      isWithin(path, CHANNEL.output),
    );
  }
}
