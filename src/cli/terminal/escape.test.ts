import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeName } from '../../base/names.js';
import { parseName, printable, printableJson, printableName } from './escape.js';

const piece = fc.constantFrom('\\', 'n', 'x1b', 'u{202e}', '\n', '\x1b', '\x9b', '\u202e', '\u{e0041}', 'é', '😀');
const names = fc.array(fc.oneof(piece, fc.uint8Array({ maxLength: 3 }).map(decodeName))).map((all) => all.join(''));
const check = (holds) => fc.assert(fc.property(names, holds), { seed: 1, numRuns: 500 });

test('controls, reordering marks and raw bytes are spelled out, and other text is left alone', () => {
  expect(printable('a\x1b[2J\r\n\x7f\x9b\u202e\udce9 é😀')).toBe('a\\x1b[2J\\r\\n\\x7f\\u{9b}\\u{202e}\\xe9 é😀');
});

test('a printed name can be typed back', () => {
  check((name) => parseName(printableName(name)) === name);
});

test('escaping twice changes nothing more', () => {
  check((name) => printable(printableName(name)) === printableName(name));
});

test('JSON keeps its value and holds nothing that needs escaping', () => {
  check((name) => JSON.parse(printableJson(name)) === name && printable(printableJson(name)) === printableJson(name));
});
