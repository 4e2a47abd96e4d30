import { createInterface } from 'node:readline';
import { CLEAR_LINE, endActivity } from './activity.js';

const PROGRESS_INTERVAL_MS = 100;
const BAR_WIDTH = 20;

/** Whether a person is there to answer. */
export function canAsk(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}

/** Anything but yes is no, the end of input too. */
export async function confirm(question: string): Promise<boolean> {
  endActivity();
  process.stderr.write(`${question} [y/N] `);
  const answers = createInterface({ input: process.stdin, terminal: false });
  try {
    for await (const answer of answers) return /^y(es)?$/i.test(answer.trim());
    return false;
  } finally {
    answers.close();
  }
}

function bar(done: number, total: number): string {
  const filled = Math.min(BAR_WIDTH, Math.floor((done / total) * BAR_WIDTH));
  return `[${'#'.repeat(filled).padEnd(BAR_WIDTH)}] `;
}

/** Shows a count on a terminal, with a bar if it has a total, for as long as `work` takes. `clear` makes way for output. */
export async function withProgress<T>(
  label: string,
  work: (onProgress: (done: number, total?: number) => void, clear: () => void) => Promise<T>,
  format: (amount: number) => string = String,
): Promise<T> {
  let shownAt = Date.now();
  let shown = false;
  const clear = (): void => {
    endActivity();
    if (shown) process.stderr.write(CLEAR_LINE);
    shown = false;
  };
  try {
    return await work((done, total) => {
      if (!process.stderr.isTTY || Date.now() - shownAt < PROGRESS_INTERVAL_MS) return;
      endActivity();
      shownAt = Date.now();
      shown = true;
      const amount = total ? `${bar(done, total)}${format(done)} of ${format(total)}` : format(done);
      process.stderr.write(`${CLEAR_LINE}${label} ${amount}`);
    }, clear);
  } finally {
    clear();
  }
}
