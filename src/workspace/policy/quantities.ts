import durationInMs from 'parse-duration';
import { SluiceError } from '../../base/errors.js';

const MAX_LENGTH = 64;
const NUMBER = String.raw`(?:\d+(?:\.\d+)?|\.\d+)`;
const SIZE = new RegExp(String.raw`^(${NUMBER})\s*(?:([kmgtp])(i?)(b?)|b|bytes?)?$`, 'i');
const BARE_NUMBER = new RegExp(`^${NUMBER}$`);
const DURATION_TERM = new RegExp(String.raw`${NUMBER}\s*\p{L}+\s*`, 'gu');
const POWERS = 'kmgtp';

/** A point that is a fraction in some countries and groups thousands in others. */
export const AMBIGUOUS_POINT = /(?<![\d.])[1-9]\d{0,2}\.\d{3}(?!\d)/;

/** Bytes. `1GB` is 10^9, `1GiB` is 2^30, and so is `1G`, as Docker means it. Letter case says nothing. */
export function parseSize(value: string | number, what: string): number {
  const { text, refuse } = quantity(value, what, 'Write a size such as 500MB, 1.5GiB or a number of bytes.');
  const [, number, multiple, binary, byte] = SIZE.exec(text) ?? [];
  if (number === undefined) throw refuse('is not a size');
  if (!multiple && !Number.isInteger(Number(number))) throw refuse('is not a whole number of bytes');
  const power = multiple ? POWERS.indexOf(multiple.toLowerCase()) + 1 : 0;
  const bytes = Math.round(Number(number) * (byte && !binary ? 1000 : 1024) ** power);
  if (!Number.isSafeInteger(bytes)) throw refuse('is too large: a size is less than 8PiB');
  return bytes;
}

/** Milliseconds, at least one. A bare number is seconds. */
export function parseDuration(value: string | number, what: string): number {
  const { text, refuse } = quantity(value, what, 'Write a duration such as 90s, 10m, 1h30m or 30d.');
  // The library passes over whatever it doesn't know, so it is given one term at a time.
  const spelled = BARE_NUMBER.test(text) ? `${text}s` : text;
  const terms = spelled.match(DURATION_TERM) ?? [];
  if (terms.length === 0 || terms.join('') !== spelled) throw refuse('is not a duration');
  let total = 0;
  for (const term of terms) {
    const ms = durationInMs(term);
    if (ms === null) throw refuse('has an unknown unit');
    total += ms;
  }
  if (total < 1) throw refuse('is too short: a duration is at least 1ms');
  if (total > (durationInMs('100 years') as number)) throw refuse('is too long: a duration is at most 100 years');
  return Math.round(total);
}

function quantity(
  value: string | number,
  what: string,
  cure: string,
): { text: string; refuse: (why: string) => SluiceError } {
  const text = String(value).trim();
  const refuse = (why: string): SluiceError =>
    new SluiceError('usage', `${what}: ${JSON.stringify(text.slice(0, MAX_LENGTH))} ${why}.`, cure);
  if (text.length > MAX_LENGTH) throw refuse(`goes on past ${MAX_LENGTH} characters`);
  if (text.startsWith('-')) throw refuse('is negative');
  if (/\d,\d/.test(text)) throw refuse('is ambiguous: the comma could mark a fraction or thousands');
  if (typeof value === 'string' && AMBIGUOUS_POINT.test(text)) {
    throw refuse('is ambiguous: the point could mark a fraction or thousands');
  }
  return { text, refuse };
}
