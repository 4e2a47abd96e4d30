const PROGRESS_INTERVAL_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

/** Whether a person is there to answer. */
export function canAsk(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}

/** Anything but yes is no, the end of input too. */
export async function confirm(question: string): Promise<boolean> {
  const { createInterface } = await import('node:readline');
  process.stderr.write(`${question} [y/N] `);
  const answers = createInterface({ input: process.stdin, terminal: false });
  try {
    for await (const answer of answers) return /^y(es)?$/i.test(answer.trim());
    return false;
  } finally {
    answers.close();
  }
}

/** Shows a count on a terminal for as long as `work` takes. */
export async function withProgress<T>(
  label: string,
  work: (onProgress: (done: number, total?: number) => void) => Promise<T>,
  format: (amount: number) => string = String,
): Promise<T> {
  let shownAt = Date.now();
  let shown = false;
  try {
    return await work((done, total) => {
      if (!process.stderr.isTTY || Date.now() - shownAt < PROGRESS_INTERVAL_MS) return;
      shownAt = Date.now();
      shown = true;
      process.stderr.write(`${CLEAR_LINE}${label} ${format(done)}${total === undefined ? '' : ` of ${format(total)}`}`);
    });
  } finally {
    if (shown) process.stderr.write(CLEAR_LINE);
  }
}
