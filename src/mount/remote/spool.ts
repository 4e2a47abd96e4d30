import { randomUUID } from 'node:crypto';
import { type FileHandle, open, unlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { FsError } from '../../base/errors.js';
import type { Source } from '../../client/sources.js';

/** For all the files that one mount has open for writing. */
const MAX_SPOOLED_BYTES = 16 * 2 ** 30;

export interface SpoolBudget {
  used: number;
}

/** The local copy of a file that is open for writing. It has no name, so a crash leaves nothing behind. */
export class Spool {
  /** The first byte that differs from what the gateway holds, if any does. */
  dirtyFrom: number | undefined;
  /** So many bytes at the start are only on the gateway, and are a hole here. */
  unfetched: number;
  /** Every write since the last store was an O_APPEND one, so the new bytes belong at the end of any version. */
  onlyAppends = true;
  private charged = 0;

  private constructor(
    private readonly file: FileHandle,
    private readonly budget: SpoolBudget,
    public size: number,
  ) {
    this.unfetched = size;
  }

  /** For a file of which the gateway holds `size` bytes. */
  static async open(budget: SpoolBudget, size: number): Promise<Spool> {
    const path = join(tmpdir(), `sluice-spool-${randomUUID()}`);
    const file = await open(path, 'wx+', 0o600);
    await unlink(path);
    return new Spool(file, budget, size);
  }

  async read(offset: number, into: Uint8Array): Promise<number> {
    const count = Math.max(0, Math.min(into.length, this.size - offset));
    const { bytesRead } = await this.file.read(into, 0, count, offset);
    into.fill(0, bytesRead, count);
    return count;
  }

  async write(offset: number | 'end', data: Uint8Array): Promise<number> {
    const start = offset === 'end' ? this.size : offset;
    const size = Math.max(this.size, start + data.length);
    this.charge(size - this.unfetched);
    await this.copyIn(start, data);
    this.changed(start, size);
    this.onlyAppends &&= offset === 'end';
    return start;
  }

  /** `size` must be 0, or at least `unfetched`. */
  async truncate(size: number): Promise<void> {
    if (size === 0) this.unfetched = 0;
    this.charge(size - this.unfetched);
    await this.file.truncate(size);
    this.changed(size, size);
    this.onlyAppends = false;
  }

  /** Fills in the unfetched part. */
  async fill(pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<void> {
    this.charge(this.size);
    let offset = 0;
    for await (const piece of pieces) {
      await this.copyIn(offset, piece);
      offset += piece.length;
    }
    this.unfetched = 0;
  }

  from(start: number): Source {
    return { size: this.size - start, read: (offset, into) => this.read(start + offset, into) };
  }

  stored(): void {
    this.dirtyFrom = undefined;
    this.onlyAppends = true;
  }

  close(): Promise<void> {
    this.charge(0);
    return this.file.close();
  }

  private changed(from: number, size: number): void {
    this.dirtyFrom = Math.min(this.dirtyFrom ?? from, from, this.size);
    this.size = size;
  }

  private async copyIn(start: number, data: Uint8Array): Promise<void> {
    for (let done = 0; done < data.length; )
      done += (await this.file.write(data, done, data.length - done, start + done)).bytesWritten;
  }

  private charge(bytes: number): void {
    const used = this.budget.used + bytes - this.charged;
    if (used > MAX_SPOOLED_BYTES) throw new FsError('ENOSPC');
    [this.budget.used, this.charged] = [used, bytes];
  }
}
