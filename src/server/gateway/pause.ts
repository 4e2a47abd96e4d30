import { setTimeout as sleep } from 'node:timers/promises';

/** Resolves to false, and at once, when the signal aborts. */
export const pause = (ms: number, signal: AbortSignal): Promise<boolean> =>
  sleep(ms, true, { signal }).catch(() => false);
