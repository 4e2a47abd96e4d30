import { Forwarding } from '../gate/forwarding.js';
import type { Rows } from '../store/transactions/rows.js';
import type { Access, Attr, Caller, Created, Entry, Handle, Ino, Name, Vfs } from '../vfs.js';
import type { Actor } from './actor.js';

/** The same actor, whose walks over a tree or a file keep memory flat, and pause when the store's pacer says so. */
export const pacing = (actor: Actor): Actor => ({
  ...actor,
  transact: (mode, work, details) =>
    actor.transact(mode, (vfs, caller) => work(new PacedVfs(vfs, actor.store.rows), caller), details),
});

/** For one transaction. Every loop over paths looks a name up, and every loop over bytes reads. */
class PacedVfs extends Forwarding {
  /** The files opened in the present balanced stretch, and not yet released. */
  private readonly opened = new Set<Handle>();

  constructor(
    inner: Vfs,
    private readonly rows: Rows,
  ) {
    super(inner);
  }

  override lookup(caller: Caller, parent: Ino, name: Name): Promise<Attr | undefined> {
    return this.relieved(() => this.inner.lookup(caller, parent, name));
  }

  override read(handle: Handle, offset: number, into: Uint8Array): Promise<number> {
    return this.relieved(() => this.inner.read(handle, offset, into));
  }

  override open(caller: Caller, ino: Ino, access: Access): Promise<Handle> {
    return this.opening(
      () => this.inner.open(caller, ino, access),
      (handle) => handle,
    );
  }

  override create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    return this.opening(
      () => this.inner.create(caller, parent, name, mode, access),
      ({ handle }) => handle,
    );
  }

  override draft(caller: Caller, entry: Entry, mode: number): Promise<Handle> {
    return this.opening(
      () => this.inner.draft(caller, entry, mode),
      (handle) => handle,
    );
  }

  override async release(handle: Handle): Promise<void> {
    await this.inner.release(handle);
    // The release of a file that was opened before the stretch unbalances it.
    if (!this.opened.delete(handle)) this.opened.clear();
    else if (this.opened.size === 0) this.rows.endBalanced();
  }

  private async opening<T>(open: () => Promise<T>, handleOf: (opened: T) => Handle): Promise<T> {
    if (this.opened.size === 0) this.rows.beginBalanced();
    try {
      const result = await open();
      this.opened.add(handleOf(result));
      return result;
    } catch (error) {
      // An open that fails halfway may have counted.
      this.opened.clear();
      throw error;
    }
  }

  private relieved<T>(call: () => Promise<T>): Promise<T> {
    return this.rows.relieve()?.then(call) ?? call();
  }
}
