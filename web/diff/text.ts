import type { Side } from '../../src/server/ui/protocol.js';
import { printableText } from '../words.js';

export const textOf = (side: Side | null): string => (side?.kind === 'text' ? side.text : '');

const hasBareLineFeed = (text: string): boolean => /(?<!\r)\n/.test(text);

export const isCrlf = (text: string): boolean => text.includes('\n') && !hasBareLineFeed(text);

export function hasHiddenCharacters(text: string): boolean {
  const plain = isCrlf(text) ? text.replaceAll('\r\n', '\n') : text;
  return printableText(plain) !== plain;
}

/** CRLF endings are left out only if both texts have no others, since otherwise they may be all that differs. */
export function withPlainEndings(first: string, second: string): [string, string] {
  if (hasBareLineFeed(first) || hasBareLineFeed(second)) return [first, second];
  return [first.replaceAll('\r\n', '\n'), second.replaceAll('\r\n', '\n')];
}

export type Span = readonly [start: number, end: number];

/** Where `line` differs from `other`, widened to whole words. Nothing if they have no start or end in common. */
export function changedSpan(line: string, other: string): Span | undefined {
  const shorter = Math.min(line.length, other.length);
  // A surrogate counts as part of a word, so that no pair is cut.
  const isInWord = (at: number): boolean => /[\w\u0080-\uffff]/.test(line.charAt(at));
  let [start, tail] = [0, 0];
  while (start < shorter && line[start] === other[start]) start++;
  while (start + tail < shorter && line.at(-1 - tail) === other.at(-1 - tail)) tail++;
  let end = line.length - tail;
  while (isInWord(start - 1) && isInWord(start)) start--;
  while (isInWord(end - 1) && isInWord(end)) end++;
  return (line.slice(0, start) + line.slice(end)).trim() === '' ? undefined : [start, end];
}
