// A large file goes straight to the blob store, in parts. A part that has arrived is never sent again.
import { signedUrl, type Transferring } from './download.js';
import { hashOf, readExactly, type Source } from './sources.js';
import { TransientError, type Transport } from './transport.js';
import { badAnswer, encodeText, failureOf, type WireStat } from './wire.js';

const PART_BYTES = 8 * 2 ** 20;
const MAX_PARTS = 10_000;
const PARTS_AT_ONCE = 2;
const CUT_SHORT = /<Code>(RequestTimeout|IncompleteBody)</;

interface Part {
  readonly url: string;
  readonly headers: Record<string, string>;
  readonly done: boolean;
}

interface Offer extends Part {
  readonly id: string;
  readonly parts?: readonly Part[];
}

interface UploadOptions extends Transferring {
  readonly path: string;
  readonly mode?: number | undefined;
  readonly inject?: string | undefined;
  readonly conditions: Record<string, string | undefined>;
}

export async function upload(
  transport: Transport,
  source: Source,
  options: UploadOptions,
): Promise<WireStat & { sha256: string }> {
  const { path, mode, inject, conditions: headers, signal, onProgress } = options;
  const { size } = source;
  const partBytes = Math.max(PART_BYTES, Math.ceil(size / MAX_PARTS));
  const sizeOf = (index: number): number => Math.min(partBytes, size - index * partBytes);
  const sha256 = await hashOf(source, signal);
  const json = { path, size, sha256, mode, inject, partBytes: size > partBytes ? partBytes : undefined };
  let offer = await transport.json<Offer>('POST', '/uploads', { json, headers, signal });
  const route = `/uploads/${encodeText(offer.id)}`;
  let failures = 0;

  async function sendMissing(): Promise<void> {
    const parts = [...(offer.parts ?? [offer]).entries()];
    if (parts.length !== Math.max(1, Math.ceil(size / partBytes))) throw badAnswer('has the wrong number of parts');
    const missing = parts.filter(([, { done }]) => !done);
    let sent = size - missing.reduce((sum, [index]) => sum + sizeOf(index), 0);
    onProgress?.(sent, size);
    const lane = async (): Promise<void> => {
      const buffer = new Uint8Array(Math.min(size, partBytes));
      for (let next = missing.shift(); next; next = missing.shift()) {
        const [index, part] = next;
        const body = await readExactly(source, index * partBytes, buffer.subarray(0, sizeOf(index)));
        await put(transport, part, body, signal);
        sent += body.length;
        failures = 0;
        onProgress?.(sent, size);
      }
    };
    const lanes = Array.from({ length: Math.min(PARTS_AT_ONCE, missing.length) }, () =>
      lane().finally(() => missing.splice(0)),
    );
    for (const outcome of await Promise.allSettled(lanes)) if (outcome.status === 'rejected') throw outcome.reason;
  }

  try {
    for (; ; failures++) {
      try {
        await sendMissing();
        break;
      } catch (error) {
        await transport.backOff(error, failures, signal);
        offer = await transport.json<Offer>('GET', route, { signal });
      }
    }
    return { ...(await transport.json<WireStat>('POST', `${route}/commit`, { headers, signal, bytes: size })), sha256 };
  } catch (error) {
    // Gives the quota back now. Otherwise that happens when the upload expires.
    await transport.request('DELETE', route, {}).catch(() => {});
    throw error;
  }
}

async function put(
  transport: Transport,
  { url, headers }: Part,
  body: Uint8Array,
  signal?: AbortSignal,
): Promise<void> {
  const response = await transport.fetchWithoutToken('PUT', signedUrl(transport, url), { headers, body, signal });
  if (response.ok) return response.body?.cancel();
  // S3 answers 400 to a body that stalled or was cut, and 403 to an expired URL. The next attempt has a fresh URL.
  const isXml = /xml/.test(response.headers.get('content-type') ?? '');
  const wasCut = response.status === 400 && isXml && CUT_SHORT.test(await response.text().catch(() => ''));
  const failure = await failureOf(response);
  throw wasCut || response.status === 403 || response.status === 500 ? new TransientError(failure.message) : failure;
}
