// A file's bytes, readable at any offset: an upload reads them to hash them, to send them, and again to retry.
import { FsError } from '../base/errors.js';
import type { RunningHash } from '../base/hashing.js';
import { type Pieces, toBytes } from '../fs/paths/arguments.js';

const PIECE_BYTES = 2 ** 20;
const STREAM_MEMORY_BYTES = 8 * 2 ** 20;

export interface Source {
  readonly size: number;
  /** Fills `into`, and resolves to the count. */
  read(offset: number, into: Uint8Array): Promise<number>;
  close?(): Promise<void>;
}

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

/** A stream can be read only once, so it is kept in memory or, if large and on Node, in a temporary file. */
export async function bufferStream(content: Pieces, encoding: BufferEncoding | undefined): Promise<Source> {
  const buffered: Uint8Array<ArrayBuffer>[] = [];
  let file: Awaited<ReturnType<typeof temporaryFile>>;
  let size = 0;
  try {
    for await (const given of content) {
      const piece = toBytes(given, encoding);
      size += piece.length;
      if (size > STREAM_MEMORY_BYTES) file ??= await temporaryFile();
      // The stream may use its buffer again.
      if (!file) buffered.push(new Uint8Array(piece));
      else for (const each of [...buffered.splice(0), piece]) await file.appendFile(each);
    }
  } catch (error) {
    await file?.close();
    throw error;
  }
  const kept = file;
  if (!kept) return sourceOf(new Blob(buffered));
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
