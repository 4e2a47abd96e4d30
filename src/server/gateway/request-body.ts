import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { SluiceError } from '../../base/errors.js';
import { HttpProblem } from './problems.js';
import type { BodyMemory } from './tenants/body-memory.js';

/** A body may take this many times as long as it may be silent. */
const TOTAL_TIME_FACTOR = 20;
/** And a millisecond more for so many bytes, so that a large one gets through a slow line. */
const SLOWEST_BYTES_PER_MS = 32;
/** So much of a body is read without asking for room, so that small requests never wait behind large ones. */
const FREE_BYTES = 2 ** 16;
/** What a reader of `pieces` collects before it writes. */
const STREAMING_BYTES = 2 ** 20;

/** Whose memory a body takes, and until when. */
interface Account {
  readonly memory: BodyMemory;
  readonly tenant: string;
  onEnd(release: () => void): void;
}

interface Restriction {
  readonly limit: number;
  readonly cure: string;
}

const tooLarge = (limit: number, cure: string): Error =>
  new SluiceError('EFBIG', `The body is over the limit of ${limit} bytes.`, cure);

const tooSlow = (): Error =>
  new HttpProblem(408, 'ETIMEDOUT', 'The body came too slowly.', 'Send it again.').with({ Connection: 'close' });

/** A request's bytes, once: bounded in size, time and memory, and checked against `Content-Digest` before they end. */
export class RequestBody {
  /** Undefined for a chunked body. */
  readonly length: number | undefined;
  /** Set once all has been read. */
  sha256 = '';
  private restriction: Restriction | undefined;

  constructor(
    private readonly incoming: IncomingMessage,
    private readonly silenceMs: number,
    private readonly account: Account,
  ) {
    const { 'content-length': length = 0, 'transfer-encoding': chunked } = incoming.headers;
    this.length = chunked ? undefined : Number(length);
  }

  /** A limit that holds whichever way the body is read. The lowest counts. */
  restrict(limit: number, cure: string): void {
    if ((this.length ?? 0) > limit) throw tooLarge(limit, cure);
    if (limit < (this.restriction?.limit ?? Infinity)) this.restriction = { limit, cure };
  }

  /** How long so much of a body may take, in milliseconds. */
  timeFor(bytes: number): number {
    return TOTAL_TIME_FACTOR * this.silenceMs + Math.ceil(bytes / SLOWEST_BYTES_PER_MS);
  }

  pieces(limit: number, cure?: string, held = STREAMING_BYTES): AsyncGenerator<Buffer> {
    return this.open(limit, held, cure);
  }

  async whole(limit: number, cure?: string): Promise<Buffer> {
    const most = this.length ?? limit;
    // One buffer, since a list of pieces would have to be copied, and tiny ones cost far more than their bytes.
    let bytes: Buffer = Buffer.alloc(0);
    let size = 0;
    for await (const piece of this.open(limit, most, cure)) {
      const end = size + piece.length;
      if (piece.length === this.length) bytes = piece;
      else {
        if (end > bytes.length) {
          const larger = Buffer.allocUnsafe(end > FREE_BYTES ? most : Math.min(most, FREE_BYTES));
          bytes.copy(larger, 0, 0, size);
          bytes = larger;
        }
        piece.copy(bytes, size);
      }
      size = end;
    }
    return bytes.subarray(0, size);
  }

  /** Refuses at once what is declared to be too much. `held` is how much of the body its reader keeps at a time. */
  private open(limit: number, held: number, cure = 'Send less.'): AsyncGenerator<Buffer> {
    this.restrict(limit, cure);
    if ((this.incoming.headers['content-encoding'] ?? 'identity') !== 'identity')
      throw new HttpProblem(415, 'EINVAL', 'A body is taken as it is.', 'Send it without Content-Encoding.');
    const { memory, tenant, onEnd } = this.account;
    if (!this.incoming.complete) onEnd(memory.begin(tenant));
    return this.read(this.restriction ?? { limit, cure }, held);
  }

  private async *read({ limit, cure }: Restriction, held: number): AsyncGenerator<Buffer> {
    const { incoming } = this;
    const hash = createHash('sha256');
    const start = Date.now();
    for (let size = 0; ; ) {
      const piece = incoming.read() as Buffer | null;
      if (piece) {
        size += piece.length;
        if (size > limit) throw tooLarge(limit, cure);
        if (size > FREE_BYTES && size - piece.length <= FREE_BYTES) await this.waitForRoom(held);
        hash.update(piece);
        yield piece;
      } else if (incoming.complete && size >= (this.length ?? 0) && !incoming.readableAborted) break;
      else if (incoming.destroyed) throw new SluiceError('EINVAL', 'The body ended early.', 'Send it again.');
      else if (Date.now() > start + this.timeFor(size) || !(await this.arrival(this.silenceMs))) throw tooSlow();
    }
    const digest = hash.digest();
    const claimed = /\bsha-256=:([^:]*):/.exec(String(incoming.headers['content-digest'] ?? ''))?.[1];
    if (claimed !== undefined && !digest.equals(Buffer.from(claimed, 'base64')))
      throw new SluiceError('EINVAL', "The body's SHA-256 is not that of Content-Digest.", 'Send it again.');
    this.sha256 = digest.toString('hex');
  }

  private async waitForRoom(bytes: number): Promise<void> {
    const { memory, tenant, onEnd } = this.account;
    const patience = new AbortController();
    const giveUp = (): void => patience.abort();
    const timer = setTimeout(giveUp, this.silenceMs);
    this.incoming.socket.once('close', giveUp);
    try {
      onEnd(await memory.take(tenant, bytes, patience.signal));
    } finally {
      clearTimeout(timer);
      this.incoming.socket.off('close', giveUp);
    }
  }

  /** Resolves to whether something happened in time. */
  private arrival(withinMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const finish = (isInTime: boolean): void => {
        clearTimeout(timer);
        this.incoming.off('readable', arrive).off('close', arrive);
        resolve(isInTime);
      };
      const arrive = (): void => finish(true);
      const timer = setTimeout(finish, withinMs, false);
      this.incoming.on('readable', arrive).on('close', arrive);
    });
  }
}
