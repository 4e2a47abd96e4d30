// Node's text encodings, on the web's own functions.
import { invalidArgument } from '../../base/errors.js';

type Codec = readonly [encode: (text: string) => Uint8Array, decode: (bytes: Uint8Array) => string];

/** A call takes only so many arguments. */
const UNITS_AT_ONCE = 8192;
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

function fromUnits(units: Uint8Array | Uint16Array): string {
  let text = '';
  for (let at = 0; at < units.length; at += UNITS_AT_ONCE)
    text += Reflect.apply(String.fromCharCode, undefined, units.subarray(at, at + UNITS_AT_ONCE));
  return text;
}

function toUnits<Units extends Uint8Array | Uint16Array>(text: string, units: Units): Units {
  for (let at = 0; at < text.length; at++) units[at] = text.charCodeAt(at);
  return units;
}

const fromLatin1 = (text: string): Uint8Array => toUnits(text, new Uint8Array(text.length));

/** Like Node, takes both alphabets and skips all else. */
function fromBase64(text: string): Uint8Array {
  const digits = text
    .replace(/=.*|[^\w+/-]/gs, '')
    .replaceAll('-', '+')
    .replaceAll('_', '/');
  return fromLatin1(atob(digits.length % 4 === 1 ? digits.slice(0, -1) : digits));
}

function fromHex(text: string): Uint8Array {
  const digits = text.search(/[^\da-f]|$/i);
  return new Uint8Array(digits >> 1).map((_, at) => Number.parseInt(text.slice(2 * at, 2 * at + 2), 16));
}

function toHex(bytes: Uint8Array): string {
  const digits = new Uint8Array(2 * bytes.length);
  return fromUnits(
    digits.map((_, at) => '0123456789abcdef'.charCodeAt(((bytes[at >> 1] as number) >> (at & 1 ? 0 : 4)) & 15)),
  );
}

const toBase64 = (bytes: Uint8Array): string => btoa(fromUnits(bytes));

const CODECS: [names: RegExp, ...Codec][] = [
  [/^utf-?8$/i, (text) => new TextEncoder().encode(text), (bytes) => utf8.decode(bytes)],
  [/^(latin1|binary)$/i, fromLatin1, fromUnits],
  [/^ascii$/i, fromLatin1, (bytes) => fromUnits(bytes.map((byte) => byte & 127))],
  [/^hex$/i, fromHex, toHex],
  [/^base64$/i, fromBase64, toBase64],
  [
    /^base64url$/i,
    fromBase64,
    (bytes) => toBase64(bytes).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', ''),
  ],
  [
    /^(utf-?16le|ucs-?2)$/i,
    (text) => new Uint8Array(toUnits(text, new Uint16Array(text.length)).buffer),
    (bytes) => fromUnits(new Uint16Array(new Uint8Array(bytes).buffer, 0, bytes.length >> 1)),
  ],
];

function codec(encoding: string | undefined): Codec {
  const found = CODECS.find(([names]) => names.test(encoding || 'utf8'));
  if (!found) throw invalidArgument(`Unknown encoding: ${encoding}`);
  return [found[1], found[2]];
}

export const encode = (text: string, encoding?: string): Uint8Array => codec(encoding)[0](text);
export const decode = (bytes: Uint8Array, encoding?: string): string => codec(encoding)[1](bytes);
