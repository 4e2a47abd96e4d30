// Results go to standard output, and everything else to standard error.
import { errorCode, SluiceError } from '../../base/errors.js';
import { endActivity } from './activity.js';
import { printable, printableJson } from './escape.js';

const BATCH_LENGTH = 64 * 1024;
/** A longer cell overflows its column, so that one can't pad every row. */
const MAX_COLUMN_WIDTH = 120;

/** A reader that has left is no fault, so the command then ends quietly. */
export const outputFailure = (error: unknown): unknown =>
  errorCode(error) === 'EPIPE' ? new SluiceError('output-closed', 'The reader has gone.') : error;

/** Resolves once the reader has taken the data, so a slow one holds the writer back. */
export function write(data: string | Uint8Array): Promise<void> {
  endActivity();
  return new Promise((resolve, reject) => {
    process.stdout.write(data, (error) => {
      if (!error) resolve();
      else reject(outputFailure(error));
    });
  });
}

/** Prints lines that are already escaped. */
export async function printLines(lines: Iterable<string> | AsyncIterable<string>): Promise<void> {
  let batch = '';
  for await (const line of lines) {
    batch += `${line}\n`;
    if (batch.length < BATCH_LENGTH) continue;
    await write(batch);
    batch = '';
  }
  if (batch !== '') await write(batch);
}

export function print(text: string): Promise<void> {
  return write(`${printable(text)}\n`);
}

export function printJsonArray(items: readonly unknown[]): Promise<void> {
  const lines = items.map((item, i) => `  ${printableJson(item)}${i < items.length - 1 ? ',' : ''}`);
  return printLines(items.length === 0 ? ['[]'] : ['[', ...lines, ']']);
}

export function printTable(heading: string[], rows: string[][]): Promise<void> {
  const table = [heading, ...rows].map((row) => row.map(printable));
  const widths = heading.map((_, i) => table.reduce((widest, row) => Math.max(widest, row[i]?.length ?? 0), 0));
  const align = (row: string[]) =>
    row.map((cell, i) => cell.padEnd(Math.min(widths[i] ?? 0, MAX_COLUMN_WIDTH))).join('  ');
  return printLines(table.map((row) => align(row).trimEnd()));
}

/** Says something beside the results, with details indented below it. */
export function notice(text: string, details: readonly string[] = []): void {
  endActivity();
  process.stderr.write(`sluice: ${[text, ...details].map(printable).join('\n  ')}\n`);
}
