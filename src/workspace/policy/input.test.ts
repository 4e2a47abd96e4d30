import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../../test/support/temporary.js';
import { Rules } from '../../fs/policy/rules.js';
import { readPolicyFile } from './file.js';
import { parsePolicy } from './input.js';

const TEXT = `{
  "rules": [
    { "prefix": "/workspace/input", "ops": ["read", "list"], "ask": ["delete"] },
    { "glob": "**/.env", "ops": [] }
  ],
  "quotas": [{ "prefix": "/workspace/scratch", "bytes": "1GiB", "warnAt": 0.5 }, { "inodes": 1000 }],
  "openFiles": 64,
  "anomalies": "ask",
  "retention": "30d"
}
`;
const POLICY = {
  rules: [
    { prefix: '/input', ops: ['read', 'list'], ask: ['delete'] },
    { glob: '**/.env', ops: [] },
  ],
  quotas: [
    { prefix: '/scratch', bytes: 2 ** 30, warnAt: 0.5 },
    { prefix: '/', inodes: 1000 },
  ],
  openFiles: 64,
  anomalies: 'ask',
  retentionMs: 30 * 86_400_000,
};

function read(content) {
  const file = join(temporaryDirectory(), 'p.json');
  writeFileSync(file, content);
  return readPolicyFile(file);
}
const rule = (fields) => parsePolicy({ rules: [{ ops: [], ...fields }] }).rules[0];

test.each([
  ['nothing unusual', TEXT],
  ['a BOM', `\ufeff${TEXT}`],
  ['CRLF', TEXT.replaceAll('\n', '\r\n')],
  ['comments', `// why\n${TEXT.replace('"rules"', '/* these */ "rules"')}`],
  ['trailing commas', TEXT.replace('"list"', '"list",').replace('"30d"', '"30d",')],
  ['trailing slashes', TEXT.replace('/input', '/input/').replace('/scratch', '//scratch/')],
  ['ops in capitals and another order', TEXT.replace('"read", "list"', '"List", "READ", "read"')],
  ['a space in a size', TEXT.replace('1GiB', '1 GiB')],
])('a file with %s gives the same policy', (_, text) => expect(read(text)).toStrictEqual(POLICY));

test('an object gives the same policy as a file, without its decide function', () => {
  expect(parsePolicy({ ...JSON.parse(TEXT), decide: () => 'allow' })).toStrictEqual(POLICY);
  expect(parsePolicy({ openFiles: undefined })).toStrictEqual({ rules: [], quotas: [] });
});

test.each([
  ['"ops": []', '"opps": []', 'p.json:4:26: rules[1].opps: unknown key'],
  ['"openFiles"', '"__proto__"', 'p.json:7:3: __proto__: unknown key'],
  ['"list"', '"exec"', 'p.json:3:53: rules[0].ops[1]: expected one of read, write, create, delete, list, not "exec"'],
  [', "ops": []', '', 'p.json:4:5: rules[1].ops: is missing'],
  ['"anomalies"', '"openFiles"', 'p.json:8:3: "openFiles" is given twice'],
  [
    '"glob": "**/.env"',
    '"prefix": "/workspace/input/"',
    'p.json:4:5: rules[1]: there are two rules for /workspace/input',
  ],
  ['/workspace/scratch', '/workspace', 'quotas[1]: there are two quotas for /workspace'],
  ['1GiB', '1,5GB', 'p.json:6:48: quotas[0].bytes: the size: "1,5GB" is ambiguous'],
  ['1000', '1.000', '1.000 is ambiguous'],
  ['0.5', '80', 'expected a fraction'],
  ['64,', '64', 'p.json:8:3: comma expected'],
  ['"30d"\n}', '"30d"', 'close brace expected at the end of the file'],
])('%s changed to %s is an error with its place', (from, to, message) => {
  expect(() => read(TEXT.replace(from, to))).toThrow(message);
  expect(() => read(`\ufeff${TEXT.replace(from, to).replaceAll('\n', '\r\n')}`)).toThrow(message);
});

test('what is no policy at all is refused with the cause', () => {
  expect(() => read('// later\n')).toThrow('holds no policy');
  expect(() => read('[]')).toThrow('expected an object, not a list');
  expect(() => read('['.repeat(100_000))).toThrow('nested more than');
  expect(() => read(' '.repeat(2 ** 20 + 1))).toThrow('larger than 1 MiB');
  expect(() => read(Buffer.from(`\ufeff${TEXT}`, 'utf16le'))).toThrow('not UTF-8');
  expect(() => readPolicyFile(temporaryDirectory())).toThrow('Cannot read the policy');
  expect(() => parsePolicy({ rules: Array(1001).fill({ glob: 'a', ops: [] }) })).toThrow('more than 1000');
  expect(() => parsePolicy({ rules: Array(17).fill({ glob: 'a'.repeat(4000), ops: [] }) })).toThrow('in all');
});

test.each([
  ['.env', '.env'],
  ['secrets/', 'secrets'],
  ['/workspace/.env', './.env'],
  ['./.env', './.env'],
  ['./a/*.pem', 'a/*.pem'],
  ['/workspace/**/.env', '**/.env'],
  ['/workspace/', '**'],
])('the glob %s is stored as %s', (glob, stored) => expect(rule({ glob }).glob).toBe(stored));

test.each([
  [{ prefix: '/input' }, 'policy.rules[0].prefix: "/input" is not under /workspace'],
  [{ prefix: '/workspaces/a' }, 'not under /workspace'],
  [{ prefix: '/workspace/a/../b' }, '".."'],
  [{ prefix: '/workspace/*' }, 'glob characters'],
  [{ glob: '/home/me/.env' }, 'not under /workspace'],
  [{ glob: '!*.md' }, 'negated'],
  [{ glob: 'keys\\*.pem' }, 'backslash'],
  [{ glob: '*.{pem,key' }, 'not a glob'],
  [{ glob: '(?<=a)b' }, 'regular expression'],
  [{ glob: '(a)'.repeat(33) }, 'more than 32 parentheses'],
  [{ glob: ' ' }, 'empty'],
  [{ glob: 'a', prefix: '/workspace' }, 'exactly one'],
  [{}, 'exactly one'],
])('the rule %j, which would not guard what it seems to, is refused', (fields, message) => {
  expect(() => rule(fields)).toThrow(message);
});

test('an op that is both granted and asked for is asked for', () => {
  expect(rule({ prefix: '/workspace', ops: ['read', 'delete'], ask: ['delete'] })).toEqual({
    prefix: '/',
    ops: ['read'],
    ask: ['delete'],
  });
});

test('a glob covers both Unicode spellings of an accent, and a decomposed prefix is refused', () => {
  const spellings = ['cl\u00e9s', 'cle\u0301s'];
  for (const glob of spellings) {
    expect(parsePolicy({ rules: [{ glob, ops: [] }] }).rules.map((rule) => rule.glob)).toEqual(spellings);
  }
  expect(() => parsePolicy({ rules: [{ prefix: '/workspace/cle\u0301s', ops: [] }] })).toThrow(
    /rules\[0\].prefix.*NFD/,
  );
});

test('[!c] is all but c, as in a shell', () => {
  const rules = new Rules(
    parsePolicy({
      rules: [
        { prefix: '/workspace', ops: ['read'] },
        { glob: '*.[!c]', ops: [] },
      ],
    }).rules,
  );
  expect(['/a.c', '/a.h'].map((path) => rules.verdict(path, 'read'))).toEqual(['allow', 'deny']);
});
