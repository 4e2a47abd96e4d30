import type { IncomingMessage } from 'node:http';
import { pipeline, Readable } from 'node:stream';
import { promisify } from 'node:util';
import { constants, createGzip, gzip } from 'node:zlib';

/** Less fits in a few packets anyway. */
const WORTH_COMPRESSING = 4096;
const FAST = { level: constants.Z_BEST_SPEED };
const ACCEPTS_GZIP = /\bgzip\b(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))/i;

export interface Reply {
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly length: number;
  readonly isText: boolean;
}

/** Compresses text for a client that accepts it. A stream that fails ends the connection, so it never looks whole. */
export async function reply(
  incoming: IncomingMessage,
  body: Uint8Array | AsyncIterable<Uint8Array>,
  { status, headers: own, length, isText }: Reply,
): Promise<Response> {
  const mayCompress = isText && length >= WORTH_COMPRESSING;
  const compresses = mayCompress && ACCEPTS_GZIP.test(String(incoming.headers['accept-encoding'] ?? ''));
  const headers = {
    'X-Content-Type-Options': 'nosniff',
    'Cache-Control': 'no-store',
    ...own,
    ...(mayCompress && { Vary: 'Accept-Encoding' }),
    ...(compresses ? { 'Content-Encoding': 'gzip' } : { 'Content-Length': String(length) }),
  };
  if (body instanceof Uint8Array)
    return new Response(compresses ? await promisify(gzip)(body, FAST) : body, { status, headers });
  const source = Readable.from(body, { objectMode: false });
  const stream = compresses ? pipeline(source, createGzip(FAST), () => {}) : source;
  const strategy = new ByteLengthQueuingStrategy({ highWaterMark: stream.readableHighWaterMark });
  return new Response(Readable.toWeb(stream, { strategy }) as ReadableStream, { status, headers });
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
