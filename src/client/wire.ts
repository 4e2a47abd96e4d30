// How names, stats and failures are spelled over HTTP.
import { type Errno, errorCode, FsError, invalidArgument, SluiceError } from '../base/errors.js';
import { encodeName } from '../base/names.js';
import { canonicalPath } from '../base/paths.js';
import { PERMISSIONS, S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG } from '../fs/mode.js';
import { checkPath } from '../fs/paths/arguments.js';
import type { Attr, Timestamp } from '../fs/vfs.js';

const MAX_JSON_BYTES = 256 * 2 ** 20;
const TYPES = new Map([
  ['file', S_IFREG],
  ['directory', S_IFDIR],
  ['symlink', S_IFLNK],
]);
/** For an answer without a problem document, as from a proxy or an object store. */
const CODES_BY_STATUS: Record<number, string> = {
  401: 'EACCES',
  403: 'EACCES',
  404: 'ENOENT',
  412: 'ESTALE',
  413: 'EFBIG',
  416: 'ERANGE',
};

export interface RemoteStat {
  readonly ino: number;
  /** The type and the permissions. */
  readonly mode: number;
  readonly nlink: number;
  readonly size: number;
  readonly mtimeMs: number;
  /** Names this version of the file. */
  readonly etag: string;
  readonly target?: string | undefined;
}

export type WireStat = RemoteStat & { readonly type: string };

export const badAnswer = (fault: string): SluiceError =>
  new SluiceError('EPROTO', `The server's answer ${fault}.`, 'Check that the address is that of a Sluice gateway.');

export function statFrom({ ino, type, mode, nlink, size, mtimeMs, etag, target }: WireStat): RemoteStat {
  const isWhole = Number.isSafeInteger(size) && size >= 0 && Number.isFinite(mtimeMs) && typeof etag === 'string';
  if (!isWhole) throw badAnswer('does not describe a file');
  const stat = { ino, mode: (TYPES.get(type) ?? S_IFIFO) | (mode & PERMISSIONS), nlink, size, mtimeMs, etag };
  return typeof target === 'string' ? { ...stat, target } : stat;
}

/** The gateway keeps no owners, and shows one time. */
export function toAttr({ ino, mode, nlink, size, mtimeMs }: RemoteStat): Attr {
  const sec = Math.floor(mtimeMs / 1000);
  const nsec = Math.floor((mtimeMs - sec * 1000) * 1e6);
  const times = { atime: sec, atimeNsec: nsec, mtime: sec, mtimeNsec: nsec, ctime: sec, ctimeNsec: nsec };
  return { ino, mode, nlink, size, uid: 0, gid: 0, rdev: 0, ...times };
}

export const toMs = ({ sec, nsec }: Timestamp): number => sec * 1000 + nsec / 1e6;

/** Percent-encodes bytes, since a name need not be UTF-8. */
export function encodeText(text: string): string {
  if (text.isWellFormed()) return encodeURIComponent(text);
  return Array.from(encodeName(text), (byte) => `%${byte.toString(16).padStart(2, '0')}`).join('');
}

/** One part of a route. An empty one, `.` or `..` would lead the request to another route. */
export function encodeSegment(name: string): string {
  if (typeof name !== 'string' || /^\.{0,2}$/.test(name))
    throw invalidArgument(`${JSON.stringify(name)} is no id or name.`);
  return encodeText(name);
}

/** `.` and `..` are resolved here, by the text, or they would lead the request to another route. */
export function pathOf(path: string): string {
  checkPath(path);
  return canonicalPath(path);
}

export const encodePath = (path: string): string => pathOf(path).split('/').map(encodeText).join('/');

export async function* piecesOf({ body }: Response): AsyncGenerator<Uint8Array> {
  const reader = body?.getReader();
  if (!reader) return;
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    await reader.cancel().catch(() => {});
  }
}

export async function readJson(response: Response): Promise<unknown> {
  const decoder = new TextDecoder();
  let text = '';
  for await (const piece of piecesOf(response)) {
    text += decoder.decode(piece, { stream: true });
    if (text.length > MAX_JSON_BYTES) throw badAnswer('is over 256 MiB');
  }
  if (response.status >= 300 && response.status < 400) throw badAnswer('is a redirect');
  try {
    return text === '' ? undefined : JSON.parse(text);
  } catch {
    throw badAnswer('is not JSON');
  }
}

/** The error that the same call on a local workspace would throw. */
export async function failureOf(response: Response): Promise<Error> {
  const problem = (await readJson(response).catch(() => undefined)) as Record<string, unknown> | null | undefined;
  const { code, detail, cures, syscall, path } = problem ?? {};
  if (typeof code !== 'string' || !/^E[A-Z]+$/.test(code) || typeof detail !== 'string')
    return new SluiceError(CODES_BY_STATUS[response.status] ?? 'EIO', `The server answered ${response.status}.`);
  // An exclusive write is sent as If-None-Match, and the gateway's words are about that header.
  if (response.status === 412 && code === 'EEXIST') return new FsError(code);
  if (Array.isArray(cures)) return new SluiceError(code, detail, ...cures.slice(0, 10).map(String));
  const error = Object.assign(new FsError(code as Errno), { message: detail });
  return typeof syscall === 'string' ? Object.assign(error, { syscall, path }) : error;
}

/** For a key or a tool call. A missing workspace has another code, and stays an error. */
export function absentAsUndefined(error: unknown): undefined {
  if (errorCode(error) !== 'ENODATA') throw error;
}
