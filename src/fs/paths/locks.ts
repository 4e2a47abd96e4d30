// Locks on files, which expire. For an actor that `heedingLocks` wraps, each change checks them in its transaction.

import { FsError, SluiceError } from '../../base/errors.js';
import { isWithin } from '../../base/paths.js';
import { Forwarding } from '../gate/forwarding.js';
import type { Store } from '../store/store.js';
import { LOCKS, type Lock } from '../store/tables.js';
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
import type { Actor } from './actor.js';
import type { PathOps } from './path-ops.js';

const MAX_LOCKS = 1000;

/** Knowing that a workspace has no locks spares each write a query. Another process's commit resets the flag. */
const lockCaches = new WeakMap<Store, { hasNone: boolean }>();

function lockCacheOf(store: Store): { hasNone: boolean } {
  const known = lockCaches.get(store) ?? { hasNone: false };
  if (!lockCaches.has(store)) store.rows.onReset(() => Object.assign(known, { hasNone: false }));
  lockCaches.set(store, known);
  return known;
}

const isHeldBy = (lock: Lock, caller: Caller): boolean => lock.agent === (caller.agent ?? null);

const heldByAnother = ({ agent, expiresAt }: Lock): SluiceError =>
  new SluiceError(
    'ENOLCK',
    `${agent ?? 'The owner'} holds a lock on this file, or on one below it, until ${new Date(expiresAt).toISOString()}.`,
    'Try again when it has been released.',
  );

/** Takes or renews the lock on a file, which need not exist yet. The caller must be allowed to write it. */
export async function takeLock(store: Store, ops: PathOps, given: string, expiresAt: number): Promise<Lock> {
  const { entry } = await ops.placeToWrite(given, { existing: 'truncate', makeParents: true });
  await ops.vfs.release(await ops.vfs.draft(ops.caller, entry, 0o644));
  const lock = { path: await store.tree.entries.pathOf(entry), agent: ops.caller.agent ?? null, expiresAt };
  let others = 0;
  for (const old of await store.rows.scan(LOCKS, {})) {
    if (old.expiresAt <= Date.now()) await store.rows.delete(LOCKS, old.path);
    else if (old.path !== lock.path) others++;
    else if (!isHeldBy(old, ops.caller)) throw heldByAnother(old);
  }
  if (others >= MAX_LOCKS) throw new FsError('EMFILE', `${MAX_LOCKS} files are already locked`);
  await store.rows.put(LOCKS, lock);
  lockCacheOf(store).hasNone = false;
  await store.audit.append(ops.caller, { op: 'lock', path: lock.path });
  return lock;
}

/** Releasing what isn't locked succeeds. The owner can release anybody's lock. */
export async function releaseLock(store: Store, ops: PathOps, given: string): Promise<void> {
  let lock = await store.rows.get(LOCKS, given);
  const entry = lock ? undefined : (await ops.resolve(given, { follow: true })).entry;
  if (entry) lock = await store.rows.get(LOCKS, await store.tree.entries.pathOf(entry));
  if (!lock || lock.expiresAt <= Date.now()) return;
  if (ops.caller.agent !== undefined && !isHeldBy(lock, ops.caller)) throw heldByAnother(lock);
  await store.rows.delete(LOCKS, lock.path);
  await store.audit.append(ops.caller, { op: 'unlock', path: lock.path });
}

export const heedingLocks = (actor: Actor): Actor => ({
  ...actor,
  transact: (mode, work, details) =>
    actor.transact(mode, (vfs, caller) => work(new LockCheckingVfs(vfs, actor.store), caller), details),
});

/** For one transaction. A change is checked at its real path, so no link leads around a lock. */
class LockCheckingVfs extends Forwarding {
  private locks: Lock[] | undefined;

  constructor(
    inner: Vfs,
    private readonly store: Store,
  ) {
    super(inner);
  }

  override open(caller: Caller, ino: Ino, access: Access): Promise<Handle> {
    const open = (): Promise<Handle> => this.inner.open(caller, ino, access);
    return access.write ? this.changing(caller, [ino], open) : open();
  }
  override setattr(caller: Caller, ino: Ino, change: AttrChange, handle?: Handle): Promise<Attr> {
    return this.changing(caller, [ino], () => this.inner.setattr(caller, ino, change, handle));
  }
  override mknod(caller: Caller, parent: Ino, name: Name, node: NewNode): Promise<Attr> {
    return this.changing(caller, [{ parent, name }], () => this.inner.mknod(caller, parent, name, node));
  }
  override create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    return this.changing(caller, [{ parent, name }], () => this.inner.create(caller, parent, name, mode, access));
  }
  override draft(caller: Caller, entry: Entry, mode: number): Promise<Handle> {
    return this.changing(caller, [entry], () => this.inner.draft(caller, entry, mode));
  }
  override publish(caller: Caller, handle: Handle, entry: Entry): Promise<Attr> {
    return this.changing(caller, [entry], () => this.inner.publish(caller, handle, entry));
  }
  override link(caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr> {
    return this.changing(caller, [{ parent, name }], () => this.inner.link(caller, ino, parent, name));
  }
  override unlink(caller: Caller, parent: Ino, name: Name): Promise<void> {
    return this.changing(caller, [{ parent, name }], () => this.inner.unlink(caller, parent, name));
  }
  override rename(caller: Caller, from: Entry, to: Entry, mode: RenameMode): Promise<void> {
    return this.changing(caller, [from, to], () => this.inner.rename(caller, from, to, mode));
  }

  /** The policy is checked first, so that only a caller who may change a file learns who has locked it. */
  private async changing<T>(caller: Caller, targets: (Ino | Entry)[], change: () => Promise<T>): Promise<T> {
    const known = lockCacheOf(this.store);
    if (known.hasNone) return change();
    this.locks ??= await this.store.rows.scan(LOCKS, {});
    known.hasNone = this.locks.length === 0;
    const others = this.locks.filter((lock) => lock.expiresAt > Date.now() && !isHeldBy(lock, caller));
    if (others.length === 0) return change();
    const paths: string[] = [];
    for (const target of targets)
      paths.push(...(typeof target === 'number' ? await this.inner.paths(target) : [await this.pathOf(target)]));
    const result = await change();
    const lock = others.find((each) => paths.some((path) => isWithin(each.path, path)));
    if (lock) throw heldByAnother(lock);
    return result;
  }
}
