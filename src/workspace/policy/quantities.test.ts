import { expect, test } from 'vitest';
import { parseDuration, parseSize } from './quantities.js';

test.each([
  ['1GB', 1e9],
  ['1GiB', 2 ** 30],
  [' 1 gib ', 2 ** 30],
  ['1\u00a0Gi', 2 ** 30],
  ['512M', 512 * 2 ** 20],
  ['1.5kb', 1500],
  ['0.125MiB', 2 ** 17],
  ['10 bytes', 10],
  ['0', 0],
  [4096, 4096],
])('the size %j is %d bytes', (text, bytes) => expect(parseSize(text, '--memory')).toBe(bytes));

test.each([
  ['1,5GB', 'comma'],
  ['1.000', 'point'],
  ['1.024 MB', 'point'],
  ['-1', 'negative'],
  [1.5, 'whole number'],
  ['', 'not a size'],
  ['1GB each', 'not a size'],
  [Number.NaN, 'not a size'],
  ['9PiB', 'too large'],
])('the size %j is refused with its cause', (text, cause) => {
  expect(() => parseSize(text, '--memory')).toThrow(new RegExp(`^--memory: .*${cause}`));
});

test.each([
  ['10m', 600_000],
  ['1h30m', 5_400_000],
  ['1 H 30 min', 5_400_000],
  ['30 days', 2_592_000_000],
  ['1.5h', 5_400_000],
  ['250ms', 250],
  ['90', 90_000],
  [0.5, 500],
])('the duration %j is %d ms', (text, ms) => expect(parseDuration(text, '--ttl')).toBe(ms));

test.each([
  ['1,5h', 'comma'],
  ['1.000s', 'point'],
  ['1h30', 'not a duration'],
  ['1:30', 'not a duration'],
  ['soon', 'not a duration'],
  ['1h 5 parsecs', 'unknown unit'],
  ['0', 'too short'],
  ['-5m', 'negative'],
  ['101y', 'too long'],
])('the duration %j is refused with its cause', (text, cause) => {
  expect(() => parseDuration(text, '--ttl')).toThrow(new RegExp(`^--ttl: .*${cause}`));
});
