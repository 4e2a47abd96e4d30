import { FsError } from '../../base/errors.js';
import { childPath } from '../../base/paths.js';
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
  Space,
  Vfs,
  XattrMode,
} from '../vfs.js';

/** Passes every call on. A layer of the gate overrides those that concern it. */
export abstract class Forwarding implements Vfs {
  constructor(protected readonly inner: Vfs) {}

  lookup(caller: Caller, parent: Ino, name: Name): Promise<Attr | undefined> {
    return this.inner.lookup(caller, parent, name);
  }
  getattr(caller: Caller, ino: Ino): Promise<Attr> {
    return this.inner.getattr(caller, ino);
  }
  setattr(caller: Caller, ino: Ino, change: AttrChange, handle?: Handle): Promise<Attr> {
    return this.inner.setattr(caller, ino, change, handle);
  }
  readdir(caller: Caller, ino: Ino): Promise<Name[]> {
    return this.inner.readdir(caller, ino);
  }
  readlink(caller: Caller, ino: Ino): Promise<string> {
    return this.inner.readlink(caller, ino);
  }
  paths(ino: Ino): Promise<string[]> {
    return this.inner.paths(ino);
  }
  mknod(caller: Caller, parent: Ino, name: Name, node: NewNode): Promise<Attr> {
    return this.inner.mknod(caller, parent, name, node);
  }
  create(caller: Caller, parent: Ino, name: Name, mode: number, access: Access): Promise<Created> {
    return this.inner.create(caller, parent, name, mode, access);
  }
  draft(caller: Caller, entry: Entry, mode: number): Promise<Handle> {
    return this.inner.draft(caller, entry, mode);
  }
  publish(caller: Caller, handle: Handle, entry: Entry): Promise<Attr> {
    return this.inner.publish(caller, handle, entry);
  }
  link(caller: Caller, ino: Ino, parent: Ino, name: Name): Promise<Attr> {
    return this.inner.link(caller, ino, parent, name);
  }
  unlink(caller: Caller, parent: Ino, name: Name): Promise<void> {
    return this.inner.unlink(caller, parent, name);
  }
  rmdir(caller: Caller, parent: Ino, name: Name): Promise<void> {
    return this.inner.rmdir(caller, parent, name);
  }
  rename(caller: Caller, from: Entry, to: Entry, mode: RenameMode): Promise<void> {
    return this.inner.rename(caller, from, to, mode);
  }
  open(caller: Caller, ino: Ino, access: Access): Promise<Handle> {
    return this.inner.open(caller, ino, access);
  }
  read(handle: Handle, offset: number, into: Uint8Array): Promise<number> {
    return this.inner.read(handle, offset, into);
  }
  write(handle: Handle, offset: number | 'end', data: Uint8Array): Promise<number> {
    return this.inner.write(handle, offset, data);
  }
  release(handle: Handle): Promise<void> {
    return this.inner.release(handle);
  }
  getxattr(caller: Caller, ino: Ino, name: string): Promise<Uint8Array | undefined> {
    return this.inner.getxattr(caller, ino, name);
  }
  listxattr(caller: Caller, ino: Ino): Promise<string[]> {
    return this.inner.listxattr(caller, ino);
  }
  setxattr(caller: Caller, ino: Ino, name: string, value: Uint8Array, mode: XattrMode): Promise<void> {
    return this.inner.setxattr(caller, ino, name, value, mode);
  }
  removexattr(caller: Caller, ino: Ino, name: string): Promise<void> {
    return this.inner.removexattr(caller, ino, name);
  }
  statfs(caller: Caller, ino: Ino): Promise<Space> {
    return this.inner.statfs(caller, ino);
  }

  protected async pathOf({ parent, name }: Entry): Promise<string> {
    const [directory] = await this.inner.paths(parent);
    if (directory === undefined) throw new FsError('ENOTDIR');
    return childPath(directory, name);
  }
}
