const SLAB_BYTES = 2 ** 18;
/** A little more than ever waits to be written. */
const SLABS_KEPT = 40;

/** Memory for chunks that wait to be written. A buffer each would cost more than the copy into it. */
export class Arena {
  private readonly slabs: ArrayBuffer[] = [];
  private slab: ArrayBuffer | undefined;
  private nextSlab = 0;
  private used = 0;

  /** Its bytes are whatever was there before. */
  allocate(length: number): Uint8Array {
    if (length > SLAB_BYTES) return new Uint8Array(length);
    if (!this.slab || this.used + length > SLAB_BYTES) {
      this.slab = this.slabs[this.nextSlab] ?? new ArrayBuffer(SLAB_BYTES);
      if (this.nextSlab < SLABS_KEPT) this.slabs[this.nextSlab++] = this.slab;
      this.used = 0;
    }
    this.used += length;
    return new Uint8Array(this.slab, this.used - length, length);
  }

  /** The latest allocation can grow where it is. The shorter view of it stays right. */
  extend(bytes: Uint8Array, length: number): Uint8Array | undefined {
    const start = bytes.byteOffset;
    if (bytes.buffer !== this.slab || start + bytes.length !== this.used || start + length > SLAB_BYTES)
      return undefined;
    this.used = start + length;
    return new Uint8Array(this.slab, start, length);
  }

  /** Nothing that was allocated is in use any more. */
  reuse(): void {
    this.slab = undefined;
    this.nextSlab = 0;
  }
}
