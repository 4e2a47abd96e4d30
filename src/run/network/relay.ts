// Passing bytes and HTTP requests on, over a connection that has been made.
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type Server, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { errorCode, errorMessage } from '../../base/errors.js';
import { Rejection } from './dialler.js';

const MAX_HEADER_BYTES = 32 * 1024;
/** Node has answered an `expect` already. */
const HOP_BY_HOP = ['connection', 'expect', 'keep-alive', 'proxy-authorization', 'proxy-connection', 'te', 'upgrade'];
const EXAMPLE_STATUS = 'HTTP/1.1 200';

/** Where a request goes on to. */
export interface Onward {
  readonly socket: Socket;
  readonly path: string;
  /** These replace the client's. */
  readonly headers: IncomingHttpHeaders;
}

/** Joins two connections. Either may go on receiving after it has stopped sending. */
export function splice(client: Duplex, server: Socket): void {
  pipeline(client, server, () => {});
  deliver(server, client);
}

/** Reads on only once the last bytes are written, since `server` may use one buffer for all its reads. */
function deliver(server: Socket, client: Duplex, amend = (bytes: Buffer): Buffer => bytes): void {
  if (client.destroyed) return void server.destroy();
  client.once('close', () => server.destroy());
  server.on('data', (bytes) => {
    server.pause();
    if (client.writable) client.write(amend(bytes), () => server.resume());
  });
  server.once('end', () => client.end()).once('error', () => client.destroy());
  server.resume();
}

/**
 * A server that passes one request of each connection on, a WebSocket's too. The answer comes back as it is, which
 * streams it and spares parsing a download. It takes `connection` events.
 */
export function createRelay(route: (incoming: IncomingMessage) => Promise<Onward>): Server {
  const taken = new WeakSet<Duplex>();
  const serve = (incoming: IncomingMessage, client: Duplex, afterUpgrade?: Buffer): void => {
    // A client that pipelines asks again on a new connection.
    if (taken.has(client)) return;
    taken.add(client);
    route(incoming)
      .then((onward) => forward(incoming, client, onward, afterUpgrade))
      .catch((error) => hangUpWith(client, error));
  };
  return createServer({ maxHeaderSize: MAX_HEADER_BYTES, requireHostHeader: false })
    .on('request', (incoming) => serve(incoming, incoming.socket))
    .on('upgrade', serve);
}

export function hangUpWith(client: Duplex, error: unknown): void {
  const status = error instanceof Rejection ? error.status : 502;
  const cause = errorCode(error) ?? errorMessage(error);
  const text = `sluice: ${error instanceof Rejection ? error.message : `The host gave no usable answer (${cause}).`}\n`;
  const headers = `Connection: close\r\nContent-Type: text/plain\r\nContent-Length: ${Buffer.byteLength(text)}`;
  client.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${text}`, () => client.destroy());
}

function forward(incoming: IncomingMessage, client: Duplex, onward: Onward, afterUpgrade: Buffer | undefined): void {
  const { socket: server, path } = onward;
  const { method, httpVersion, headers: given } = incoming;
  const headers = {
    ...Object.fromEntries(Object.entries(given).filter(([name]) => !HOP_BY_HOP.includes(name))),
    ...onward.headers,
    ...(afterUpgrade ? { connection: 'upgrade', upgrade: given.upgrade } : { connection: 'close' }),
  };
  const lines = Object.entries(headers).flatMap(([name, value]) => [value].flat().map((one) => `${name}: ${one}\r\n`));
  server.write(`${method} ${path} HTTP/${httpVersion}\r\n${lines.join('')}\r\n`, 'latin1');
  requireHttp(server, client, afterUpgrade !== undefined);
  if (afterUpgrade) {
    server.write(afterUpgrade);
    splice(client, server);
    return;
  }
  deliver(server, client, announcingClose());
  pipeline(
    incoming,
    (body) => framed(body, given['transfer-encoding'] !== undefined, server),
    () => {},
  );
}

/** Adds the header after an answer's first line. Some servers close without it, and a client would then ask again in vain. */
function announcingClose(): (bytes: Buffer) => Buffer {
  let isAnnounced = false;
  return (bytes) => {
    const end = isAnnounced ? 0 : bytes.indexOf('\n') + 1;
    isAnnounced ||= end > 0;
    return end === 0
      ? bytes
      : Buffer.concat([bytes.subarray(0, end), Buffer.from('Connection: close\r\n'), bytes.subarray(end)]);
  };
}

/** Node has taken a chunked body apart. The connection stays open for the answer. */
async function framed(body: AsyncIterable<Buffer>, isChunked: boolean, server: Socket): Promise<void> {
  const send = (bytes: string | Buffer): Promise<unknown> => new Promise((resolve) => server.write(bytes, resolve));
  for await (const bytes of body) {
    if (isChunked) server.write(`${bytes.length.toString(16)}\r\n`);
    await send(bytes);
    if (isChunked) server.write('\r\n');
  }
  if (isChunked) await send('0\r\n\r\n');
}

/** Answers in the server's place unless its first bytes are those of an answer. */
function requireHttp(server: Socket, client: Duplex, mayUpgrade: boolean): void {
  const refuse = (): void => hangUpWith(client, new Error('it does not speak HTTP, or hung up'));
  server.once('end', refuse).once('data', (bytes) => {
    server.off('end', refuse);
    const start = bytes.toString('latin1', 0, EXAMPLE_STATUS.length);
    const status = /^HTTP\/1\.\d ([1-5]\d\d)/.exec(start + EXAMPLE_STATUS.slice(start.length))?.[1];
    if (status === undefined || (status === '101' && !mayUpgrade)) refuse();
  });
}
