import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Buffer as InBrowser } from './node-globals.js';

const ENCODINGS = ['utf8', 'UTF-8', 'latin1', 'binary', 'ascii', 'hex', 'base64', 'base64url', 'utf16le', 'ucs-2'];
const content = fc.oneof(
  fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  fc.string({ unit: 'binary' }).map((text) => Buffer.from(`\ufeff${text}`)),
);

test.each([undefined, ...ENCODINGS])("a browser's Buffer reads and writes %s as Node's does", (encoding) => {
  const agrees = (bytes) => {
    const text = bytes.toString(encoding);
    const encoded = Buffer.from(text, encoding);
    expect(encoded.equals(InBrowser.from(text, encoding))).toBe(true);
    expect(InBrowser.from(encoded).toString(encoding) === text).toBe(true);
  };
  fc.assert(fc.property(content, agrees), { seed: 1, numRuns: 300 });
  agrees(Buffer.alloc(600_000, 'a€bcd'));
});

test("a browser's Buffer refuses an unknown encoding", () => {
  expect(() => InBrowser.from('', 'utf9')).toThrow('Unknown encoding: utf9');
});
