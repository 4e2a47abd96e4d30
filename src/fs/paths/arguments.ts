// How `fs` and `kv` read their arguments, in a local workspace and in the gateway's client alike.
import { FsError, invalidArgument } from '../../base/errors.js';
import { longerThan, PATH_MAX } from '../../base/names.js';
import { PERMISSIONS } from '../mode.js';
import type { Timestamp } from '../vfs.js';
import { AS_VALUES } from './stored-json.js';

export type Pieces = AsyncIterable<Uint8Array | string>;
export type Content = string | Uint8Array | Blob | Pieces;
export type ReadOptions = BufferEncoding | { encoding?: BufferEncoding | null | undefined };

export interface WriteOptions {
  encoding?: BufferEncoding | undefined;
  /** `w` replaces, `a` appends, and with `x` an existing file is an error. */
  flag?: 'w' | 'wx' | 'a' | 'ax' | undefined;
  /** For a new file. */
  mode?: number | undefined;
}

/** In bytes. `end` is the last byte, as in `node:fs` and HTTP. */
export interface ByteRange {
  readonly start?: number | undefined;
  readonly end?: number | undefined;
}

export interface WriteHow {
  /** What to do with a file that is already there. */
  readonly existing: 'truncate' | 'keep' | 'refuse';
  readonly makeParents: boolean;
  readonly mode?: number | undefined;
}

/** The most that is read into memory in one call. */
export const MAX_READ_BYTES = 2 ** 31 - 1;

export function checkReadSize(size: number): void {
  if (size > MAX_READ_BYTES) throw new FsError('EFBIG', 'the file is over 2 GiB; read it as a stream');
}

export function checkPath(path: string): void {
  if (typeof path !== 'string') throw invalidArgument(`A path must be a string, not ${typeof path}.`);
  if (path.includes('\0')) throw new FsError('EINVAL', 'a path cannot hold a NUL');
  if (longerThan(path, PATH_MAX)) throw new FsError('ENAMETOOLONG');
}

export function checkCount(value: number, what: string): void {
  if (typeof value !== 'number') throw invalidArgument(`The ${what} must be a number, not ${typeof value}.`);
  if (!Number.isSafeInteger(value) || value < 0)
    throw new FsError('EINVAL', `the ${what} must be a whole number from 0 up`);
}

export function checkRange({ start = 0, end }: ByteRange): void {
  checkCount(start, 'start');
  if (end !== undefined && end !== Infinity) checkCount(end, 'end');
}

export function toPermissions(mode: number): number {
  if (Number.isInteger(mode) && mode >= 0) return mode & PERMISSIONS;
  throw new FsError('EINVAL', 'a mode must be a number such as 0o644');
}

export function toTimestamp(time: Date | number): Timestamp {
  const ms = time instanceof Date ? time.getTime() : time * 1000;
  if (!Number.isFinite(ms)) throw new FsError('EINVAL', 'a time must be a Date or Unix seconds');
  const sec = Math.floor(ms / 1000);
  return { sec, nsec: Math.floor((ms - sec * 1000) * 1e6) };
}

/** As in `node:fs`, an encoding may stand for the options. */
export const toOptions = <T extends object>(options: BufferEncoding | T | undefined): Partial<T> =>
  (typeof options === 'string' ? { encoding: options } : (options ?? {})) as Partial<T>;

export function toWriteHow({ flag = 'w', mode }: WriteOptions): WriteHow {
  if (!['w', 'wx', 'a', 'ax'].includes(flag)) throw new FsError('EINVAL', 'the flag must be w, wx, a or ax');
  const existing = flag === 'w' ? 'truncate' : flag === 'a' ? 'keep' : 'refuse';
  return { existing, makeParents: true, mode: mode === undefined ? mode : toPermissions(mode) };
}

export function checkStream(content: Pieces): Pieces {
  if (content?.[Symbol.asyncIterator]) return content;
  throw invalidArgument('The content must be a string, bytes or a stream.');
}

/** The gateway's client may run without `Buffer`. Its bytes are then a plain `Uint8Array`, and its text is UTF-8. */
export const HAS_BUFFER = typeof Buffer !== 'undefined';

function requireUtf8(encoding: BufferEncoding | undefined): void {
  if (encoding && !/^utf-?8$/i.test(encoding)) throw new FsError('ENOTSUP', 'without Buffer, text must be UTF-8');
}

export function toBytes(data: string | Uint8Array, encoding: BufferEncoding | undefined): Uint8Array {
  if (data instanceof Uint8Array) return data;
  if (typeof data !== 'string') throw invalidArgument('A stream must give strings or bytes.');
  if (HAS_BUFFER) return Buffer.from(data, encoding);
  requireUtf8(encoding);
  return new TextEncoder().encode(data);
}

export function toText(bytes: Buffer, encoding: BufferEncoding): string {
  if (HAS_BUFFER) return bytes.toString(encoding);
  requireUtf8(encoding);
  return new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes);
}

export function checkKey(key: string): void {
  if (typeof key !== 'string' || !key.isWellFormed()) throw invalidArgument('A key must be a well-formed string.');
}

export function valueToJson(value: unknown, codec = AS_VALUES): string {
  const json = codec.stringify(value);
  if (json !== undefined) return json;
  throw invalidArgument(`JSON has no ${typeof value}. To remove a key, use delete().`);
}
