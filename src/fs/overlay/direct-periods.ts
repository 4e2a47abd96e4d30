// A direct run's changes are stored with the time of their import, though they may be as old as the run.
import type { Store } from '../store/store.js';

const KEY = 'direct-periods';
/** Beyond this the oldest periods are joined, which can only make a change look older. */
const PERIODS_KEPT = 1000;
const NS_PER_MS = 1_000_000n;

/** From a run's start until it was imported, in Unix milliseconds. */
type Period = readonly [from: number, until: number];

const readPeriods = async (store: Store): Promise<Period[]> => (await store.setting<Period[]>(KEY)) ?? [];

/** Call once all of the run's changes have been stored. */
export async function noteDirectPeriod(store: Store, startedAt: number): Promise<void> {
  const periods: Period[] = [...(await readPeriods(store)), [startedAt, Date.now() + 1]];
  const [first, second] = periods;
  if (first && second && periods.length > PERIODS_KEPT) periods.splice(0, 2, [first[0], second[1]]);
  await store.saveSetting(KEY, periods);
}

/** The earliest time at which a change that was stored at `storedAtNs` can have been made. */
export async function earliestMadeNs(store: Store, storedAtNs: bigint): Promise<bigint> {
  const at = Number(storedAtNs / NS_PER_MS);
  const periods = await store.transactor.run('read', () => readPeriods(store));
  const period = periods.find(([from, until]) => from <= at && at <= until);
  return period ? BigInt(period[0]) * NS_PER_MS : storedAtNs;
}
