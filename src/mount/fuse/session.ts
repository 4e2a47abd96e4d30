import { FsError } from '../../base/errors.js';
import { DirectoryPager } from '../../fs/directory-pager.js';
import { isDirectory } from '../../fs/mode.js';
import type { Attr, Caller, Handle, Ino, ProcessInfo, Vfs, Volume } from '../../fs/vfs.js';
import { isBeingStopped, ProcessNames } from '../../platform/linux/processes.js';
import type { RunIdentity } from '../joined-runs.js';
import type { ServingOptions } from '../options.js';
import type { KernelCache } from './kernel-cache.js';
import { FOPEN_DIRECT_IO, FOPEN_KEEP_CACHE, FOPEN_NOFLUSH } from './protocol.js';
import { Tmpfiles } from './tmpfiles.js';
import type { KnownTree } from './watchers/known-tree.js';
import type { Reply, Request } from './wire.js';
import { Writers } from './writers.js';

/** Changes are announced, so this only bounds the harm of one that wasn't. */
const LONG_CACHE_SECONDS = 3600;
/** Also for names that don't exist: the kernel never says when it drops those, so they can't all be announced. */
export const SHORT_CACHE_SECONDS = 1;

class MountCaller implements Caller {
  readonly agent: string;
  private readonly servingCall: number | undefined;
  private info: ProcessInfo | undefined;
  private joined: RunIdentity | undefined;
  private key: string | undefined;

  constructor(
    private readonly session: Session,
    readonly uid: number,
    readonly gid: number,
    private readonly tid: number,
  ) {
    this.agent = session.options.agent;
    this.servingCall = session.options.call?.();
  }

  get run(): string | undefined {
    return this.joinedRun()?.run ?? this.session.options.run;
  }

  get call(): number | undefined {
    return this.joinedRun()?.call ?? this.servingCall;
  }

  process(): ProcessInfo | undefined {
    if (this.info) return this.info;
    this.info = this.session.processNames.of(this.tid);
    // Now, since a handle keeps its caller for longer than the process may live.
    this.joined = this.info && this.session.options.joinedRuns?.of(this.info);
    return this.info;
  }

  maker(): string | undefined {
    this.key ??= this.session.processNames.keyOf(this.process());
    return this.key;
  }

  hasGivenUp(): boolean {
    return this.session.isEnding || isBeingStopped(this.tid);
  }

  private joinedRun(): RunIdentity | undefined {
    return this.process() && this.joined;
  }
}

/** The state of one mount, which its handlers share. */
export class Session {
  readonly pager = new DirectoryPager();
  readonly handles = new Map<number, Handle>();
  readonly processNames = new ProcessNames();
  readonly tmpfiles = new Tmpfiles();
  /** Set if watchers are told of others' changes. Enter the mount's own within their transaction. */
  known: KnownTree | undefined;
  readonly writers = new Writers(this.processNames);
  isEnding = false;
  /** From Linux 5.1 on. */
  canSkipOpendir = false;
  /** From Linux 6.6 on, a write past the page cache drops the pages that others have of that range. */
  canWriteDirectly = false;
  private nextHandle = 1;

  constructor(
    readonly volume: Volume,
    readonly cache: KernelCache,
    readonly options: ServingOptions,
  ) {}

  read<T>(request: Pick<Request, 'uid' | 'gid' | 'pid'>, work: (vfs: Vfs, caller: Caller) => Promise<T>): Promise<T> {
    const caller = new MountCaller(this, request.uid, request.gid, request.pid);
    return this.volume.transact(caller, 'grouped-read', (vfs) => work(vfs, caller));
  }

  write<T>(request: Request, work: (vfs: Vfs, caller: Caller) => Promise<T>): Promise<T> {
    const caller = new MountCaller(this, request.uid, request.gid, request.pid);
    return this.volume.transact(caller, 'grouped-write', (vfs) => work(vfs, caller));
  }

  /** The kernel doesn't wait for releases before it unmounts. */
  async releaseAll(): Promise<void> {
    const caller = new MountCaller(this, 0, 0, 0);
    for (const handle of [...this.handles.values(), ...this.tmpfiles.parkedDrafts])
      await this.volume.transact(caller, 'grouped-write', (vfs) => vfs.release(handle));
  }

  forget(ino: Ino, lookups: number): void {
    this.cache.forget(ino, lookups);
    if (!this.cache.holds(ino)) this.known?.forget(ino);
  }

  handle(fh: number): Handle {
    const handle = this.handles.get(fh);
    if (!handle) throw new FsError('EBADF');
    return handle;
  }

  handleFor(use: 'read' | 'write', fh: number): Handle {
    const handle = this.handle(fh);
    if (!handle.access[use]) throw new FsError('EBADF');
    return handle;
  }

  replyEntry(reply: Reply, parent: Ino, name: string, attr: Attr): void {
    this.cache.remember(parent, name, attr);
    if (attr.nlink > 0) this.known?.shown(parent, name, attr);
    const seconds = this.cache.canExpireEntries || !isDirectory(attr) ? this.cacheSeconds : SHORT_CACHE_SECONDS;
    reply.entryHead(attr.ino, seconds).attr(this.options.show?.(attr) ?? attr, this.options.uid, this.options.gid);
  }

  replyAttr(reply: Reply, attr: Attr): void {
    this.cache.noteWritten(attr.ino, false);
    reply
      .u64(this.cacheSeconds)
      .u64(0)
      .attr(this.options.show?.(attr) ?? attr, this.options.uid, this.options.gid);
  }

  replyOpen(reply: Reply, thread: number, handle: Handle, isEmpty = handle.access.truncate): void {
    const fh = this.nextHandle++;
    this.handles.set(fh, handle);
    this.cache.opened(handle);
    this.known?.countWriter(handle, 1);
    if (handle.outdated) this.cache.expireAttributes(handle.ino);
    const flushing = handle.access.write && this.hearsClosesOf(thread) ? 0 : FOPEN_NOFLUSH;
    // A handle that can't read can't be mapped. Going past the page cache saves it a copy, and a request for each file.
    const isDirect = isEmpty && !handle.access.read && this.canWriteDirectly;
    reply
      .u64(fh)
      .u32(flushing | (handle.outdated ? 0 : FOPEN_KEEP_CACHE) | (isDirect ? FOPEN_DIRECT_IO : 0))
      .u32(0);
  }

  get hearsCloses(): boolean {
    return this.volume.flush !== undefined || this.volume.tellsProcessesApart === true;
  }

  /** A spawn stops this thread until the child has closed our files, so their closes must not wait for our answer. */
  private hearsClosesOf(thread: number): boolean {
    // Only the command line mounts a volume that stores on a close, and it opens nothing there.
    return this.volume.flush !== undefined || (this.hearsCloses && this.processNames.of(thread)?.pid !== process.pid);
  }

  private get cacheSeconds(): number {
    return this.volume.reportsAllChanges ? LONG_CACHE_SECONDS : SHORT_CACHE_SECONDS;
  }
}

/** Translates one request, and fills in the body of its reply. */
export type Handler = (session: Session, request: Request, reply: Reply) => Promise<void>;
