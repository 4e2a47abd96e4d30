import { randomBytes } from 'node:crypto';
import { FsError } from '../../base/errors.js';
import type { Attr, Caller, Created, Entry, Handle, Ino, Vfs } from '../../fs/vfs.js';

interface Tmpfile {
  readonly draft: Handle;
  /** It can be opened again through /proc, and linked as long as any of those handles is open. */
  handles: number;
}

/** Files opened with O_TMPFILE. Each is a draft, which linkat(2) publishes. */
export class Tmpfiles {
  private readonly nameless = new Map<Ino, Tmpfile>();
  /** Drafts that the kernel has closed, and that wait for the file's other handles. */
  private readonly parked = new Map<Ino, Handle>();

  /** Rules and quotas go by path, so until it is linked the file counts under a made-up name in its directory. */
  async create(vfs: Vfs, caller: Caller, parent: Ino, mode: number): Promise<Created> {
    const draft = await vfs.draft(caller, { parent, name: `#${randomBytes(6).toString('hex')}` }, mode);
    const attr = await vfs.getattr(caller, draft.ino);
    this.nameless.set(draft.ino, { draft, handles: 1 });
    return { attr, handle: draft };
  }

  reopened(ino: Ino): void {
    const file = this.nameless.get(ino);
    if (file) file.handles++;
  }

  async link(vfs: Vfs, caller: Caller, ino: Ino, entry: Entry): Promise<Attr> {
    const file = this.nameless.get(ino);
    if (!file || (await vfs.getattr(caller, ino)).nlink > 0) return vfs.link(caller, ino, entry.parent, entry.name);
    // Publishing would replace it.
    if (await vfs.lookup(caller, entry.parent, entry.name)) throw new FsError('EEXIST');
    return vfs.publish(caller, file.draft, entry);
  }

  /** The handles to release, now that the kernel has closed this one. */
  closed(handle: Handle): Handle[] {
    const { ino } = handle;
    const file = this.nameless.get(ino);
    if (!file) return [handle];
    if (--file.handles === 0) {
      this.nameless.delete(ino);
      return this.parked.delete(ino) ? [handle, file.draft] : [handle];
    }
    if (handle !== file.draft) return [handle];
    this.parked.set(ino, handle);
    return [];
  }

  get parkedDrafts(): Iterable<Handle> {
    return this.parked.values();
  }
}
