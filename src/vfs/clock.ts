import type { Timestamp } from './vfs.js';

const NSEC_PER_MS = 1e6;
let lastMs = 0;
let ticks = 0;

/** The wall clock. Calls within one millisecond differ, so that no two changes share a time. */
export function now(): Timestamp {
  const ms = Date.now();
  ticks = ms === lastMs ? Math.min(ticks + 1000, NSEC_PER_MS - 1) : 0;
  lastMs = ms;
  return { sec: Math.floor(ms / 1000), nsec: (ms % 1000) * NSEC_PER_MS + ticks };
}

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));
