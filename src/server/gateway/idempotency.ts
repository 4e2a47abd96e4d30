// The record of a request commits with its effect, so a retry finds both or neither, on any node.
import type { Store } from '../../fs/store/store.js';
import { REQUESTS, type RequestRow } from '../../fs/store/tables.js';
import { HttpProblem } from './problems.js';

const KEPT_MS = 24 * 3_600_000;
const PRUNED_AT_ONCE = 1024;

export const keyWasReused = (): HttpProblem =>
  new HttpProblem(422, 'EINVAL', 'This Idempotency-Key was used for another request.', 'Use a new key for each.');

/** `key` is a hash in hexadecimal. Only inside a transaction. */
export async function findRequest({ rows }: Store, key: string): Promise<RequestRow | undefined> {
  const row = await rows.get(REQUESTS, key);
  return row && row.expiresAt > Date.now() ? row : undefined;
}

/** Runs `work`, unless this request has been answered before. Only inside a transaction. */
export async function once<T>(store: Store, key: string, fingerprint: string, work: () => Promise<T>): Promise<T> {
  const earlier = await findRequest(store, key);
  if (earlier && earlier.fingerprint !== fingerprint) throw keyWasReused();
  if (earlier) return (JSON.parse(earlier.answer) as { result: T }).result;
  const result = await work();
  const { rows } = store;
  // Keys are spread evenly, so one request in 256 clearing its neighbours keeps up without an index on the time.
  if (key.endsWith('00')) {
    for (const old of await rows.scan(REQUESTS, { above: key, limit: PRUNED_AT_ONCE }))
      if (old.expiresAt <= Date.now()) await rows.delete(REQUESTS, old.key);
  }
  await rows.put(REQUESTS, { key, fingerprint, answer: JSON.stringify({ result }), expiresAt: Date.now() + KEPT_MS });
  return result;
}
