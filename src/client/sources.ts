// What is to be sent. It may be read more than once: to hash it, to send it, and to send it again.
import { FsError, invalidArgument } from '../base/errors.js';
import type { RunningHash } from '../base/hashing.js';

const PIECE_BYTES = 2 ** 20;

export interface Source {
  readonly size: number;
  /** Fills `into`, and resolves to the count. */
  read(offset: number, into: Uint8Array): Promise<number>;
  close?(): Promise<void>;
}

export type Content = string | Uint8Array | Blob | AsyncIterable<Uint8Array | string>;

export function sourceOf(data: Uint8Array | Blob): Source {
  return {
    size: data instanceof Blob ? data.size : data.length,
    async read(offset, into): Promise<number> {
      const end = offset + into.length;
      const piece =
        data instanceof Blob ? new Uint8Array(await data.slice(offset, end).arrayBuffer()) : data.subarray(offset, end);
      into.set(piece);
      return piece.length;
    },
  };
}

export async function readExactly(source: Source, offset: number, into: Uint8Array): Promise<Uint8Array> {
  if ((await source.read(offset, into)) !== into.length) throw new FsError('ESTALE', 'it changed while it was read');
  return into;
}

/** Web Crypto can't hash a stream. */
async function startHash(): Promise<RunningHash> {
  const native = globalThis.process?.getBuiltinModule?.('node:crypto');
  if (native) return native.createHash('sha256');
  const [{ sha256 }, { bytesToHex }] = await Promise.all([import('@noble/hashes/sha2'), import('@noble/hashes/utils')]);
  const hash = sha256.create();
  return { update: (data) => hash.update(data), digest: () => bytesToHex(hash.digest()) };
}

export async function hashOf(source: Source, signal?: AbortSignal): Promise<string> {
  const hash = await startHash();
  const buffer = new Uint8Array(Math.min(PIECE_BYTES, source.size));
  for (let offset = 0; offset < source.size; offset += PIECE_BYTES) {
    signal?.throwIfAborted();
    hash.update(await readExactly(source, offset, buffer.subarray(0, source.size - offset)));
  }
  return hash.digest('hex');
}

function bytesOf(piece: unknown, encoding: BufferEncoding | undefined): Uint8Array {
  if (piece instanceof Uint8Array) return piece;
  if (typeof piece !== 'string') throw invalidArgument('A stream must give strings or bytes.');
  return encoding === undefined || /^utf-?8$/i.test(encoding)
    ? new TextEncoder().encode(piece)
    : Buffer.from(piece, encoding);
}

/** A stream can be read only once, so past `memoryBytes` it is kept in a temporary file, where there are files. */
export async function importUpper(
  content: Content,
  encoding: BufferEncoding | undefined,
  memoryBytes: number,
): Promise<Source> {
  if (content instanceof Blob) return sourceOf(content);
  if (typeof content === 'string' || content instanceof Uint8Array) return sourceOf(bytesOf(content, encoding));
  if (!content?.[Symbol.asyncIterator]) throw invalidArgument('The content must be a string, bytes or a stream.');
  const held: Uint8Array<ArrayBuffer>[] = [];
  let file: Awaited<ReturnType<typeof temporaryFile>>;
  let size = 0;
  try {
    for await (const given of content) {
      const piece = bytesOf(given, encoding);
      size += piece.length;
      if (size > memoryBytes) file ??= await temporaryFile();
      // The stream may use its buffer again.
      if (!file) held.push(new Uint8Array(piece));
      else for (const each of [...held.splice(0), piece]) await file.appendFile(each);
    }
  } catch (error) {
    await file?.close();
    throw error;
  }
  const kept = file;
  if (!kept) return sourceOf(new Blob(held));
  return {
    size,
    read: async (offset, into) => (await kept.read(into, 0, into.length, offset)).bytesRead,
    close: () => kept.close(),
  };
}

async function temporaryFile() {
  const files = globalThis.process?.getBuiltinModule?.('node:fs/promises');
  if (!files) return undefined;
  const path = `${process.getBuiltinModule('node:os').tmpdir()}/sluice-upload-${crypto.randomUUID()}`;
  const file = await files.open(path, 'ax+', 0o600);
  await files.unlink(path);
  return file;
}
