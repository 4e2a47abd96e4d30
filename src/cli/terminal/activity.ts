// Tells a person that work which has nothing to count is still going on.
import { Worker } from 'node:worker_threads';

export const CLEAR_LINE = '\r\x1b[K';

const [UNSEEN, DRAWING, SHOWN, OVER] = [0, 1, 2, 3];

// The clock runs in a thread of its own, since SQLite can block the main thread for a long time.
const CLOCK = `
const { state, label } = process.getBuiltinModule('node:worker_threads').workerData;
for (let seconds = 1, last = ${UNSEEN}; ; seconds++, last = ${SHOWN}) {
  Atomics.wait(state, 0, last, 1000);
  if (Atomics.compareExchange(state, 0, last, ${DRAWING}) !== last) break;
  try {
    process.getBuiltinModule('node:fs').writeSync(2, label + ' ' + seconds + ' s');
  } finally {
    Atomics.store(state, 0, ${SHOWN});
    Atomics.notify(state, 0);
  }
}`;

let current: Int32Array | undefined;

/** On a terminal, shows `label` and the seconds that pass, from the first on, until something else is printed. */
export function showActivity(label: string): void {
  endActivity();
  if (!process.stderr.isTTY) return;
  current = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  const workerData = { state: current, label: CLEAR_LINE + label };
  // The work matters more than its clock.
  new Worker(CLOCK, { eval: true, execArgv: [], workerData }).on('error', () => {}).unref();
  process.once('exit', endActivity);
}

export function endActivity(): void {
  const state = current;
  if (!state) return;
  current = undefined;
  process.off('exit', endActivity);
  for (;;) {
    Atomics.wait(state, 0, DRAWING);
    const last = Atomics.load(state, 0);
    if (last === DRAWING || Atomics.compareExchange(state, 0, last, OVER) !== last) continue;
    Atomics.notify(state, 0);
    if (last === SHOWN) process.stderr.write(CLEAR_LINE);
    return;
  }
}
