import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { scratchDirectory } from '../../../test/support/differences.js';
import { mergeText } from './merge.js';

const bytes = (text: string) => Buffer.from(text, 'latin1');
const lines = (letters: string) => letters.replace(/./g, '$&\n');

function merge(base: string, ours: string, theirs: string) {
  const result = mergeText(bytes(base), bytes(ours), bytes(theirs));
  return 'merged' in result ? result.merged.toString('latin1') : result.conflicts;
}

test('edits to different lines are both kept, byte for byte', () => {
  expect(merge('a\r\n\xff\nb\nc', 'A\r\n\xff\nb\nc', 'a\r\n\xff\nb\n\xfe')).toBe('A\r\n\xff\nb\n\xfe');
});

test('an edit made on both sides is kept once, even among repeated lines', () => {
  expect(merge(lines('abxxxcd'), lines('AbxxxxcD'), lines('abxxxxcd'))).toBe(lines('AbxxxxcD'));
  expect(merge(lines('abxxxc'), lines('Abxxc'), lines('abxxc'))).toBe(lines('Abxxc'));
});

test("conflicts are given as lines of the project's file", () => {
  expect(merge(lines('abcdefg'), lines('abXdeYg'), lines('12abPQdeZg'))).toEqual([
    { from: 5, to: 6 },
    { from: 9, to: 9 },
  ]);
});

test('an edit to lines that the project deleted conflicts at a line that exists', () => {
  expect(merge(lines('abc'), lines('abX'), lines('ab'))).toEqual([{ from: 2, to: 2 }]);
  expect(merge(lines('a'), lines('X'), '')).toEqual([{ from: 1, to: 1 }]);
});

test('binary contents changed on both sides are never merged', () => {
  expect(merge(lines('a\0c'), lines('A\0c'), lines('a\0C'))).toEqual([{ from: 1, to: 3 }]);
});

test('random edits merge or conflict as with git merge-file', () => {
  const directory = scratchDirectory();
  const base = Array.from({ length: 30 }, (_, i) => `line ${i}\n`);
  const edits = fc.array(fc.tuple(fc.nat(30), fc.nat(2), fc.constantFrom('', 'x', 'xy', 'z')), { maxLength: 3 });
  const edited = edits.map((list) => {
    const copy = [...base];
    for (const [at, count, added] of list) copy.splice(at, count, ...[...added].map((word) => `${word} ${at}\n`));
    return copy.join('');
  });
  const agrees = fc.property(edited, edited, (ours, theirs) => {
    for (const [name, text] of Object.entries({ base: base.join(''), ours, theirs }))
      writeFileSync(join(directory, name), text);
    const git = spawnSync('git', ['merge-file', '-p', 'ours', 'base', 'theirs'], {
      cwd: directory,
      encoding: 'latin1',
    });
    expect(merge(base.join(''), ours, theirs)).toEqual(git.status === 0 ? git.stdout : expect.any(Array));
  });
  fc.assert(agrees, { seed: 11, numRuns: 200 });
});

test('edits far apart in one endlessly repeated line merge', () => {
  const filler = 'same\n'.repeat(100_000);
  const merged = merge(`a\n${filler}b\n${filler}c\n`, `A\n${filler}b\n${filler}C\n`, `a\n${filler}B\n${filler}c\n`);
  expect(merged === `A\n${filler}B\n${filler}C\n`).toBe(true);
});

test('a rewrite too tangled to search conflicts with an edit inside it', () => {
  const numbers = Array.from({ length: 20_000 }, (_, i) => `${i}\n`);
  const theirs = numbers.with(10_000, 'edited\n').join('');
  expect(merge(numbers.join(''), numbers.toReversed().join(''), theirs)).toEqual([{ from: 1, to: 20_000 }]);
});
