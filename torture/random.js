import { createHash } from 'node:crypto';

/** The same numbers for the same seed, in every process. */
export function seeded(seed) {
  let count = 0;
  const fraction = () => createHash('sha256').update(`${seed} ${count++}`).digest().readUInt32BE() / 2 ** 32;
  const below = (limit) => Math.floor(fraction() * limit);
  return { fraction, below, pick: (items) => items[below(items.length)] };
}
