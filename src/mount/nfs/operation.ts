import { now } from '../../base/clock.js';
import { FsError } from '../../base/errors.js';
import { parentPath, pathParts } from '../../base/paths.js';
import { isDirectory } from '../../fs/mode.js';
import { toAttr } from '../../fs/overlay/project.js';
import { modifiedAt } from '../../fs/store/tree/inodes.js';
import { type Attr, type Ino, type Name, ROOT, type Vfs } from '../../fs/vfs.js';
import type { Export, NfsCaller, SessionOptions } from './export.js';
import type { Handles, Reference } from './handles.js';
import type { PathHints } from './path-hints.js';
import { NO_HINT } from './path-hints.js';
import { requireMode } from './permissions.js';
import type { Changed, Found } from './results.js';

/** One call inside its transaction: from handles to inodes and back. Attributes are as clients see them. */
export class Operation {
  constructor(
    private readonly session: {
      served: Export;
      options: SessionOptions;
      handles: Handles;
      hints: PathHints | undefined;
    },
    readonly vfs: Vfs,
    readonly caller: NfsCaller,
  ) {}

  /** A handle outlives moves and policies, so each use is checked against where the file is now. */
  async resolve(handle: Buffer | Reference): Promise<Attr> {
    const { handles, hints, served } = this.session;
    const reference = 'ino' in handle ? handle : handles.decode(handle);
    await hints?.recall(reference);
    const attr = await this.attr(reference.ino);
    if (attr.nlink === 0) throw new FsError('ESTALE');
    await served.volume.requireGranted(attr);
    return attr;
  }

  /** `bits` are the permissions that the caller needs on it. */
  async directory(handle: Buffer, bits: number): Promise<Attr> {
    const attr = await this.resolve(handle);
    if (!isDirectory(attr)) throw new FsError('ENOTDIR');
    requireMode(this.caller, attr, bits);
    return attr;
  }

  async attr(ino: Ino): Promise<Attr> {
    return this.shown(await this.vfs.getattr(this.caller, ino));
  }

  async child(directory: Attr, name: Name): Promise<Attr | undefined> {
    if (name === '.') return directory;
    if (name === '..') return this.parent(directory);
    const attr = await this.vfs.lookup(this.caller, directory.ino, name);
    if (!attr) return undefined;
    this.session.hints?.touch(attr.ino);
    return this.shown(attr);
  }

  async found(attr: Attr): Promise<Found> {
    const { handles, hints } = this.session;
    return { attr, handle: handles.encode({ ino: attr.ino, hint: (await hints?.hintOf(attr.ino)) ?? NO_HINT }) };
  }

  async changed(before: Attr): Promise<Changed> {
    return { before, after: await this.attr(before.ino) };
  }

  async pathOf({ ino }: Attr): Promise<string> {
    return (await this.vfs.paths(ino))[0] ?? '/';
  }

  private async parent(directory: Attr): Promise<Attr> {
    let ino = ROOT;
    for (const name of pathParts(parentPath(await this.pathOf(directory)))) {
      const next = await this.vfs.lookup(this.caller, ino, name);
      if (!next) throw new FsError('ESTALE');
      ({ ino } = next);
      this.session.hints?.touch(ino);
    }
    return this.attr(ino);
  }

  /** A client keeps what it has read for as long as the times stay, so they must move with every change. */
  private async shown(stored: Attr): Promise<Attr> {
    const { options, served } = this.session;
    const { gate, layers } = served.workspace;
    let attr = stored;
    if (attr.ino === gate.accessConfig.current.stored.metaIno) attr = modifiedAt(attr, { sec: now().sec, nsec: 0 });
    else if (
      isDirectory(attr) &&
      layers &&
      layers.project.kind !== 'frozen' &&
      (await layers.store.isStored(attr.ino))
    ) {
      // The person's edits show in a stored directory too.
      const stat = layers.project.stat(await this.pathOf(attr));
      const host = stat && toAttr(attr.ino, stat);
      if (host && (host.ctime - attr.ctime || host.ctimeNsec - attr.ctimeNsec) > 0)
        attr = modifiedAt(attr, { sec: host.ctime, nsec: host.ctimeNsec });
    }
    attr = options.show?.(attr) ?? attr;
    const { uid = attr.uid, gid = attr.gid } = options;
    return uid === attr.uid && gid === attr.gid ? attr : { ...attr, uid, gid };
  }
}
