import { closeSync } from 'node:fs';
import { constants } from 'node:os';
import { ffi, lastErrno, libcFunction } from '../../platform/linux/libc.js';
import { IN_HEADER_SIZE } from './protocol.js';
import { Reply, Request } from './wire.js';

const { EAGAIN, EINTR, ENOENT } = constants.errno;
const F_SETFL = 4;
const O_NONBLOCK = 0o4000;
/** Waking a sleeping core costs more than serving a request, so the next one is awaited awake, for up to this long. */
const MAX_POLL_MS = 0.5;
const MIN_POLL_MS = 0.04;
/** How long requests may keep timers and other I/O waiting. */
const TIME_SLICE_MS = 4;

// Through koffi rather than node:fs, which would throw for each empty poll.
const read = libcFunction('intptr_t read(int fd, void *buffer, size_t size)');
const write = libcFunction('intptr_t write(int fd, const void *buffer, size_t size)');
const fcntl = libcFunction('int fcntl(int fd, int command, ...)');

/** Resolves to an errno, 0 for success, or nothing for a request that takes no reply. It never rejects. */
type Dispatch = (request: Request, reply: Reply) => Promise<number | undefined>;

interface Exchange {
  readonly request: Request;
  readonly reply: Reply;
}

/** Moves messages over /dev/fuse. Requests are served back to back; one that has to wait steps aside. */
export class Channel {
  /** Resolves when the kernel has hung up, or `stop` was called, and every request has been answered. */
  readonly drained: Promise<void>;
  private readonly watcher: ReturnType<ReturnType<typeof ffi>['node']['poll']>;
  private spare: Exchange | undefined;
  /** The request whose answer lets the next one be read. */
  private current: Exchange | undefined;
  private unanswered = 0;
  private pollMs = MAX_POLL_MS;
  private sliceEnds = 0;
  private isSliceScheduled = false;
  private stopped = false;
  private onDrained!: () => void;

  constructor(
    readonly fd: number,
    private readonly dispatch: Dispatch,
    /** Does a little other work while no request has come. It never rejects. */
    private readonly catchUp?: () => Promise<void> | undefined,
  ) {
    fcntl(fd, F_SETFL, 'int', O_NONBLOCK);
    this.drained = new Promise((resolve) => {
      this.onDrained = resolve;
    });
    this.watcher = ffi().node.poll(fd, { readable: true }, () => this.beginSlice());
  }

  /** Only for messages that can't block. */
  send(reply: Reply): void {
    // It fails only if the request was interrupted or the mount is gone.
    write(this.fd, reply.buffer, reply.length);
  }

  stop(): void {
    if (!this.stopped) this.watcher.close();
    this.stopped = true;
    if (this.unanswered === 0) this.onDrained();
  }

  /** Ends the connection: whoever still uses the mount gets ENOTCONN. */
  close(): void {
    closeSync(this.fd);
  }

  private beginSlice(): void {
    this.sliceEnds = performance.now() + TIME_SLICE_MS;
    this.current = undefined;
    this.serveNext();
  }

  private serveNext(): void {
    const exchange = this.spare ?? { request: new Request(), reply: new Reply() };
    this.spare = exchange;
    if (!this.receive(exchange.request)) return;
    this.spare = undefined;
    this.current = exchange;
    this.unanswered++;
    this.scheduleSlice();
    void this.dispatch(exchange.request, exchange.reply.clear()).then((errno) => this.answer(exchange, errno));
  }

  private answer(exchange: Exchange, errno: number | undefined): void {
    const { request, reply } = exchange;
    if (errno !== undefined) {
      if (errno !== 0) reply.clear();
      reply.seal(-errno, request);
      this.send(reply);
    }
    this.spare = exchange;
    this.unanswered--;
    if (this.stopped) this.stop();
    else if (this.current === exchange && performance.now() < this.sliceEnds) this.serveNext();
  }

  /** The callback runs once the time slice is over, or sooner if a request is waiting for I/O. */
  private scheduleSlice(): void {
    if (this.isSliceScheduled) return;
    this.isSliceScheduled = true;
    setImmediate(() => {
      this.isSliceScheduled = false;
      if (performance.now() >= this.sliceEnds) this.beginSlice();
    });
  }

  private receive(request: Request): boolean {
    for (let deadline = 0; !this.stopped; ) {
      request.bodyLength = read(this.fd, request.buffer, request.buffer.length) - IN_HEADER_SIZE;
      if (request.bodyLength >= 0) {
        if (deadline > 0) this.pollMs = Math.min(MAX_POLL_MS, this.pollMs * 1.25);
        return true;
      }
      const errno = lastErrno();
      if (errno !== EAGAIN && errno !== EINTR && errno !== ENOENT) this.stop();
      const time = performance.now();
      const working = time < this.sliceEnds ? this.catchUp?.() : undefined;
      if (working) {
        void working.then(() => this.serveNext());
        break;
      }
      deadline ||= time + this.pollMs;
      if (time <= deadline) continue;
      // The caller is computing, or waits for this very core.
      this.pollMs = Math.max(MIN_POLL_MS, this.pollMs / 2);
      break;
    }
    return false;
  }
}
