// The thread behind `thread.ts`. It hashes what appears in a ring of shared memory.
import { createHash } from 'node:crypto';
import { workerData } from 'node:worker_threads';

const { ring, counts, lengths } = workerData as { ring: Uint8Array; counts: Int32Array; lengths: Int32Array };
const [GIVEN, TAKEN] = [0, 1];
const slotBytes = ring.length / lengths.length;
const hash = createHash('sha256');

for (let next = 0, isLast = false; !isLast; next++) {
  Atomics.wait(counts, GIVEN, next);
  const slot = next % lengths.length;
  const length = lengths[slot] as number;
  isLast = length === 0;
  if (isLast) ring.set(hash.digest());
  else hash.update(ring.subarray(slot * slotBytes, slot * slotBytes + length));
  Atomics.store(counts, TAKEN, next + 1);
  Atomics.notify(counts, TAKEN);
}
