import { FsError } from '../../base/errors.js';
import { isDirectory, isSymlink, PERMISSIONS } from '../mode.js';
import type { NewEvent } from '../store/audit-log.js';
import type { Store } from '../store/store.js';
import type { Awaitable } from '../store/transactions/driver.js';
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
  ProcessInfo,
  RenameMode,
  Vfs,
  XattrMode,
} from '../vfs.js';
import { Forwarding } from './forwarding.js';
import type { Recorder } from './recorder.js';
import { WriteDigest } from './write-digest.js';

interface AuditedHandle extends Handle {
  readonly inner: Handle;
  readonly caller: Caller;
  readonly process: ProcessInfo | undefined;
  /** A draft's writes are logged only once it is published. */
  isDraft: boolean;
  wrote: boolean;
}

export const modeName = ({ read, write }: Access): string => (read && write ? 'read-write' : write ? 'write' : 'read');

/**
 * The hashes in progress, by inode. A workspace's volumes share them, since a write through any one affects the hash.
 */
export type WriteDigests = Map<Ino, WriteDigest>;

/** Records what is done, in the same transaction. The owner's reads are the only thing left out. */
export class AuditVfs extends Forwarding {
  constructor(
    inner: Vfs,
    private readonly store: Store,
    private readonly recorder: Recorder,
    private readonly digests: WriteDigests,
  ) {
    super(inner);
  }

  override async setattr(caller: Caller, ino: Ino, change: AttrChange, handle?: AuditedHandle): Promise<Attr> {
    this.recorder.attempted = handle?.isDraft ? 'write' : 'truncate';
    const { mode, uid, gid, size } = change;
    const before = (mode ?? uid ?? gid) === undefined ? undefined : await this.inner.getattr(caller, ino);
    const attr = await this.inner.setattr(caller, ino, change, handle?.inner);
    if (size !== undefined) this.digestOf(ino)?.resized(size);
    if (size !== undefined && handle) handle.wrote = true;
    else if (size !== undefined) await this.recordOn(caller, ino, { op: 'truncate', size });
    if (mode !== undefined && attr.mode !== before?.mode) {
      await this.recordOn(caller, ino, { op: 'chmod', detail: { mode: (mode & PERMISSIONS).toString(8) } });
    }
    if (before && (attr.uid !== before.uid || attr.gid !== before.gid)) {
      await this.recordOn(caller, ino, { op: 'chown', detail: { uid, gid } });
    }
    if (caller.agent !== undefined && size === undefined && (change.mtime ?? change.atime) !== undefined)
      await this.recordOn(caller, ino, { op: 'utimes', detail: { mtime: attr.mtime } });
    return attr;
  }

  override async mknod(caller: Caller, parent: Ino, name: Name, node: NewNode): Promise<Attr> {
    this.recorder.attempted = isSymlink(node) ? 'symlink' : isDirectory(node) ? 'mkdir' : 'create';
    const attr = await this.inner.mknod(caller, parent, name, node);
    this.recorder.made(attr.ino);
    const event = isSymlink(node)
      ? { op: 'symlink', detail: { target: node.target } }
      : { op: isDirectory(node) ? 'mkdir' : 'create' };
    await this.recordOn(caller, attr.ino, event);
    return attr;
  }

  override async create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    this.recorder.attempted = 'create';
    const { attr, handle } = await this.inner.create(caller, parent, name, mode, access);
    this.recorder.made(attr.ino);
    return { attr, handle: await this.opened(caller, handle, { op: 'create' }) };
  }

  override async draft(caller: Caller, entry: Entry, mode: number): Promise<Handle> {
    this.recorder.attempted = 'write';
    const handle = await this.opened(caller, await this.inner.draft(caller, entry, mode), false);
    return Object.assign(handle, { isDraft: true, wrote: true });
  }

  override async publish(caller: Caller, handle: AuditedHandle, entry: Entry): Promise<Attr> {
    this.recorder.attempted = 'write';
    const isNew = !(await this.inner.lookup(caller, entry.parent, entry.name));
    const attr = await this.inner.publish(caller, handle.inner, entry);
    if (isNew) await this.recordOn(caller, attr.ino, { op: 'create' });
    handle.isDraft = false;
    this.store.rows.onUndo(() => Object.assign(handle, { isDraft: true }));
    return attr;
  }

  override async link(caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr> {
    this.recorder.attempted = 'link';
    const target = await this.loggedPath(ino);
    const attr = await this.inner.link(caller, ino, parent, name);
    await this.recorder.record(caller, { op: 'link', path: await this.pathOf({ parent, name }), detail: { target } });
    return attr;
  }

  override async unlink(caller: Caller, parent: Ino, name: Name): Promise<void> {
    const victim = await this.store.tree.entries.child(parent, name);
    await this.inner.unlink(caller, parent, name);
    const path = await this.store.tree.entries.pathOf({ parent, name });
    await this.recorder.record(caller, { op: 'delete', path }, victim?.ino);
  }

  override async rmdir(caller: Caller, parent: Ino, name: Name): Promise<void> {
    const victim = await this.store.tree.entries.child(parent, name);
    await this.inner.rmdir(caller, parent, name);
    const path = await this.pathOf({ parent, name });
    await this.recorder.record(caller, { op: 'delete', path, detail: { type: 'directory' } }, victim?.ino);
  }

  override async rename(caller: Caller, from: Entry, to: Entry, mode: RenameMode): Promise<void> {
    this.recorder.attempted = 'rename';
    const path = await this.pathOf(from);
    const detail = { to: await this.pathOf(to), ...(mode === 'exchange' && { exchange: true }) };
    await this.inner.rename(caller, from, to, mode);
    await this.recorder.record(caller, { op: 'rename', path, detail });
  }

  override async open(caller: Caller, ino: Ino, access: Access): Promise<Handle> {
    const inner = await this.inner.open(caller, ino, access);
    const isRecorded =
      access.write || access.truncate
        ? !access.isBrief && !(caller.isStoringOpenFile && !access.read)
        : caller.agent !== undefined;
    const handle = await this.opened(caller, inner, isRecorded && { op: 'open', detail: { mode: modeName(access) } });
    if (access.truncate) {
      this.digestOf(ino)?.resized(0);
      handle.wrote = true;
    }
    return handle;
  }

  override read(handle: AuditedHandle, offset: number, into: Uint8Array): Promise<number> {
    return this.inner.read(handle.inner, offset, into);
  }

  override async write(handle: AuditedHandle, offset: number | 'end', data: Uint8Array): Promise<number> {
    this.recorder.attempted = 'write';
    if (!handle.access.write) throw new FsError('EBADF');
    const start = await this.inner.write(handle.inner, offset, data);
    const digest = this.digestOf(handle.ino);
    if (digest?.wrote(start, data) && !handle.access.isBrief)
      await digest.restart((into) => this.inner.read(handle.inner, 0, into));
    handle.wrote = true;
    return start;
  }

  override async release(handle: AuditedHandle): Promise<void> {
    const { ino, inner, caller, process } = handle;
    if (handle.wrote && !handle.isDraft) {
      const { size } = await this.inner.getattr(caller, ino);
      const digest = this.digests.get(ino) ?? new WriteDigest(this.store.hashing);
      const { blobs } = this.store.tree.inodes.content;
      const known = blobs.mayExist ? (await blobs.of(ino))?.sha256 : undefined;
      const sha256 =
        known ??
        (handle.access.isBrief ? undefined : await digest.finish(size, (into) => this.inner.read(inner, 0, into)));
      const path = this.store.tree.entries.knownPath(ino) ?? (await this.loggedPath(ino));
      await this.recorder.record(caller, { op: 'write', path, size, sha256, process }, ino);
    }
    await this.inner.release(inner);
    if (handle.access.write) this.countWriter(ino, -1);
  }

  override async setxattr(caller: Caller, ino: Ino, name: string, value: Uint8Array, mode: XattrMode): Promise<void> {
    this.recorder.attempted = 'setxattr';
    await this.inner.setxattr(caller, ino, name, value, mode);
    await this.recordOn(caller, ino, { op: 'setxattr', detail: { name } });
  }

  override async removexattr(caller: Caller, ino: Ino, name: string): Promise<void> {
    await this.inner.removexattr(caller, ino, name);
    await this.recordOn(caller, ino, { op: 'removexattr', detail: { name } });
  }

  private async opened(caller: Caller, inner: Handle, event: NewEvent | false): Promise<AuditedHandle> {
    const { ino, access, outdated = false } = inner;
    const process = caller.process?.();
    const path = event ? (this.store.tree.entries.knownPath(ino) ?? (await this.loggedPath(ino))) : undefined;
    if (event) await this.recorder.record(caller, { op: event.op, detail: event.detail, path, process });
    if (access.write) this.countWriter(ino, 1);
    return { ino, access, outdated, inner, caller, process, isDraft: false, wrote: false };
  }

  private countWriter(ino: Ino, step: number, undoable = true): void {
    const digest = this.digests.get(ino) ?? new WriteDigest(this.store.hashing);
    digest.users += step;
    if (digest.users > 0) this.digests.set(ino, digest);
    else if (this.digests.delete(ino)) digest.invalidate();
    if (undoable) this.store.rows.onUndoOpenCount(() => this.countWriter(ino, -step, false));
  }

  /** A hash can't be rolled back, so a failed transaction invalidates it. */
  private digestOf(ino: Ino): WriteDigest | undefined {
    const digest = this.digests.get(ino);
    if (digest) this.store.rows.onUndo(() => digest.invalidate());
    return digest;
  }

  private recordOn(caller: Caller, ino: Ino, { op, size, detail }: NewEvent): Awaitable<void> {
    const record = (path: string | undefined): Awaitable<void> =>
      this.recorder.record(caller, { op, path, size, detail });
    const known = this.store.tree.entries.knownPath(ino);
    return known === undefined ? this.loggedPath(ino).then(record) : record(known);
  }

  private async loggedPath(ino: Ino): Promise<string | undefined> {
    const { entries, inodes } = this.store.tree;
    const stored = inodes.peek(ino);
    if (stored && stored.nlink > 2 && !isDirectory(stored)) return entries.firstPathOf(ino);
    return (await this.inner.paths(ino))[0] ?? entries.orphanPath(ino);
  }
}
