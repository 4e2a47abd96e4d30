import { SluiceError } from '../../base/errors.js';
import { decodeName } from '../../base/names.js';
import { pathParts } from '../../base/paths.js';

const DOT_SEGMENT = /(?:^|\/)(?:\.|%2e){1,2}(?:\/|$)|\\/i;
const badPath = (fault: string): SluiceError =>
  new SluiceError(
    'EINVAL',
    `The path has ${fault}.`,
    "Give it from the workspace's root, and percent-encode each name.",
  );

/** For the path as it was sent. A URL parser would resolve dot segments, and the request would mean another route. */
export function checkRequestPath(path: string): void {
  if (DOT_SEGMENT.test(path)) throw badPath('a "." or ".." in it, or a backslash that is not encoded');
}

/** Percent-encoding stands for bytes, which need not be UTF-8. */
export function decodeComponent(encoded: string): string {
  if (!encoded.includes('%')) return encoded;
  if (/%(?![\da-f]{2})/i.test(encoded)) throw badPath('a % that two hexadecimal digits do not follow');
  const bytes = encoded.replace(/%(..)/g, (_all, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return decodeName(Buffer.from(bytes, 'latin1'));
}

/** No name holds a slash, so an encoded one is a separator too. Generated clients send those. */
export const decodePath = (encoded: string): string => checkedPath(decodeComponent(encoded));

/** In its one spelling, from the root. */
export function checkedPath(path: string): string {
  const names = pathParts(path);
  if (names.some((name) => name === '.' || name === '..')) throw badPath('a "." or ".." in it');
  if (path.includes('\0')) throw badPath('a NUL in it');
  return `/${names.join('/')}`;
}

/** `+` is a space, as in forms. */
export function decodeQuery(query: string): Map<string, string[]> {
  const values = new Map<string, string[]>();
  for (const pair of query === '' ? [] : query.split('&')) {
    const [name = '', ...value] = pair.replaceAll('+', ' ').split('=').map(decodeComponent);
    values.set(name, [...(values.get(name) ?? []), value.join('=')]);
  }
  return values;
}
