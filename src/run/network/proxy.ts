import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer, type IncomingMessage, request, type ServerResponse, STATUS_CODES } from 'node:http';
import { connect, isIP, type Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { errorCode, errorMessage } from '../../base/errors.js';
import { type AllowedHosts, parseAuthority } from './hosts.js';

const MAX_CONNECTIONS = 256;
const MAX_HEADER_BYTES = 32 * 1024;
const HEADERS_TIMEOUT_MS = 60_000;
const CONNECT_TIMEOUT_MS = 30_000;
const NEXT_ADDRESS_AFTER_MS = 2000;
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-authorization', 'proxy-connection', 'te', 'trailer', 'upgrade'];

export interface Refusal {
  host: string;
  port: number;
  reason: string;
}

interface ProxyOptions {
  socketPath: string;
  allowed: AllowedHosts;
  onRefused(refusal: Refusal): void;
  /** The system's resolver by default. */
  resolve?: ((name: string) => Promise<LookupAddress[]>) | undefined;
}

/** What the client is told in place of the host's answer. */
class Rejection extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** An HTTP proxy on a Unix socket that reaches allowed hosts only. Closing it cuts every connection. */
export async function startProxy(options: ProxyOptions): Promise<{ close(): Promise<void> }> {
  const dialler = new Dialler(options);
  const clients = new Set<Socket>();
  const server = createServer({
    maxHeaderSize: MAX_HEADER_BYTES,
    headersTimeout: HEADERS_TIMEOUT_MS,
    requestTimeout: 0,
    requireHostHeader: false,
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.on('connection', (client) => {
    clients.add(client.once('close', () => clients.delete(client)));
  });
  server.on('connect', (incoming, client, head) => {
    client.on('error', () => {});
    tunnel(dialler, incoming, client, head).catch((error) => {
      const { status, text } = answerFor(error);
      const headers = `Connection: close\r\nContent-Length: ${Buffer.byteLength(text)}`;
      client.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${text}`, () => client.destroy());
    });
  });
  server.on('request', (incoming, response) => {
    forward(dialler, incoming, response).catch((error) => {
      const { status, text } = answerFor(error);
      if (response.headersSent) response.destroy();
      else response.writeHead(status, { 'content-type': 'text/plain', connection: 'close' }).end(text);
    });
  });
  await once(server.listen(options.socketPath), 'listening');
  // A failed accept, as when descriptors run out, costs one connection and must not end the run.
  server.on('error', () => {});
  return {
    close() {
      dialler.close();
      for (const client of clients) client.destroy();
      return new Promise((resolve) => server.close(() => resolve()));
    },
  };
}

function answerFor(error: unknown): { status: number; text: string } {
  if (error instanceof Rejection) return { status: error.status, text: `sluice: ${error.message}\n` };
  return {
    status: 502,
    text: `sluice: The host gave no usable answer (${errorCode(error) ?? errorMessage(error)}).\n`,
  };
}

/** The only way out: judges a host, resolves it once, and connects to the very addresses that it judged. */
class Dialler {
  readonly #options: ProxyOptions;
  readonly #sockets = new Set<Socket>();
  #resolving = 0;
  #closed = false;

  constructor(options: ProxyOptions) {
    this.#options = options;
  }

  async dial(authority: string, defaultPort?: number): Promise<Socket> {
    const { host, port = defaultPort } = parseAuthority(authority) ?? {};
    if (host === undefined || port === undefined) throw new Rejection(400, 'The request names no valid host and port.');
    // Before any lookup, since a DNS query can carry data out too.
    if (!this.#options.allowed.allows(host, port)) throw this.#refuse(host, port, 'it is not an allowed host');
    // One client can ask for many hosts at once by pipelining.
    if (this.#sockets.size + this.#resolving >= MAX_CONNECTIONS) {
      throw new Rejection(503, `At most ${MAX_CONNECTIONS} connections can be open at once.`);
    }
    const addresses = isIP(host) ? [] : await this.#addressesOf(host, port);
    if (this.#closed) throw new Rejection(503, 'The run has ended.');
    const socket = connect({
      host,
      port,
      allowHalfOpen: true,
      noDelay: true,
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: NEXT_ADDRESS_AFTER_MS,
      lookup: (_name, _options, found) => process.nextTick(found, null, addresses),
    });
    this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    const timer = setTimeout(() => socket.destroy(new Error('timed out')), CONNECT_TIMEOUT_MS);
    await once(
      socket.on('error', () => {}),
      'connect',
    ).finally(() => clearTimeout(timer));
    return socket;
  }

  close(): void {
    this.#closed = true;
    for (const socket of this.#sockets) socket.destroy(new Error('the run has ended'));
  }

  async #addressesOf(name: string, port: number): Promise<LookupAddress[]> {
    const { allowed, resolve = () => lookup(name, { all: true }) } = this.#options;
    this.#resolving++;
    const found = await resolve(name).finally(() => this.#resolving--);
    const usable = found.filter(({ address }) => allowed.allowsResolved(address, port));
    if (usable.length > 0) return usable;
    throw this.#refuse(name, port, `it resolves to ${found[0]?.address}, which is neither public nor allowed`);
  }

  #refuse(host: string, port: number, reason: string): Rejection {
    if (!this.#closed) this.#options.onRefused({ host, port, reason });
    return new Rejection(403, `Refused port ${port} of ${host}: ${reason}.`);
  }
}

async function tunnel(dialler: Dialler, incoming: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
  const upstream = await dialler.dial(incoming.url ?? '');
  client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
  upstream.write(head);
  pipeline(client, upstream, () => {});
  pipeline(upstream, client, () => {});
}

async function forward(dialler: Dialler, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const [, authority, path = ''] = /^http:\/\/([^/?#]*)(.*)$/i.exec(incoming.url ?? '') ?? [];
  if (authority === undefined) throw new Rejection(400, 'This is a proxy: ask for an http:// URL, or use CONNECT.');
  const client = incoming.socket;
  const upstream = await dialler.dial(authority, 80);
  const hangUp = (): void => void upstream.destroy();
  if (client.destroyed) return hangUp();
  // A response that waits its turn behind another is not told when the client goes.
  client.setMaxListeners(0).once('close', hangUp);
  upstream.once('close', () => client.off('close', hangUp));
  response.once('close', hangUp);

  const outgoing = request({
    createConnection: () => upstream,
    method: incoming.method,
    path: path.startsWith('/') ? path : `/${path}`,
    // The client's own Host could name another site on the same server.
    headers: { ...endToEnd(incoming), host: authority },
    maxHeaderSize: MAX_HEADER_BYTES,
  });
  const answer = await new Promise<IncomingMessage>((resolve, reject) => {
    // An upgrade that nobody asked for ends the request with neither a response nor an error.
    outgoing.on('response', resolve).on('error', reject);
    incoming.pipe(outgoing.on('close', () => reject(new Error('it hung up'))));
  });
  // Node frames the body again, in the way that this client understands.
  response.writeHead(answer.statusCode ?? 502, endToEnd(answer, 'transfer-encoding'));
  pipeline(answer, response, () => {});
}

function endToEnd({ headers }: IncomingMessage, ...alsoDropped: string[]): IncomingMessage['headers'] {
  const dropped = [...HOP_BY_HOP, ...alsoDropped];
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !dropped.includes(name)));
}
