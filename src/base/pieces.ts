/** Pieces of that size, but for the last. A yielded buffer is overwritten by the next one. */
export async function* inPiecesOf<Given>(
  size: number,
  source: AsyncIterable<Given> | Iterable<Given>,
  toBytes: (given: Given) => Uint8Array,
): AsyncGenerator<Uint8Array<ArrayBuffer>> {
  const buffer = Buffer.allocUnsafe(size);
  let filled = 0;
  for await (const given of source) {
    for (let rest = toBytes(given); rest.length > 0; ) {
      const count = Math.min(rest.length, size - filled);
      buffer.set(rest.subarray(0, count), filled);
      [filled, rest] = [(filled + count) % size, rest.subarray(count)];
      if (filled === 0) yield buffer;
    }
  }
  if (filled > 0) yield buffer.subarray(0, filled);
}
