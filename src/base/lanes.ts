const LANES = 8;
const SMALL_BYTES = 2 ** 20;

/** Moves small files several at a time, and then larger ones singly, which keeps memory flat. It stops at a failure. */
export async function inLanes<T>(
  items: readonly T[],
  sizeOf: (item: T) => number,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const waiting = items.filter((item) => sizeOf(item) <= SMALL_BYTES).reverse();
  const lane = async (): Promise<void> => {
    for (let item = waiting.pop(); item !== undefined; item = waiting.pop()) await work(item);
  };
  const lanes = Array.from({ length: LANES }, () => lane().finally(() => waiting.splice(0)));
  for (const outcome of await Promise.allSettled(lanes)) if (outcome.status === 'rejected') throw outcome.reason;
  for (const item of items) if (sizeOf(item) > SMALL_BYTES) await work(item);
}
