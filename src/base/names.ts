// Names and link targets are bytes. In JavaScript they are strings: valid UTF-8 is decoded, and any other
// byte B becomes the lone surrogate U+DC00 + B, as in Python's file names. The mapping loses nothing.
import { FsError } from './errors.js';

export const NAME_MAX = 255;
export const PATH_MAX = 4095;

const FIRST_SURROGATE = 0xd800;
const ESCAPE_BASE = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/u;
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const encoder = new TextEncoder();

export function decodeName(bytes: Uint8Array): string {
  const text = decoder.decode(bytes);
  if (!text.includes('\ufffd')) return text;
  let name = '';
  for (let at = 0; at < bytes.length; ) {
    const lead = bytes[at] as number;
    const sequence = bytes.subarray(at, at + (lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 1));
    const character = decoder.decode(sequence);
    const valid = compareBytes(encoder.encode(character), sequence) === 0;
    name += valid ? character : String.fromCharCode(ESCAPE_BASE + lead);
    at += valid ? sequence.length : 1;
  }
  return name;
}

export function encodeName(name: string): Uint8Array {
  if (name.isWellFormed()) return encoder.encode(name);
  const parts = name.split(ESCAPED_BYTE);
  return Uint8Array.from(
    parts.flatMap((part, i) => (i % 2 ? part.charCodeAt(0) - ESCAPE_BASE : [...encoder.encode(part)])),
  );
}

/** Orders by UTF-8 bytes, as SQLite and git do. */
export function compareNames(a: string, b: string): number {
  const shorter = Math.min(a.length, b.length);
  for (let i = 0; i < shorter; i++) {
    const [left, right] = [a.charCodeAt(i), b.charCodeAt(i)];
    if (left !== right)
      return Math.max(left, right) < FIRST_SURROGATE ? left - right : compareBytes(encodeName(a), encodeName(b));
  }
  return a.length - b.length;
}

function compareBytes(a: Uint8Array, b: Uint8Array): number {
  const at = a.findIndex((byte, i) => byte !== b[i]);
  return at < 0 ? a.length - b.length : (a[at] as number) - (b[at] ?? -1);
}

export function longerThan(text: string, bytes: number): boolean {
  return text.length * 3 > bytes && encodeName(text).length > bytes;
}

export const isPossibleName = (name: string): boolean =>
  name !== '' && name !== '.' && name !== '..' && !name.includes('/') && !name.includes('\0');

export function checkNewName(name: string): void {
  if (longerThan(name, NAME_MAX)) throw new FsError('ENAMETOOLONG');
  if (!isPossibleName(name)) throw new FsError('EINVAL', 'not a possible file name');
  // Two spellings of the same bytes would be two cache keys for one row.
  if (!name.isWellFormed() && decodeName(encodeName(name)) !== name) throw new FsError('EINVAL', 'malformed name');
}

/** A well-spread whole number below 2^51, the same on every machine and in every release. */
export function hashName(text: string, seed = 0): number {
  let low = 0x811c9dc5 ^ seed;
  let high = 0x9e3779b9 ^ Math.floor(seed / 2 ** 32);
  for (let i = 0; i < text.length; i++) {
    low = Math.imul(low ^ text.charCodeAt(i), 0x85ebca6b);
    low ^= low >>> 15;
    high = Math.imul(high ^ low, 0xc2b2ae35);
    high ^= high >>> 13;
  }
  return (high >>> 13) * 2 ** 32 + (low >>> 0);
}
