import prettyBytes from 'pretty-bytes';
import { printable } from '../src/cli/terminal/escape.js';

// React keeps markup from acting. These also spell out escape codes, and what hides or reorders text.
export { printable, printableName } from '../src/cli/terminal/escape.js';

/** Like `printable`, but lines and tabs stay. */
export const printableText = (text: string): string => text.replace(/[^\n\t]+/g, printable);

export const bytes = (size: number): string => prettyBytes(size, { binary: true });

export const count = (amount: number, noun: string): string =>
  `${amount.toLocaleString('en')} ${noun}${amount === 1 ? '' : 's'}`;

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

/** With its day, unless that is today. */
export function when(time: number | string): string {
  const date = new Date(time);
  return `${date.toDateString() === new Date().toDateString() ? '' : `${DAY.format(date)} `}${TIME.format(date)}`;
}
