import { constants } from 'node:os';
import { errorCode, FsError } from '../../base/errors.js';
import type { Volume } from '../../fs/vfs.js';
import type { MountOptions, ServingOptions } from '../options.js';
import { ATTRIBUTE_HANDLERS } from './attribute-handlers.js';
import { Channel } from './channel.js';
import { FILE_HANDLERS } from './file-handlers.js';
import { negotiate } from './handshake.js';
import { KernelCache } from './kernel-cache.js';
import { NAME_HANDLERS } from './name-handlers.js';
import * as fuse from './protocol.js';
import { type Handler, Session } from './session.js';
import { Watchers } from './watchers/watchers.js';
import type { Reply, Request } from './wire.js';

const { Opcode } = fuse;
/** The kernel takes ENOSYS to mean for good: after one such OPEN, it would never ask again. */
const ERRNOS: Record<string, number | undefined> = { ...constants.errno, ENOSYS: undefined };
const { EACCES, EIO, ENOSYS, ENOTTY } = constants.errno;

/** Any other request gets ENOSYS, and the kernel then does without it. */
const HANDLERS: Record<number, Handler | undefined> = {
  [Opcode.INIT]: negotiate,
  [Opcode.DESTROY]: async () => {},
  ...NAME_HANDLERS,
  ...ATTRIBUTE_HANDLERS,
  ...FILE_HANDLERS,
};

export type ServerOptions = ServingOptions &
  Pick<MountOptions, 'allowRoot' | 'allowOther'> & {
    /** The mount point, if programs that watch there are to hear of changes made elsewhere. */
    readonly watchedAt?: string | undefined;
  };

/** Serves a volume on a mounted /dev/fuse descriptor, which it then owns. */
export class FuseServer {
  /** Resolves when the mount has ended and all that it wrote is on the disk. */
  readonly finished: Promise<void>;
  private readonly channel: Channel;
  private readonly session: Session;
  private readonly watchers: Watchers | undefined;
  private readonly faults = new Set<string>();
  /** The kernel can only let in everybody, so keeping out all but root and this user is up to the server. */
  private readonly onlyUid: number | undefined;

  constructor(
    fd: number,
    volume: Volume,
    private readonly options: ServerOptions,
  ) {
    this.onlyUid = options.allowRoot && !options.allowOther ? process.getuid?.() : undefined;
    this.channel = new Channel(
      fd,
      (request, reply) => this.dispatch(request, reply),
      () => volume.catchUp?.(),
    );
    this.session = new Session(volume, new KernelCache(this.channel, volume), options);
    this.watchers = options.watchedAt === undefined ? undefined : new Watchers(this.session, options.watchedAt);
    this.session.known = this.watchers?.known;
    const unwatch = volume.watch((change) => {
      this.session.cache.invalidate(change);
      this.watchers?.changed(change);
    });
    this.finished = this.serve(unwatch);
  }

  get hasOpenFiles(): boolean {
    return this.session.handles.size > 0;
  }

  /** Whoever still uses the mount gets errors from now on. */
  async stop(): Promise<void> {
    this.session.isEnding = true;
    this.watchers?.stop();
    // A notification on its way may be waiting for a request to be served.
    await this.session.cache.close();
    this.channel.stop();
    await this.finished;
  }

  private async serve(unwatch: () => void): Promise<void> {
    const { volume, cache, processNames } = this.session;
    await this.channel.drained;
    unwatch();
    this.watchers?.stop();
    await cache.close();
    this.channel.close();
    try {
      await this.session.releaseAll();
    } finally {
      processNames.close();
      await volume.sync();
    }
  }

  private async dispatch(request: Request, reply: Reply): Promise<number | undefined> {
    const { opcode } = request;
    const handler = this.handlerFor(request);
    if (opcode === Opcode.FLUSH && !this.session.hearsCloses) return ENOSYS;
    // Without OPENDIR requests, the kernel would show its cached listings to any user and process.
    const isSameForAll = this.onlyUid === undefined && !this.session.volume.tellsProcessesApart;
    if (opcode === Opcode.OPENDIR && this.session.canSkipOpendir && isSameForAll) return ENOSYS;
    if (!handler) return this.dispatchOther(request);
    if (this.onlyUid !== undefined && request.uid !== 0 && request.uid !== this.onlyUid) return EACCES;
    try {
      await handler(this.session, request, reply);
      return 0;
    } catch (error) {
      if (!(error instanceof FsError) && !this.faults.has(String(error))) {
        this.faults.add(String(error));
        this.options.onFault?.(error);
      }
      return ERRNOS[errorCode(error) ?? ''] ?? EIO;
    }
  }

  private handlerFor(request: Request): Handler | undefined {
    const { watchers } = this;
    const handler = HANDLERS[request.opcode];
    if (!watchers || !handler) return handler;
    if (watchers.mime.isActor(request)) return watchers.mime.isListing(request) ? handler : watchers.mime.answer;
    watchers.isMountBusy = true;
    return handler;
  }

  /** The kernel takes no reply to a FORGET, not even to one that is cut short. */
  private dispatchOther(request: Request): number | undefined {
    const { session } = this;
    const { opcode, bodyLength } = request;
    if (opcode === Opcode.FORGET) {
      if (bodyLength >= 8) session.forget(request.node, request.u64(0));
    } else if (opcode === Opcode.BATCH_FORGET) {
      for (let at = 8; at + 16 <= bodyLength; at += 16) session.forget(request.u64(at), request.u64(at + 8));
    } else if (opcode !== Opcode.INTERRUPT) {
      // Older kernels pass an ioctl's ENOSYS on to the program.
      return opcode === Opcode.IOCTL ? ENOTTY : ENOSYS;
    }
    return undefined;
  }
}
