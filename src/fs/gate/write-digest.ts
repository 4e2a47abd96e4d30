import type { BackgroundHash, Hashing, RunningHash } from '../../base/hashing.js';

/** A larger file that wasn't written in order is logged without a hash. */
export const READ_BACK_LIMIT = 8 * 2 ** 20;

/** Such a file is still in memory at its close, and one call then hashes it for less than starting a hash costs. */
const HASHED_AT_CLOSE = 65_536;

type ReadAll = (into: Uint8Array) => Promise<unknown>;

/** Follows the writes to one open file, so that its hash is usually known at close without reading it again. */
export class WriteDigest {
  /** How many open handles share this. */
  users = 0;
  private hash: RunningHash | undefined;
  private background: BackgroundHash | undefined;
  /** How much of the file, from its start, was written in order; -1 once a write has come out of order. */
  private hashed = 0;

  constructor(private readonly hashing: Hashing) {}

  /** True if the file has grown so that its hash needs a `restart`. */
  wrote(offset: number, data: Uint8Array): boolean {
    if (offset !== this.hashed) {
      this.invalidate();
      return false;
    }
    this.hashed += data.length;
    if (this.hashed <= HASHED_AT_CLOSE) return false;
    if (offset === 0) this.hash = this.hashing.start();
    (this.background ?? this.hash)?.update(data);
    if (!this.hash && !this.background) return offset <= HASHED_AT_CLOSE;
    return offset < READ_BACK_LIMIT && this.hashed >= READ_BACK_LIMIT && this.hashed < 2 * READ_BACK_LIMIT;
  }

  /** Hashes what is stored. A large file's hash goes to another thread, which a running one can't. */
  async restart(readAll: ReadAll): Promise<void> {
    const bytes = new Uint8Array(this.hashed);
    await readAll(bytes);
    if (bytes.length >= READ_BACK_LIMIT) this.background = this.hashing.startInBackground?.();
    if (!this.background && this.hash) return;
    if (!this.background) this.hash = this.hashing.start();
    (this.background ?? this.hash)?.update(bytes);
  }

  resized(size: number): void {
    if (size >= this.hashed && size > 0) return;
    this.invalidate();
    if (size === 0) this.hashed = 0;
  }

  invalidate(): void {
    this.background?.abandon();
    this.hash = this.background = undefined;
    this.hashed = -1;
  }

  async finish(size: number, readAll: ReadAll): Promise<string | undefined> {
    const running = this.hashed === size ? (this.background ?? this.hash) : undefined;
    const digest = running?.digest('hex');
    this.invalidate();
    if (digest !== undefined || size > READ_BACK_LIMIT) return digest;
    const bytes = new Uint8Array(size);
    await readAll(bytes);
    return this.hashing.of(bytes);
  }
}
