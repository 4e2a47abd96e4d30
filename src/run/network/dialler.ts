import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import { errorCode } from '../../base/errors.js';
import type { NewEvent } from '../../fs/store/audit-log.js';
import { isLoopback } from './addresses.js';
import type { HostRules } from './hosts.js';
import { endpointOf, isSocks, tunnelThrough, upstreamFor } from './upstream.js';

export const MAX_CONNECTIONS = 1024;
const READ_BYTES = 2 ** 20;
const CONNECT_TIMEOUT_MS = 30_000;
const NEXT_ADDRESS_AFTER_MS = 2000;

/** What the client is told in place of the host's answer. */
export class Rejection extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export interface Destination {
  readonly host: string;
  readonly port: number;
  /** Which of the person's proxy variables applies. */
  readonly scheme: 'http' | 'https';
  /** The address of `host` that the client chose. */
  readonly address?: string | undefined;
  /** The client knows of no proxy, so on the host it would have gone straight there. */
  readonly mayGoDirect?: boolean;
  /** Its bytes go to `relay.ts` as they are. Another reader, such as TLS, needs an ordinary socket. */
  readonly isRelayed?: boolean;
  /** The person named it as a model's base URL, so it may lie on their machine. */
  readonly isModel?: boolean;
}

export interface DiallerOptions {
  readonly rules: HostRules;
  /** Called for each connection, before the client hears how it went, and never after `close`. */
  record(event: NewEvent): void;
  /** The system's resolver by default. */
  readonly resolve?: ((name: string) => Promise<LookupAddress[]>) | undefined;
}

/** The only way out: judges a host, resolves it once, logs it, and connects to the very addresses that it judged. */
export class Dialler {
  readonly #sockets = new Set<Socket>();
  #judging = 0;
  #closed = false;

  constructor(private readonly options: DiallerOptions) {}

  async dial(destination: Destination): Promise<Socket> {
    return (await this.#open(destination, false)).socket;
  }

  /** For plain HTTP, which proxies take as it is and often refuse to tunnel. `proxy` is set if the socket ends there. */
  dialHttp(destination: Destination): Promise<{ socket: Socket; proxy?: URL }> {
    return this.#open(destination, true);
  }

  /** The IPv4 addresses of a name. Asking can carry data out, so it is judged and logged like a connection. */
  async lookUp(host: string): Promise<string[]> {
    this.admitLookup(host);
    return (await this.#resolve(host)).flatMap(({ address, family }) => (family === 4 ? address : []));
  }

  admitLookup(host: string): void {
    const reason = this.options.rules.whyNotNamed(host);
    this.#record({ op: 'resolve', outcome: reason ? 'denied' : 'ok', detail: { host, reason } });
    if (reason) throw new Rejection(403, reason);
  }

  close(): void {
    this.#closed = true;
    for (const socket of this.#sockets) socket.destroy(new Error('the run has ended'));
  }

  async #open(destination: Destination, isPlain: boolean): Promise<{ socket: Socket; proxy?: URL }> {
    const { host, port, scheme, mayGoDirect, isRelayed } = destination;
    // One client can ask for many hosts at once by pipelining.
    if (this.#sockets.size + this.#judging >= MAX_CONNECTIONS)
      throw new Rejection(503, `At most ${MAX_CONNECTIONS} connections can be open at once.`);
    const named = upstreamFor(scheme, host, port);
    this.#judging++;
    const addresses = await this.#judge(destination, named !== undefined).finally(() => this.#judging--);
    const proxy = addresses.some(({ address }) => isLoopback(address)) ? undefined : named;
    if (!proxy) return { socket: await this.#connect(host, port, addresses, isRelayed) };
    let socket: Socket | undefined;
    try {
      const { host: proxyHost, port: proxyPort } = endpointOf(proxy);
      socket = await this.#connect(proxyHost, proxyPort);
      if (proxy.protocol === 'https:') socket = await secure(socket, proxyHost);
      if (isPlain && !isSocks(proxy)) return { socket, proxy };
      return { socket: await tunnelThrough(socket, proxy, host, port) };
    } catch (error) {
      socket?.destroy();
      if (!mayGoDirect || addresses.length === 0) throw error;
      return { socket: await this.#connect(host, port, addresses, isRelayed) };
    }
  }

  /** The addresses that may be used. None if only the person's proxy can resolve the name. */
  async #judge({ host, port, address, isModel }: Destination, hasUpstream: boolean): Promise<LookupAddress[]> {
    const { rules } = this.options;
    const log = (detail: object, outcome: 'ok' | 'denied' = 'ok'): void =>
      this.#record({ op: 'connect', outcome, detail: { host, port, ...detail } });
    const refuse = (reason: string): Rejection => {
      log({ reason }, 'denied');
      return new Rejection(403, `Refused port ${port} of ${host}: ${reason}.`);
    };
    // Before any lookup, since a DNS query can carry data out too.
    const unnamed = rules.whyNotNamed(host, port);
    if (unnamed) throw refuse(unnamed);
    const known = address ?? (isIP(host) ? host : undefined);
    const found = known
      ? [{ address: known, family: isIP(known) }]
      : await this.#resolve(host).catch((error) => {
          if (hasUpstream) return [];
          log({ error: errorCode(error) });
          throw error;
        });
    const reasons = isModel ? [] : await Promise.all(found.map((one) => rules.whyClosed(host, one.address, port)));
    const usable = found.filter((_, index) => reasons[index] === undefined);
    if (usable.length === 0 && reasons[0]) throw refuse(reasons[0]);
    log({});
    return usable;
  }

  #resolve(name: string): Promise<LookupAddress[]> {
    return this.options.resolve?.(name) ?? lookup(name, { all: true });
  }

  async #connect(host: string, port: number, addresses?: readonly LookupAddress[], isRelayed = false): Promise<Socket> {
    if (this.#closed) throw new Rejection(503, 'The run has ended.');
    // One large buffer for all reads takes half the time of a new small one for each.
    const callback = (length: number, buffer: Uint8Array): boolean =>
      socket.emit('data', Buffer.from(buffer.buffer, 0, length));
    const socket: Socket = connect({
      ...(isRelayed && { onread: { buffer: Buffer.allocUnsafeSlow(READ_BYTES), callback } }),
      host,
      port,
      allowHalfOpen: true,
      noDelay: true,
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: NEXT_ADDRESS_AFTER_MS,
      ...(addresses && { lookup: (_name, _options, found) => process.nextTick(found, null, addresses) }),
    }).on('error', () => {});
    if (isRelayed) socket.pause();
    this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    const timer = setTimeout(() => socket.destroy(new Error('timed out')), CONNECT_TIMEOUT_MS);
    await once(socket, 'connect').finally(() => clearTimeout(timer));
    return socket;
  }

  #record(event: NewEvent): void {
    if (!this.#closed) this.options.record(event);
  }
}

/** TLS on a connection, checked against the certificates that this process trusts. */
export async function secure(plain: Socket, host: string): Promise<Socket> {
  const { connect: connectTls } = await import('node:tls');
  const socket = connectTls({ socket: plain, host, ...(!isIP(host) && { servername: host }) }).on('error', () => {});
  await once(socket, 'secureConnect');
  return socket;
}
