import { FsError } from './errors.js';

export interface Timestamp {
  readonly sec: number;
  readonly nsec: number;
}

/** When a file was last read and written: Unix seconds, and the nanoseconds after them. */
export interface FileTimes {
  readonly atime: number;
  readonly atimeNsec: number;
  readonly mtime: number;
  readonly mtimeNsec: number;
}

const NSEC_PER_MS = 1e6;
/** As far from 1970 as a Date reaches. */
const MAX_SECONDS = 8.64e12;
let lastMs = 0;
let ticks = 0;

/** The wall clock. Calls within one millisecond differ, so that no two changes share a time. */
export function now(): Timestamp {
  const ms = Date.now();
  ticks = ms === lastMs ? Math.min(ticks + 1000, NSEC_PER_MS - 1) : 0;
  lastMs = ms;
  return { sec: Math.floor(ms / 1000), nsec: (ms % 1000) * NSEC_PER_MS + ticks };
}

/** A time out of range becomes the nearest one in it, as on Linux's own filesystems. */
export function clampTime({ sec, nsec }: Timestamp): [sec: number, nsec: number] {
  if (nsec >= 1000 * NSEC_PER_MS) throw new FsError('EINVAL');
  return Math.abs(sec) < MAX_SECONDS ? [sec, nsec] : [Math.sign(sec) * MAX_SECONDS, 0];
}

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

export const isoTime = (ms: number | null): string | null => (ms === null ? null : new Date(ms).toISOString());

export const mtimeMsOf = ({ mtime, mtimeNsec }: Pick<FileTimes, 'mtime' | 'mtimeNsec'>): number =>
  mtime * 1000 + mtimeNsec / NSEC_PER_MS;

/** Of the times that are set. */
export function earliest(...times: (number | null | undefined)[]): number | null {
  const set = times.filter((time) => typeof time === 'number');
  return set.length > 0 ? Math.min(...set) : null;
}
