// A case is a policy, as a value and as a file that may be damaged, and paths for its rules to judge.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createContext, Script } from 'node:vm';
import fc from 'fast-check';
import picomatch from 'picomatch';
import { SluiceError } from '../../dist/base/errors.js';
import { Glob } from '../../dist/base/globs.js';
import { OPS } from '../../dist/fs/policy/policy.js';
import { Rules } from '../../dist/fs/policy/rules.js';
import { readPolicyFile } from '../../dist/workspace/policy/file.js';
import { parsePolicy } from '../../dist/workspace/policy/input.js';
import { parseDuration, parseSize } from '../../dist/workspace/policy/quantities.js';
import { damage, damaged } from './damage.js';

/** It only ends a case that hangs, which no timer could. */
const PATIENCE_MS = 20_000;
const PICOMATCH = { dot: true, flags: 's', nonegate: true, fastpaths: false };
/** Out of place, these leak into its regular expression. globs.test.ts compares them where they are well formed. */
const ODD_IN_PICOMATCH = /[(|"]|\[.*[[/{]|\.\.|\*\*\*|[{,].*\*\*|\*\*\/?[{,]|\+\+/;
const SIZES = { '': 1, b: 1, kB: 1e3, KiB: 2 ** 10, M: 2 ** 20, gb: 1e9, ' TiB': 2 ** 40 };
const DURATIONS = { ms: 1, s: 1e3, m: 6e4, ' minutes': 6e4, h: 36e5, d: 864e5, w: 6048e5 };

const mostly = (common, rare) => fc.oneof({ weight: 15, arbitrary: common }, rare);
const text = (pieces, maxLength, between = '') =>
  fc.array(pieces, { minLength: 1, maxLength, size: 'max' }).map((parts) => parts.join(between));
const words = (list) => fc.constantFrom(...list.split(' '));
const orJunk = (value) => fc.oneof({ weight: 60, arbitrary: value }, fc.jsonValue({ maxDepth: 2 }));

const { piece } = fc.letrec((tie) => ({
  piece: fc.oneof(
    { maxDepth: 2 },
    { weight: 12, arbitrary: words('a a a b . * * *a ? / / **/ /** é [ab] [^a] [a-c]+ [[:alpha:]]') },
    fc.tuple(tie('run'), tie('run')).map((runs) => `{${runs}}`),
    fc.tuple(words('( @( +( *( ?( !('), text(tie('run'), 2, '|'), words(') ) )+ )?')).map((parts) => parts.join('')),
    words('( ) [ ] { } , | + ! ^ $ " \\( \\[ \\ .. {1..3} [!a] (?<=a) (?<n>a) (?: (?! 😀 \n'),
  ),
  run: text(tie('piece'), 3),
}));
const glob = mostly(
  text(piece, 8),
  fc
    .tuple(text(piece, 2), mostly(fc.constantFrom(6, 12, 30), fc.constant(1000)))
    .map(([run, times]) => `${run.repeat(times)}b`),
);
const prefix = text(mostly(words('a b aa . é'), words('.. * e\u0301 \\ \u200b')), 3, '/').map((p) => `/workspace/${p}`);
const quantity = (units) =>
  mostly(
    fc.tuple(fc.integer({ min: 1, max: 999 }), fc.constantFrom(...Object.keys(units))).map((parts) => parts.join('')),
    fc.oneof(fc.double(), text(words('1 0 9999999999 . , - e 1.000 k i b h y μs constructor __proto__ \t'), 5)),
  );
const ops = orJunk(fc.subarray([...OPS]));
const record = (fields, requiredKeys = []) => orJunk(fc.record(fields, { requiredKeys, noNullPrototype: true }));
const count = orJunk(fc.nat());
const rule = fc.oneof(
  record({ glob: orJunk(glob), ops, ask: ops }, ['glob', 'ops']),
  record({ prefix: orJunk(prefix), ops, ask: ops }, ['prefix', 'ops']),
);
const quota = record({ prefix, bytes: orJunk(quantity(SIZES)), inodes: count, warnAt: orJunk(fc.constant(0.5)) });
const policy = record(
  {
    rules: fc.array(rule, { maxLength: 3 }),
    quotas: fc.array(quota, { maxLength: 1 }),
    openFiles: count,
    anomalies: orJunk(words('log ASK')),
    retention: orJunk(quantity(DURATIONS)),
  },
  ['rules'],
);
const shortPaths = fc.array(text(words('a b aa ab aab a.b .a é ba a\nb'), 3, '/'), { minLength: 4, maxLength: 4 });
/** What an agent would choose to make a match slow. */
const longPath = fc.constantFrom('a'.repeat(255), 'a.'.repeat(127), `${'a'.repeat(255)}/`.repeat(4), 'a/'.repeat(60));

function unlessRefused(parse) {
  try {
    return parse();
  } catch (error) {
    if (!(error instanceof SluiceError)) throw error;
    assert.doesNotMatch(error.message, /\[object Object\]|call stack/);
  }
}

function checkQuantities(number, sizeUnit, timeUnit) {
  assert.equal(parseSize(`${number}${sizeUnit}`, 'it'), number * SIZES[sizeUnit]);
  assert.equal(parseDuration(`${number}${timeUnit}1s`, 'it'), number * DURATIONS[timeUnit] + 1000);
}

function checkPolicy(policy, paths, longPath, note) {
  assert.deepEqual(JSON.parse(JSON.stringify(policy)), policy, 'it would change when it is stored');
  for (const { bytes = 0 } of policy.quotas) assert.ok(Number.isSafeInteger(bytes) && bytes >= 0);
  const [rules, reversed] = [new Rules(policy.rules), new Rules(policy.rules.toReversed())];
  for (const path of paths) {
    for (const op of OPS) assert.equal(rules.verdict(`/${path}`, op), reversed.verdict(`/${path}`, op));
    note(rules.at(`/${path}`).globs.length > 0 ? 'matched' : 'unmatched');
  }
  rules.at(`/${longPath}`.replace(/\/$/, ''));
  // picomatch is the oracle, while both the glob and the path are short.
  for (const { glob } of policy.rules.filter(({ glob }) => glob?.length < 40 && !ODD_IN_PICOMATCH.test(glob))) {
    const [ours, theirs] = [new Glob(glob), picomatch.makeRe(glob, PICOMATCH)];
    for (const path of paths) assert.equal(ours.matches(path), theirs.test(path), `${glob} on ${path}`);
  }
}

export function property(directory, note) {
  const file = join(directory, 'policy.json');
  const [script, context] = [new Script('check()'), createContext()];
  const units = [SIZES, DURATIONS].map((table) => fc.constantFrom(...Object.keys(table)));
  const quantities = fc.tuple(fc.nat(4000), ...units);
  return fc.property(policy, damage, shortPaths, longPath, quantities, (input, damage, paths, longPath, quantities) => {
    context.check = () => {
      checkQuantities(...quantities);
      const json = JSON.stringify(input);
      const fromValue = unlessRefused(() => parsePolicy(input));
      const [fromFile, fromDamaged] = [json, damaged(json, damage)].map((contents) => {
        writeFileSync(file, contents);
        return unlessRefused(() => readPolicyFile(file));
      });
      if (fromFile && fromValue) assert.equal(JSON.stringify(fromFile), JSON.stringify(fromValue));
      for (const policy of [fromValue, fromDamaged]) {
        note(policy ? 'accepted' : 'refused');
        if (policy) checkPolicy(policy, paths, longPath, note);
      }
    };
    script.runInContext(context, { timeout: PATIENCE_MS });
  });
}
