import { Forwarding } from '../gate/forwarding.js';
import type { Rows } from '../store/transactions/rows.js';
import type { Attr, Caller, Handle, Ino, Name, Vfs } from '../vfs.js';
import type { Actor } from './actor.js';

/** The same actor, whose walks over a tree or a file keep memory flat, and pause when the store's pacer says so. */
export const pacing = (actor: Actor): Actor => ({
  ...actor,
  transact: (mode, work, details) =>
    actor.transact(mode, (vfs, caller) => work(new PacedVfs(vfs, actor.store.rows), caller), details),
});

/** Every loop over paths looks a name up, and every loop over bytes reads. */
class PacedVfs extends Forwarding {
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

  private relieved<T>(call: () => Promise<T>): Promise<T> {
    return this.rows.relieve()?.then(call) ?? call();
  }
}
