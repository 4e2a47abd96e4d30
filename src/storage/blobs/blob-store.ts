import { createHash } from 'node:crypto';
import { SluiceError } from '../../base/errors.js';

// S3's limits. Every store keeps to them, so that a client works with any.
export const MIN_PART_BYTES = 5 * 2 ** 20;
export const MAX_PART_BYTES = 5 * 2 ** 30;
export const MAX_PARTS = 10_000;
export const MAX_BLOB_BYTES = 5 * 2 ** 40;
/** What `write` may hold of its content at a time. */
export const WRITTEN_AT_ONCE = 8 * 2 ** 20;

/** What a download is served as, so that no browser runs or shows it. */
export const INERT = { 'content-type': 'application/octet-stream', 'content-disposition': 'attachment' } as const;

/** What is to be uploaded. Parts count from 1, and all but the last have `partBytes`. */
export interface Plan {
  readonly key: string;
  readonly size: number;
  /** In hex. */
  readonly sha256: string;
  readonly partBytes: number;
}

export interface Transfer extends Plan {
  /** From `begin`. */
  readonly ticket: string;
}

export interface SignedPut {
  readonly url: string;
  /** To be sent as they are. */
  readonly headers: Record<string, string>;
}

/**
 * Contents that are written once, under a key that is never used again: names joined by `/`, none of them empty,
 * `.` or `..`. A store that can't be reached rejects with EAGAIN, and what is missing with ENOENT.
 * A URL without a host is the gateway's own, and is answered by `serve`. Times are Unix milliseconds.
 */
export interface BlobStore {
  /** Called once for a key, which is listed from then on. Resolves to the ticket. */
  begin(plan: Plan): Promise<string>;
  /** Takes only a body of that part's length, and nothing after `finish` or `delete`. A part may be sent again. */
  signPart(transfer: Transfer, part: number, expiresAt: number): Promise<SignedPut>;
  /** The parts that have yet to arrive whole, in order. */
  missingParts(transfer: Transfer): Promise<number[]>;
  /**
   * Joins the parts, after which the blob can't change. It may be called again, also at the same time. If a part is
   * missing it rejects with ENODATA, and the transfer goes on. `isChecked`: the store vouches for the plan's SHA-256.
   */
  finish(transfer: Transfer): Promise<{ isChecked: boolean }>;
  /** Makes a blob of one version of an object that others may be writing. `to` is listed from the start. */
  copy(from: string, to: string): Promise<void>;
  /** Makes a blob of bytes that pass through this process. `key` is listed from the start. */
  write(key: string, content: AsyncIterable<Uint8Array>): Promise<void>;
  /** An `import` is an object for `copy`, which others put there and so is never encrypted. */
  size(key: string, kind?: 'import'): Promise<number>;
  /** All of it, or a range that starts within it and may reach past it. `end` is the last byte. */
  read(key: string, range?: { start: number; end: number }): AsyncIterable<Uint8Array>;
  /** For GET, with or without a `Range`. The answer has the `INERT` headers. */
  signDownload(key: string, expiresAt: number): Promise<string>;
  /** Every key below a prefix that ends in `/`, finished or not. Those of one directory come together. */
  list(prefix: string): AsyncIterable<string>;
  /** With whatever has been sent for it. Deleting what isn't there succeeds. */
  delete(key: string): Promise<void>;
  /** `onAccepted` hears the key of a URL whose signature is right. */
  serve?(request: Request, onAccepted?: (key: string) => void): Promise<Response>;
}

export const partCount = ({ size, partBytes }: Pick<Plan, 'size' | 'partBytes'>): number =>
  size === 0 ? 1 : Math.ceil(size / partBytes);

export const partNumbers = (plan: Plan): number[] => Array.from({ length: partCount(plan) }, (_, index) => index + 1);

export const partSize = ({ size, partBytes }: Plan, part: number): number =>
  Math.min(partBytes, size - (part - 1) * partBytes);

export function checkKey(key: string): string {
  const isBad = (name: string): boolean => /^\.{0,2}$|[\p{Cc}\p{Cs}\\]/u.test(name);
  if (!key.split('/').some(isBad) && Buffer.byteLength(key) <= 800) return key;
  throw new SluiceError(
    'EINVAL',
    "That is not an object's name.",
    'Use up to 800 bytes in all, with no control character or backslash, and no component that is empty, "." or "..".',
  );
}

export const noSuchBlob = (): SluiceError => new SluiceError('ENOENT', 'The blob store has no such object.');

export const changedWhileCopied = (): SluiceError =>
  new SluiceError('EBUSY', 'The object changed while it was being taken in.', 'Try again when it is quiet.');

export const partsAreMissing = (parts: readonly number[]): SluiceError =>
  new SluiceError(
    'ENODATA',
    `The upload is not whole: ${parts.length === 1 ? 'part' : `${parts.length} parts are missing, and part`} ${parts[0]} has not arrived.`,
    'PUT the bytes to its URL, then commit again.',
  );

export async function measure(blobs: BlobStore, key: string): Promise<{ size: number; sha256: string }> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const piece of blobs.read(key)) {
    hash.update(piece);
    size += piece.length;
  }
  return { size, sha256: hash.digest('hex') };
}

/** Finishes a transfer, and resolves to whether the blob is what the plan said. */
export async function finishAndCheck(blobs: BlobStore, transfer: Transfer): Promise<boolean> {
  if ((await blobs.finish(transfer)).isChecked) return true;
  const { size, sha256 } = await measure(blobs, transfer.key);
  return size === transfer.size && sha256 === transfer.sha256;
}
