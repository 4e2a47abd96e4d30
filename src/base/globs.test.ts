import { expect, test } from 'vitest';
import { Glob } from './globs.js';

// By backtracking, each miss would take longer than any test may.
test.each([
  ['*a*a*a*a*a*a*a*a*b', 'a'.repeat(254)],
  ['(a+)+b', 'a'.repeat(254)],
  [`${'{a,a}'.repeat(60)}b`, 'a'.repeat(60)],
  ['**/a/**/a/**/a/**/a/**/b', 'a/'.repeat(2000)],
  ['x!(*a*a*a*a*a*a*c)b', `x${'a'.repeat(250)}`],
])('no name makes the glob %s slow', (text, start) => {
  const glob = new Glob(text);
  expect([glob.matches(`${start}b`), glob.matches(`${start}c`)]).toEqual([true, false]);
});
