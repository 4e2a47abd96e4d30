import { errorCode, FsError } from '../base/errors.js';
import { connectionFailure, type Query, TransientError, type Transport } from './transport.js';
import { badAnswer, encodePath, failureOf, piecesOf } from './wire.js';

export interface Transferring {
  /** Told the bytes that have arrived so far, and how many there are where that is known. */
  readonly onProgress?: ((bytes: number, total: number | undefined) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface DownloadOptions extends Transferring {
  readonly start?: number | undefined;
  /** The last byte, as in `node:fs` and HTTP. */
  readonly end?: number | undefined;
  /** Fails with ESTALE unless the file has this `etag`. */
  readonly ifMatch?: string | undefined;
  /** @internal Reads the workspace's own file by its entries: through no link, and never the exchange area's. */
  readonly isStored?: boolean | undefined;
  /** @internal Without `isStored`, where an extract finds the last whole version of an unfinished file. */
  readonly snapshot?: number | undefined;
}

/** One version of a file. If the connection breaks, the download resumes from that byte. */
export async function* download(
  transport: Transport,
  path: string,
  options: DownloadOptions,
): AsyncGenerator<Uint8Array> {
  const { start = 0, end = Infinity, signal, onProgress, snapshot } = options;
  const route = `${options.isStored ? '/stored' : snapshot === undefined ? '/files' : '/extract'}${encodePath(path)}`;
  let etag = options.ifMatch;
  let offset = start;
  let total: number | undefined;

  async function request(): Promise<Response> {
    const range = offset > 0 || end < Infinity ? `bytes=${offset}-${end < Infinity ? end : ''}` : undefined;
    // A browser hides where a redirect leads, so there the bytes come through the gateway.
    const query = {
      snapshot,
      redirect: globalThis.process?.versions?.node !== undefined && !('location' in globalThis),
    };
    let response = await transport.request('GET', route, { query, headers: { range, 'if-match': etag }, signal });
    etag ??= response.headers.get('etag')?.replace(/^W\//, '');
    const location = response.headers.get('location');
    if (response.status === 307 && location) {
      await response.body?.cancel();
      response = await transport.fetchWithoutToken('GET', signedUrl(transport, location), {
        headers: { range },
        signal,
      });
    }
    if (!response.ok) throw await failureOf(response);
    const from =
      response.status === 206 ? Number(/^bytes (\d+)-/.exec(response.headers.get('content-range') ?? '')?.[1]) : 0;
    if (from === offset) return response;
    await response.body?.cancel();
    throw badAnswer('is not the range that was asked for');
  }

  for (let failures = 0; offset <= end; failures++) {
    try {
      const response = await request();
      const length = response.headers.has('content-encoding') ? null : response.headers.get('content-length');
      total ??= length === null ? undefined : Number(length);
      for await (const whole of readBody(response, transport.base)) {
        const piece = whole.subarray(0, Math.min(whole.length, end + 1 - offset));
        offset += piece.length;
        failures = 0;
        onProgress?.(offset - start, total);
        yield piece;
        if (piece.length < whole.length) return;
      }
      return;
    } catch (error) {
      // The range starts past the end.
      if (errorCode(error) === 'ERANGE') return;
      if (error instanceof TransientError && offset > start && !etag)
        throw new FsError('ESTALE', 'the download broke off');
      await transport.backOff(error, failures, signal);
    }
  }
}

/** An answer that is made as it is sent. It can't be resumed, so a break after its start is an error. */
export async function* streamed(
  transport: Transport,
  route: string,
  call: { query?: Query; signal?: AbortSignal | undefined },
): AsyncGenerator<Uint8Array> {
  const response = await transport.retrying(() => transport.request('GET', route, call), call.signal);
  if (!response.ok) throw await failureOf(response);
  try {
    yield* readBody(response, transport.base);
  } catch (error) {
    call.signal?.throwIfAborted();
    throw error;
  }
}

export async function* readBody(response: Response, url: string): AsyncGenerator<Uint8Array> {
  try {
    yield* piecesOf(response);
  } catch (error) {
    throw connectionFailure(url, error);
  }
}

export function signedUrl(transport: Transport, given: string): string {
  const url = URL.canParse(given, transport.base) ? new URL(given, transport.base) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url.href;
  throw badAnswer('names an address that is not HTTP');
}
