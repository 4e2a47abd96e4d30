// Record marking (RFC 5531, section 11): how messages are told apart on a TCP stream.
import { MAX_TRANSFER } from './protocol.js';
import { Malformed } from './xdr.js';

export const MARK_SIZE = 4;
export const LAST_FRAGMENT = 2 ** 31;
/** The largest WRITE, with room for its headers. */
export const MAX_RECORD = MAX_TRANSFER + 4096;
const MAX_FRAGMENTS = 1024;

/** Puts records together from whatever pieces arrive. */
export class RecordReader {
  private readonly mark = Buffer.alloc(MARK_SIZE);
  /** What is being filled: the mark, or the fragment that it announced. */
  private target = this.mark;
  private filled = 0;
  private isLast = false;
  private fragments: Buffer[] = [];
  private size = 0;

  /** Yields the records that `piece` completes. Throws at the mark of one that would be too large. */
  *take(piece: Buffer): Generator<Buffer> {
    for (let at = 0; ; ) {
      const count = at < piece.length ? piece.copy(this.target, this.filled, at) : 0;
      at += count;
      this.filled += count;
      if (this.filled < this.target.length) return;
      this.filled = 0;
      if (this.target === this.mark) {
        this.beginFragment();
        continue;
      }
      this.target = this.mark;
      if (this.isLast) yield this.endRecord();
    }
  }

  private beginFragment(): void {
    const mark = this.mark.readUInt32BE(0);
    this.isLast = mark >= LAST_FRAGMENT;
    this.size += mark % LAST_FRAGMENT;
    if (this.size > MAX_RECORD) throw new Malformed(`a record is longer than ${MAX_RECORD} bytes`);
    if (this.fragments.length === MAX_FRAGMENTS) throw new Malformed(`a record has over ${MAX_FRAGMENTS} fragments`);
    this.target = Buffer.allocUnsafe(mark % LAST_FRAGMENT);
    this.fragments.push(this.target);
  }

  private endRecord(): Buffer {
    const { fragments } = this;
    this.fragments = [];
    this.size = 0;
    return fragments.length === 1 ? (fragments[0] as Buffer) : Buffer.concat(fragments);
  }
}
