import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline, Readable } from 'node:stream';
import { promisify } from 'node:util';
import { constants, createGzip, gzip } from 'node:zlib';
import { errorCode } from '../../base/errors.js';
import type { Observer } from './observer.js';

/** Less fits in a few packets anyway. */
const WORTH_COMPRESSING = 4096;
const FAST = { level: constants.Z_BEST_SPEED };
const ACCEPTS_GZIP = /\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))/i;

interface Reply {
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly length: number;
  readonly isText: boolean;
}

/** The headers of an answer, and whether it is compressed, as text is for a client that accepts it. */
function negotiate(
  incoming: IncomingMessage,
  { headers: own, length, isText }: Reply,
): { headers: Record<string, string>; compresses: boolean } {
  const mayCompress = isText && length >= WORTH_COMPRESSING;
  const compresses = mayCompress && ACCEPTS_GZIP.test(String(incoming.headers['accept-encoding'] ?? ''));
  const headers: Record<string, string> = { 'X-Content-Type-Options': 'nosniff', 'Cache-Control': 'no-store', ...own };
  if (mayCompress) headers.Vary = 'Accept-Encoding';
  if (compresses) headers['Content-Encoding'] = 'gzip';
  else headers['Content-Length'] = String(length);
  return { headers, compresses };
}

export async function reply(incoming: IncomingMessage, body: Uint8Array, how: Reply): Promise<Response> {
  const { headers, compresses } = negotiate(incoming, how);
  return new Response(compresses ? await promisify(gzip)(body, FAST) : body, { status: how.status, headers });
}

export function streamedReply(
  outgoing: ServerResponse,
  observer: Observer,
  pieces: AsyncIterable<Uint8Array>,
  how: Reply,
): Response {
  const { headers, compresses } = negotiate(outgoing.req, how);
  const sent = compresses ? pipeline(Readable.from(pieces, { objectMode: false }), createGzip(FAST), () => {}) : pieces;
  return new Response(bodyOf(sent, outgoing, observer), { status: how.status, headers });
}

/**
 * Reads only as fast as the client does. A failure ends the connection, so the answer never looks whole. It is kept
 * from the HTTP library, which would print it past the log.
 */
export function bodyOf(
  pieces: AsyncIterable<Uint8Array>,
  outgoing: ServerResponse,
  observer: Observer,
): ReadableStream<Uint8Array> {
  const source = pieces[Symbol.asyncIterator]();
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    try {
      const { done, value } = await source.next();
      if (done) controller.close();
      else controller.enqueue(value);
    } catch (error) {
      if (outgoing.destroyed) return;
      if (errorCode(error) === 'ESTALE') observer.log.info({ code: 'ESTALE' }, 'an answer was cut short');
      else observer.failure(error, 'an answer was cut short');
      outgoing.destroy();
    }
  };
  return new ReadableStream({ pull, cancel: () => void source.return?.().catch(() => {}) }, { highWaterMark: 0 });
}

export function jsonReply(
  incoming: IncomingMessage,
  value: unknown,
  status = 200,
  headers: Record<string, string> = {},
): Promise<Response> {
  const body = Buffer.from(JSON.stringify(value));
  const typed = { 'Content-Type': 'application/json', ...headers };
  return reply(incoming, body, { status, headers: typed, length: body.length, isText: true });
}
