// The browser build puts this `Buffer` wherever the source names Node's. The package lacks only the base64url encoding.
import { Buffer } from 'buffer/index.js';

const isBase64Url = (encoding: unknown): boolean => /^base64url$/i.test(String(encoding));
const { from } = Buffer;
const { toString: decode } = Buffer.prototype;

// The package's base64 reads both alphabets.
Buffer.from = (value: unknown, encoding?: unknown, length?: unknown): Buffer =>
  Reflect.apply(from, Buffer, [value, isBase64Url(encoding) ? 'base64' : encoding, length]);

Buffer.prototype.toString = function (encoding, start, end): string {
  if (!isBase64Url(encoding)) return decode.call(this, encoding, start, end);
  return decode.call(this, 'base64', start, end).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
};

export { Buffer };
