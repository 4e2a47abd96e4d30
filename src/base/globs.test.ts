import fc from 'fast-check';
import picomatch from 'picomatch';
import { expect, test } from 'vitest';
import { Glob } from './globs.js';

// By backtracking, each miss would take longer than any test may.
test.each([
  ['*a*a*a*a*a*a*a*a*b', 'a'.repeat(254)],
  ['(a+)+b', 'a'.repeat(254)],
  [`${'{a,a}'.repeat(60)}b`, 'a'.repeat(60)],
  ['**/a/**/a/**/a/**/a/**/b', 'a/'.repeat(2000)],
  [`${'+('.repeat(30)}a${')'.repeat(30)}b`, 'a'.repeat(254)],
  ['x!(*a*a*a*a*a*a*c)b', `x${'a'.repeat(250)}`],
])('no name makes the glob %s slow', (text, start) => {
  // In brackets, the last letter is no plain text that could be compared first.
  for (const glob of [new Glob(text), new Glob(text.replace(/b$/, '[b]'))])
    expect([glob.matches(`${start}b`), glob.matches(`${start}c`)]).toEqual([true, false]);
});

const words = (list) => fc.constantFrom(...list.split(' '));
const joined = (part, maxLength, between = '', minLength = 1) =>
  fc.array(part, { minLength, maxLength }).map((parts) => parts.join(between));

// Ranges and POSIX classes are tried apart, since next to them picomatch takes a dot for any character.
const character = words('a a a b b . ? [ab] [^a] [a-c] [a-c]+ {a} \\( \\[ é $ a+ a,b');
const { name } = fc.letrec((tie) => ({
  piece: fc.oneof(
    { maxDepth: 2 },
    { weight: 5, arbitrary: character },
    joined(tie('choice'), 3, ',', 2).map((choices) => `{${choices}}`),
    fc.tuple(words('( @( +( *( ?( !('), joined(tie('name'), 2, '|')).map(([open, choices]) => `${open}${choices})`),
  ),
  name: fc.oneof(
    joined(tie('piece'), 2),
    fc.tuple(words('* a* .* **a'), tie('piece'), words('* a *b')).map((parts) => parts.join('')),
  ),
  choice: fc.oneof(tie('name'), words('* a/b a/* a/**/b a/** **/a')),
}));
const segment = fc.oneof({ weight: 2, arbitrary: name }, words('* ** ** a'));
/** For picomatch alone, `a/**` followed by a group that may be empty matches `a`. */
const endsInNothing = ([last, before]) => before === '**' && /[({]/.test(last) && new Glob(last).matches('');
const glob = fc
  .array(segment, { minLength: 1, maxLength: 3 })
  .filter((segments) => !endsInNothing(segments.toReversed()))
  .map((segments) => segments.join('/'))
  // No caller lets `(?` through, and `..` would make a range.
  .filter((text) => !/(?<!\\)\(\?|\.\./.test(text));

const NAMES = ['a', 'b', 'aa', 'ab', 'ba', 'aab', 'a.b', '.a', 'a2', 'é', 'a\nb', '[ab]', '{a}', '(', 'a+', 'a,b'];
const below = (directories, names) => directories.flatMap((directory) => names.map((each) => `${directory}/${each}`));
const PATHS = [...NAMES, ...below(NAMES.slice(0, 8), NAMES), ...below(['a/a', 'a/b', 'b/.a', 'a/b/a'], NAMES)];

function expectSameAsPicomatch(text) {
  // Without the last option, picomatch takes a repeated group that would be slow for plain text.
  const options = { dot: true, flags: 's', nonegate: true, fastpaths: false, maxExtglobRecursion: false };
  const [ours, theirs] = [new Glob(text), picomatch.makeRe(text, options)];
  const matched = PATHS.filter((path) => ours.matches(path));
  expect(matched, text).toEqual(PATHS.filter((path) => theirs.test(path)));
  return matched.length;
}

test('a glob matches what picomatch says it does', () => {
  let useful = 0;
  const agrees = fc.property(glob, (text) => {
    if (expectSameAsPicomatch(text) > 0) useful++;
  });
  fc.assert(agrees, { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 2000) });
  expect(useful).toBeGreaterThan(500);
});

test.each(
  './a a/**/** */** a*/** **{a,b} {**,b} {,a}b a?(/**) !(a/**) !(*a).b a|b (a)?b +(a)?b "a"* a"b" [[:alpha:]] a{1..3} [(] ( [ab'.split(
    ' ',
  ),
)('so does the less usual %s', (text) => void expectSameAsPicomatch(text));
