import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { SluiceError } from '../../base/errors.js';
import { HttpProblem } from './problems.js';

/** A body may take this many times as long as it may be silent. */
const TOTAL_TIME_FACTOR = 20;

const tooSlow = (): Error =>
  new HttpProblem(408, 'ETIMEDOUT', 'The body came too slowly.', 'Send it again.').with({ Connection: 'close' });

/** A request's bytes, once: bounded in size and time, and checked against `Content-Digest` before they end. */
export class RequestBody {
  /** Undefined for a chunked body. */
  readonly length: number | undefined;
  /** Set once all has been read. */
  sha256 = '';

  constructor(
    private readonly incoming: IncomingMessage,
    private readonly silenceMs: number,
  ) {
    const { 'content-length': length = 0, 'transfer-encoding': chunked } = incoming.headers;
    this.length = chunked ? undefined : Number(length);
  }

  /** Refuses at once what is declared to be too much. */
  pieces(limit: number, cure = 'Send less.'): AsyncGenerator<Buffer> {
    const tooLarge = (): Error => new SluiceError('EFBIG', `The body is over the limit of ${limit} bytes.`, cure);
    if ((this.length ?? 0) > limit) throw tooLarge();
    if ((this.incoming.headers['content-encoding'] ?? 'identity') !== 'identity')
      throw new HttpProblem(415, 'EINVAL', 'A body is taken as it is.', 'Send it without Content-Encoding.');
    return this.read(limit, tooLarge);
  }

  async whole(limit: number, cure?: string): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for await (const piece of this.pieces(limit, cure)) pieces.push(piece);
    return pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
  }

  private async *read(limit: number, tooLarge: () => Error): AsyncGenerator<Buffer> {
    const { incoming } = this;
    const hash = createHash('sha256');
    const deadline = Date.now() + TOTAL_TIME_FACTOR * this.silenceMs;
    for (let size = 0; ; ) {
      const piece = incoming.read() as Buffer | null;
      if (piece) {
        size += piece.length;
        if (size > limit) throw tooLarge();
        hash.update(piece);
        yield piece;
      } else if (incoming.complete && size >= (this.length ?? 0) && !incoming.readableAborted) break;
      else if (incoming.destroyed) throw new SluiceError('EINVAL', 'The body ended early.', 'Send it again.');
      else if (Date.now() > deadline || !(await this.arrival(this.silenceMs))) throw tooSlow();
    }
    const digest = hash.digest();
    const claimed = /\bsha-256=:([^:]*):/.exec(String(incoming.headers['content-digest'] ?? ''))?.[1];
    if (claimed !== undefined && !digest.equals(Buffer.from(claimed, 'base64')))
      throw new SluiceError('EINVAL', "The body's SHA-256 is not that of Content-Digest.", 'Send it again.');
    this.sha256 = digest.toString('hex');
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
