import type { Socket } from 'node:net';
import { type Dispatcher, replyBound } from './dispatch.js';
import type { Peer } from './peer.js';
import { RecordReader } from './records.js';
import { Accepted, accept, parseCall, type RpcCall, seal } from './rpc.js';

/** More than may wait for approval, so that those never hold up the rest. */
const MAX_CALLS = 128;
const MAX_CALL_BYTES = 32 * 2 ** 20;

/** One client's stream. Its calls run side by side; past the limits, or while replies go unread, it is not read. */
export class Connection {
  /** Resolves when the socket has closed and its last call has ended. */
  readonly finished: Promise<void>;
  private readonly reader = new RecordReader();
  private readonly waiting: Iterator<Buffer>[] = [];
  private readonly calls = new Set<Promise<void>>();
  private callBytes = 0;

  constructor(
    private readonly socket: Socket,
    private readonly peer: Peer,
    private readonly dispatcher: Dispatcher,
  ) {
    socket.on('data', (piece: Buffer) => {
      this.waiting.push(this.reader.take(piece));
      this.advance();
    });
    socket.on('drain', () => this.advance());
    this.finished = new Promise((resolve) => socket.once('close', resolve)).then(async () => {
      await Promise.all(this.calls);
    });
  }

  close(): void {
    this.socket.destroy();
  }

  private advance(): void {
    const { socket, waiting } = this;
    try {
      while (waiting[0] && socket.writable && this.hasRoom()) {
        const next = waiting[0].next();
        if (next.done) waiting.shift();
        else this.begin(next.value);
      }
    } catch {
      // Nothing after a broken record can be trusted to begin a new one.
      socket.destroy();
    }
    if (waiting.length > 0) socket.pause();
    else socket.resume();
  }

  private hasRoom(): boolean {
    return this.calls.size < MAX_CALLS && this.callBytes < MAX_CALL_BYTES && !this.socket.writableNeedDrain;
  }

  private begin(record: Buffer): void {
    const call = parseCall(record);
    const bytes = record.length + replyBound(call);
    this.callBytes += bytes;
    const running = this.answer(call).then(() => {
      this.calls.delete(running);
      this.callBytes -= bytes;
      if (this.waiting.length > 0) this.advance();
    });
    this.calls.add(running);
  }

  private async answer(call: RpcCall): Promise<void> {
    const { socket } = this;
    try {
      const reply = await this.dispatcher.answer(this.peer, call);
      if (socket.writable) socket.write(reply);
    } catch {
      if (socket.writable) socket.end(seal(accept(call, Accepted.GARBAGE_ARGS)), () => socket.destroy());
    }
  }
}
