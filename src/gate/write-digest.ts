import type { Hashing, RunningHash } from '../vfs/hashing.js';

/** A larger file that wasn't written in order is logged without a hash. */
const READ_BACK_LIMIT = 8 * 2 ** 20;

/** Follows the writes to one open file, so that its hash is usually known at close without reading it again. */
export class WriteDigest {
  /** How many open handles share this. */
  users = 0;
  private hash: RunningHash | undefined;
  /** How much of the file, from its start, the hash has seen; -1 once a write has come out of order. */
  private hashed = 0;

  constructor(private readonly hashing: Hashing) {}

  wrote(offset: number, data: Uint8Array): void {
    if (offset !== this.hashed) {
      this.spoil();
      return;
    }
    this.hash ??= this.hashing.start();
    this.hash.update(data);
    this.hashed += data.length;
  }

  resized(size: number): void {
    if (size >= this.hashed && size > 0) return;
    this.spoil();
    if (size === 0) this.hashed = 0;
  }

  spoil(): void {
    this.hash = undefined;
    this.hashed = -1;
  }

  async finish(size: number, readAll: (into: Uint8Array) => Promise<unknown>): Promise<string | undefined> {
    const running = this.hashed === size ? (this.hash ?? this.hashing.start()) : undefined;
    this.spoil();
    if (running) return running.digest('hex');
    if (size > READ_BACK_LIMIT) return undefined;
    const bytes = new Uint8Array(size);
    await readAll(bytes);
    return this.hashing.of(bytes);
  }
}
