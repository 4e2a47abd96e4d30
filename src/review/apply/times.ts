import type { Plan } from './plan.js';

/** The files of one apply lie within this span, and as far apart as that allows, up to a millisecond. */
const SPAN_MS = 50;
const LEAST_STEP_MS = 0.002;

/**
 * The modification time of each placed file, by path. Build tools go by times, so two things must hold. A changed source
 * is newer than anything built on the host before, so it gets today's time. And the files keep the order that they had in
 * the workspace, so what was stale there is stale here.
 */
export function timesFor({ placements, keepsTime }: Plan, nowMs: number): Map<string, number> {
  const movable = placements.filter(({ path }) => !keepsTime.has(path));
  // A merge is newer than anything that the workspace has built.
  const timeOf = ({ mtimeMs }: (typeof placements)[number]): number => mtimeMs ?? Number.MAX_VALUE;
  const firstChange = movable.reduce((first, each) => (each.replaces ? Math.min(first, timeOf(each)) : first), nowMs);
  const order = [...new Set(movable.map(timeOf).filter((time) => time >= firstChange))].sort((a, b) => a - b);
  const step = Math.max(LEAST_STEP_MS, Math.min(1, SPAN_MS / order.length));
  const moved = new Map(order.map((time, rank) => [time, nowMs + rank * step]));
  return new Map(
    placements.map((each) => [
      each.path,
      (keepsTime.has(each.path) ? each.mtimeMs : moved.get(timeOf(each))) ?? each.mtimeMs ?? nowMs,
    ]),
  );
}
