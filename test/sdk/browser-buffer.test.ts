import { Buffer as Packaged } from 'buffer/index.js';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { allocUnsafe, from } from '../../src/sdk/browser/buffer.js';

const RUNS = { seed: 1, numRuns: 300 };
const ENCODINGS = ['utf8', 'UTF-8', 'latin1', 'binary', 'ascii', 'hex', 'base64', 'base64url', 'utf16le', 'ucs-2'];

const encoding = fc.constantFrom(undefined, ...ENCODINGS);
const few = fc.uint8Array({ min: 97, max: 99, minLength: 1, maxLength: 3 });
const content = fc.oneof(
  fc.uint8Array({ minLength: 16, maxLength: 17 }),
  fc.uint8Array({ min: 97, max: 99, minLength: 16, maxLength: 16 }),
  fc.string({ unit: 'binary', minLength: 16 }).map((text) => Buffer.from(`\ufeff${text}`)),
);
const place = fc.nat(16);
const text = fc.string({ unit: fc.constantFrom(...'abcF019+/-_= \né€😀', '\ud800') });
const encoded = fc.oneof(
  fc.tuple(text, fc.constantFrom(undefined, 'utf8', 'latin1', 'ascii', 'utf16le')),
  fc.tuple(fc.string({ unit: fc.constantFrom(...'abcF019+/-_ \n') }), fc.constantFrom('hex', 'base64', 'base64url')),
  fc.tuple(fc.base64String(), fc.constant('base64')),
);
const needle = fc.oneof(few, fc.nat(300), fc.constantFrom('ab', 'c', 'é'));
const searching = fc.tuple(needle, fc.option(fc.integer({ min: -20, max: 20 }), { nil: undefined }));
const range = fc.tuple(place, place).map((ends) => ends.sort((a, b) => a - b));

const CALLS = {
  toString: fc.tuple(encoding, place, place),
  toJSON: fc.tuple(),
  slice: fc.tuple(fc.integer({ min: -20, max: 20 }), place),
  equals: fc.tuple(few),
  compare: fc.oneof(fc.tuple(content), fc.tuple(content, place, place, place, place)),
  copy: fc.tuple(content, fc.nat(20), place, place),
  write: fc.tuple(encoded, fc.array(place, { maxLength: 2 })).map(([[text, as = 'utf8'], at]) => [text, ...at, as]),
  fill: fc.tuple(needle, range).map(([value, range]) => [value, ...range]),
  indexOf: searching,
  lastIndexOf: searching,
  includes: searching,
};

function parametersOf(name: string) {
  if (Object.hasOwn(CALLS, name)) return CALLS[name];
  const position = /nt[LB]E/.test(name) ? [place, fc.integer({ min: 1, max: 6 })] : [place];
  const integer = fc.oneof(fc.integer({ min: -300, max: 300 }), fc.integer(), fc.maxSafeInteger());
  const value = /Big/.test(name) ? fc.bigInt(-(2n ** 64n), 2n ** 65n) : /nt/.test(name) ? integer : fc.double();
  return name.startsWith('write') ? fc.tuple(value, ...position) : fc.tuple(...position);
}

/** What a call gives, and what it leaves in the buffer and in its parameters. */
function outcome(allocate, bytes: Uint8Array, name: string, given: unknown[]) {
  // Most buffers begin in the middle of their memory.
  const buffer = allocate(bytes.length + 1).subarray(1);
  buffer.set(bytes);
  const parameters = given.map((each) => (each instanceof Uint8Array ? new Uint8Array(each) : each));
  try {
    const result = buffer[name](...parameters);
    const view = result instanceof Uint8Array && [[...result], result.buffer === buffer.buffer, result.toString('hex')];
    return [view || result, [...buffer], parameters];
  } catch (error) {
    return [error instanceof RangeError, [...buffer]];
  }
}

const METHODS = Object.keys(Buffer.prototype).filter(
  (name) => !/(Slice|Write|inspect|LocaleString|parent|offset|subarray)$/.test(name),
);

test("each method of a browser's Buffer does what Node's does", () => {
  expect(METHODS).toEqual(expect.arrayContaining([...Object.keys(CALLS), 'readUInt32LE', 'swap16']));
  for (const name of METHODS) {
    const agrees = fc.property(content, parametersOf(name), (bytes, parameters) => {
      expect(outcome(allocUnsafe, bytes, name, parameters), name).toEqual(
        outcome(Buffer.alloc, bytes, name, parameters),
      );
    });
    fc.assert(agrees, RUNS);
  }
});

test('text becomes the bytes that Node makes of it, also when it is long', () => {
  fc.assert(
    fc.property(encoded, ([text, as]) => void expect([...from(text, as)]).toEqual([...Buffer.from(text, as)])),
    RUNS,
  );
  for (const as of ENCODINGS) {
    const long = Buffer.alloc(600_000, 'a€bcd').toString(as);
    expect(from(long, as).toString(as) === long, as).toBe(true);
  }
  expect(() => from('', 'utf9')).toThrow('Unknown encoding: utf9');
});

test("the buffer package, which a page's other libraries may use, takes it for its own", () => {
  expect(Packaged.isBuffer(from('a'))).toBe(true);
  expect(Packaged.concat([from('a'), from('b')]).toString()).toBe('ab');
});
