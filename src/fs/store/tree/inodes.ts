import { now } from '../../../base/clock.js';
import { FsError } from '../../../base/errors.js';
import { isDirectory, isFile, isSymlink } from '../../mode.js';
import type { Attr, Ino, Timestamp } from '../../vfs.js';
import { type History, isNewerThan } from '../snapshots/history.js';
import { BLOB_LINKS, DENTRIES, FIRST_PROJECT_INO, INODES, META, SYMLINKS } from '../tables.js';
import type { Awaitable } from '../transactions/driver.js';
import type { Rows } from '../transactions/rows.js';
import type { Transactor } from '../transactions/transactor.js';
import type { Content } from './content.js';
import type { OpenReferences } from './holds.js';
import { Xattrs } from './xattrs.js';

type UntimedAttr = Omit<Attr, `${'a' | 'm' | 'c'}time${'' | 'Nsec'}`>;

/** An inode made now. */
export function blankAttr({ ino, mode, nlink, uid, gid, size, rdev }: UntimedAttr): Attr {
  const { sec, nsec } = now();
  return {
    ino,
    mode,
    nlink,
    uid,
    gid,
    size,
    rdev,
    atime: sec,
    atimeNsec: nsec,
    mtime: sec,
    mtimeNsec: nsec,
    ctime: sec,
    ctimeNsec: nsec,
  };
}

// Spelled out, since a spread is ten times slower and these two run for every change.
export function changedAt(attr: Attr, { sec, nsec }: Timestamp, nlink = attr.nlink): Attr {
  const { ino, mode, uid, gid, size, rdev, atime, atimeNsec, mtime, mtimeNsec } = attr;
  return { ino, mode, nlink, uid, gid, size, rdev, atime, atimeNsec, mtime, mtimeNsec, ctime: sec, ctimeNsec: nsec };
}

export function modifiedAt(attr: Attr, { sec, nsec }: Timestamp, size = attr.size, nlink = attr.nlink): Attr {
  const { ino, mode, uid, gid, rdev, atime, atimeNsec } = attr;
  return {
    ino,
    mode,
    nlink,
    uid,
    gid,
    size,
    rdev,
    atime,
    atimeNsec,
    mtime: sec,
    mtimeNsec: nsec,
    ctime: sec,
    ctimeNsec: nsec,
  };
}

/** The life of inodes, apart from their names. */
export class Inodes {
  readonly xattrs: Xattrs;
  private readonly rows: Rows;
  /** The next inode number. It never goes back, even after a rollback, since the kernel may have seen the numbers. */
  private next = 0;
  private nextIsCurrent = false;
  private nextIsSaved = true;
  /** Nobody else can know the inodes from here up, which the open transaction made. */
  private firstUnseen = FIRST_PROJECT_INO;

  constructor(
    private readonly transactor: Transactor,
    readonly holds: OpenReferences,
    private readonly history: History,
    readonly content: Content,
  ) {
    this.rows = transactor.rows;
    this.xattrs = new Xattrs(this.rows);
    this.rows.onReset(() => {
      this.nextIsCurrent = false;
      this.firstUnseen = FIRST_PROJECT_INO;
    });
    transactor.beforeCommit(async () => {
      if (!this.nextIsSaved) await this.saveNext();
      this.nextIsSaved = true;
      this.firstUnseen = FIRST_PROJECT_INO;
    });
  }

  find(ino: Ino): Awaitable<Attr | undefined> {
    return this.rows.get(INODES, ino);
  }

  get(ino: Ino): Awaitable<Attr> {
    // A walk over a tree that is all in memory would otherwise never pause.
    const paused = this.rows.pacer?.pause();
    return paused?.then(() => this.load(ino)) ?? this.rows.peek(INODES, ino) ?? this.load(ino);
  }

  /** Only if it is in memory. */
  peek(ino: Ino): Attr | undefined {
    return this.rows.peek(INODES, ino);
  }

  private async load(ino: Ino): Promise<Attr> {
    const attr = await this.rows.get(INODES, ino);
    if (!attr) throw new FsError('ESTALE');
    return attr;
  }

  /** The number that the next new inode will get. */
  async nextIno(): Promise<Ino> {
    if (!this.nextIsCurrent) {
      // AgentFS doesn't keep our counter, so the highest row counts too.
      const [highest] = await this.rows.scan(INODES, { below: FIRST_PROJECT_INO, descending: true, limit: 1 });
      const saved = Number((await this.rows.get(META, 'next_ino'))?.value ?? 0);
      this.next = Math.max(this.next, saved, (highest?.ino ?? 0) + 1);
      this.nextIsCurrent = true;
    }
    return this.next;
  }

  /** Call before deleting an inode, so that the counter is saved. Until then, the highest row tells the next number. */
  async keepCounter(): Promise<void> {
    if (!this.nextIsCurrent) await this.nextIno();
    this.nextIsSaved = false;
  }

  private async saveNext(): Promise<void> {
    const [old, value] = [await this.rows.get(META, 'next_ino'), String(await this.nextIno())];
    if (old?.value !== value) this.rows.replace(META, old, { key: 'next_ino', value });
  }

  async allocate(): Promise<Ino> {
    const ino = this.nextIsCurrent ? this.next : await this.nextIno();
    this.next = ino + 1;
    this.firstUnseen = Math.min(this.firstUnseen, ino);
    return ino;
  }

  isUnseen(ino: Ino): boolean {
    return ino >= this.firstUnseen && ino < FIRST_PROJECT_INO;
  }

  add(attr: Attr, target?: string): void {
    this.transactor.reserve(0);
    this.rows.insert(INODES, attr);
    if (isDirectory(attr)) this.rows.declareComplete(DENTRIES, attr.ino);
    this.xattrs.declareNone(attr.ino);
    if (target !== undefined) this.rows.insert(SYMLINKS, { ino: attr.ino, target });
  }

  update(old: Attr, attr: Attr): Attr {
    this.rows.replace(INODES, old, attr);
    if (!this.isUnseen(attr.ino)) this.transactor.feed.noteInode(attr.ino);
    return attr;
  }

  write(file: Attr, offset: number, data: Uint8Array): Promise<void> {
    this.transactor.reserve(data.length);
    return this.content.write(file, offset, data);
  }

  async target(ino: Ino): Promise<string> {
    const link = await this.rows.get(SYMLINKS, ino);
    if (!link) throw new FsError('EINVAL');
    return link.target;
  }

  /** What an inode counts for in a quota. */
  async weight(attr: Attr): Promise<number> {
    return attr.size + (await this.xattrs.bytes(attr.ino));
  }

  async totals(): Promise<{ inodes: number; bytesUsed: number }> {
    const totals = { inodes: 0, bytesUsed: 0 };
    for await (const { size } of this.rows.walk(INODES)) {
      totals.inodes++;
      totals.bytesUsed += size;
      await this.rows.relieve();
    }
    return totals;
  }

  async destroy(attr: Attr): Promise<void> {
    await this.keepCounter();
    // A file that a snapshot has keeps its chunks. One that was copied up can't, since its number may be used again.
    if (isFile(attr) && attr.ino >= FIRST_PROJECT_INO) await this.content.resize(attr, 0);
    else if (isFile(attr) && isNewerThan((await this.history.current()).nextIno, attr.ino))
      await this.content.drop(attr);
    if (this.content.blobs.mayExist && (await this.content.blobs.of(attr.ino)))
      await this.rows.delete(BLOB_LINKS, attr.ino);
    if (isSymlink(attr)) await this.rows.delete(SYMLINKS, attr.ino);
    if (this.xattrs.mayExist) await this.xattrs.removeAll(attr.ino);
    await this.rows.delete(INODES, attr.ino);
  }
}
