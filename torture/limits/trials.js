// Each trial is a process of its own, so that its memory can be capped and measured.
import { join } from 'node:path';
import { ROOT } from '../../scripts/commands.js';
import { Place } from '../place.js';
import { GROWTH } from './growth.js';
import { PAST } from './past.js';

const HEAP_MEBIBYTES = 768;
const MAX_PEAK_MEBIBYTES = 1024;
/** Of processor time, which a busy machine doesn't stretch. */
const MAX_REFUSAL_MS = 5000;
/** For ten times the size. Linear growth gives 10, and quadratic 100. */
const MAX_GROWTH = 30;

export const LIMITS = [...Object.keys(PAST), ...Object.keys(GROWTH)];

/** Prints the figures of a limit, and yields for each its failure, or nothing. */
export async function* tried(name, seed) {
  const place = new Place(seed);
  try {
    const child = [`--max-old-space-size=${HEAP_MEBIBYTES}`, join(ROOT, 'torture/limits/child.js'), name];
    const { status, lines = [], errors } = await place.start(child).ended.catch(({ message }) => ({ errors: message }));
    if (status !== 0) yield new Error(`${name}: ${errors.slice(0, 2000)}`);
    for (const { what, refusalMs = 0, growth = 0, text, peak } of lines.map((line) => JSON.parse(line))) {
      const figures = `${what}: ${text}, ${peak} MiB at the peak`;
      console.log(`  ${figures}`);
      const holds = refusalMs <= MAX_REFUSAL_MS && growth <= MAX_GROWTH && peak <= MAX_PEAK_MEBIBYTES;
      yield holds ? undefined : new Error(`Too slow or too large: ${figures}`);
    }
  } finally {
    await place.remove();
  }
}
