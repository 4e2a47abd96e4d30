// Passing bytes and HTTP requests on, over a connection that has been made.
import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  request,
  type Server,
  type ServerResponse,
  STATUS_CODES,
} from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { errorCode, errorMessage } from '../../base/errors.js';
import { Rejection } from './dialler.js';

const MAX_HEADER_BYTES = 32 * 1024;
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-authorization', 'proxy-connection', 'te', 'trailer', 'upgrade'];

/** Where a request goes on to. */
export interface Onward {
  readonly socket: Socket;
  readonly path: string;
  /** These replace the client's. */
  readonly headers: IncomingHttpHeaders;
}

/** Joins two connections. Either may go on receiving after it has stopped sending. */
export function splice(client: Duplex, server: Duplex): void {
  pipeline(client, server, () => {});
  pipeline(server, client, () => {});
}

/** A server that passes each request on, WebSockets too, and streams both ways. It takes `connection` events. */
export function createRelay(route: (incoming: IncomingMessage) => Promise<Onward>): Server {
  return createServer({ maxHeaderSize: MAX_HEADER_BYTES, requestTimeout: 0, requireHostHeader: false })
    .on('request', (incoming, response) => {
      route(incoming)
        .then((onward) => forward(incoming, response, onward))
        .catch((error) => {
          const { status, text } = answerFor(error);
          if (response.headersSent) response.destroy();
          else response.writeHead(status, { 'content-type': 'text/plain', connection: 'close' }).end(text);
        });
    })
    .on('upgrade', (incoming, client, head) => {
      route(incoming)
        .then((onward) => upgrade(incoming, client, head, onward))
        .catch((error) => hangUpWith(client, error));
    });
}

/** For a client that is no longer the HTTP server's to answer. */
export function hangUpWith(client: Duplex, error: unknown): void {
  const { status, text } = answerFor(error);
  const headers = `Connection: close\r\nContent-Length: ${Buffer.byteLength(text)}`;
  client.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${text}`, () => client.destroy());
}

function answerFor(error: unknown): { status: number; text: string } {
  if (error instanceof Rejection) return { status: error.status, text: `sluice: ${error.message}\n` };
  const cause = errorCode(error) ?? errorMessage(error);
  return { status: 502, text: `sluice: The host gave no usable answer (${cause}).\n` };
}

async function forward(incoming: IncomingMessage, response: ServerResponse, onward: Onward): Promise<void> {
  const [client, { socket, path }] = [incoming.socket, onward];
  const hangUp = (): void => void socket.destroy();
  if (client.destroyed) return hangUp();
  // A response that waits its turn behind another is not told when the client goes.
  client.setMaxListeners(0).once('close', hangUp);
  socket.once('close', () => client.off('close', hangUp));
  response.once('close', hangUp);

  const outgoing = request({
    createConnection: () => socket,
    method: incoming.method,
    path,
    headers: { ...endToEnd(incoming), ...onward.headers },
    maxHeaderSize: MAX_HEADER_BYTES,
  });
  const answer = await new Promise<IncomingMessage>((resolve, reject) => {
    // An upgrade that nobody asked for ends the request with neither a response nor an error.
    outgoing.on('response', resolve).on('error', reject);
    incoming.pipe(outgoing.on('close', () => reject(new Error('it hung up'))));
  });
  // Node frames the body again, in the way that this client understands.
  response.writeHead(answer.statusCode ?? 502, endToEnd(answer, 'transfer-encoding')).flushHeaders();
  pipeline(answer, response, () => {});
}

function upgrade(incoming: IncomingMessage, client: Duplex, head: Buffer, { socket, path, headers }: Onward): void {
  const all = { ...endToEnd(incoming), ...headers, connection: 'upgrade', upgrade: incoming.headers.upgrade };
  const lines = Object.entries(all).flatMap(([name, value]) => [value].flat().map((one) => `${name}: ${one}\r\n`));
  socket.write(`${incoming.method} ${path} HTTP/1.1\r\n${lines.join('')}\r\n`, 'latin1');
  socket.write(head);
  splice(client, socket);
}

function endToEnd({ headers }: IncomingMessage, ...alsoDropped: string[]): IncomingHttpHeaders {
  const dropped = [...HOP_BY_HOP, ...alsoDropped];
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !dropped.includes(name)));
}
