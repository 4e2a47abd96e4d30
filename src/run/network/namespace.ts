import { closeSync, readFileSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { AF_NETLINK } from '../../platform/linux/netlink.js';
import {
  AF_INET,
  AF_INET6,
  bindTo,
  connectTo,
  type Endpoint,
  receiveDescriptor,
  SOCK_DGRAM,
  SOCK_STREAM,
  socketPair,
} from '../../platform/linux/sockets.js';

/** The launcher gave no socket, as when a signal has ended the sandbox. */
export class NoAnswer extends Error {}

/**
 * A sandbox's network namespace, as this process reaches it. A socket belongs to the namespace in which it was made,
 * so the sandbox's launcher makes them on request and hands them out. No other process then carries the bytes.
 */
export class NetworkNamespace {
  /** The launcher's end of the line. */
  readonly launcherFd: number;
  readonly #line: number;
  #hasStarted = false;
  #counters: number | undefined;
  #lastRequest: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  constructor() {
    [this.#line, this.launcherFd] = socketPair();
  }

  /** Call it once the sandbox is spawned. Resolves to false if it ended before its launcher could speak. */
  async connect(): Promise<boolean> {
    this.#hasStarted = true;
    closeSync(this.launcherFd);
    this.#counters = await receiveDescriptor(this.#line);
    return this.#counters !== undefined;
  }

  /** Lets the command start. With `keepsServing`, a copy of the launcher stays to make more sockets. */
  startCommand(keepsServing: boolean): void {
    this.#send(0, keepsServing ? 1 : 0, 0);
  }

  async bound(endpoint: Endpoint, type = SOCK_STREAM): Promise<number> {
    const fd = await this.#socket(familyOf(endpoint.address), type, 0);
    try {
      bindTo(fd, endpoint);
      return fd;
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }

  async withNetlink(protocol: number, use: (socket: number) => void): Promise<void> {
    const fd = await this.#socket(AF_NETLINK, SOCK_DGRAM, protocol);
    try {
      use(fd);
    } finally {
      closeSync(fd);
    }
  }

  /** A connection to the command's own server on this port, if it has one. */
  async dial(port: number): Promise<Socket | undefined> {
    for (const address of ['127.0.0.1', '::1']) {
      const fd = await this.#socket(familyOf(address), SOCK_STREAM, 0).catch(() => undefined);
      if (fd === undefined) continue;
      if (await connectTo(fd, { address, port })) return new Socket({ fd, allowHalfOpen: true }).setNoDelay();
      closeSync(fd);
    }
    return undefined;
  }

  /** What found no way out, by the kernel's own counters. Ask once, when the sandbox has ended. */
  strays(): { unrouted: number; datagrams: number } {
    const rows = this.#counters === undefined ? [] : readFileSync(this.#counters, 'utf8').split('\n');
    const counter = (group: string, name: string): number => {
      const [names = [], values = []] = rows.filter((row) => row.startsWith(group)).map((row) => row.split(' '));
      return Number(values[names.indexOf(name)] ?? 0);
    };
    return { unrouted: counter('Ip:', 'OutNoRoutes'), datagrams: counter('Udp:', 'NoPorts') };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#lastRequest;
    for (const fd of [this.#line, this.#hasStarted ? this.#counters : this.launcherFd])
      if (fd !== undefined) closeSync(fd);
  }

  #send(...request: number[]): void {
    try {
      if (!this.#isClosed) return void writeSync(this.#line, Buffer.from(request));
    } catch {
      // The launcher is gone.
    }
    throw new NoAnswer('the sandbox has ended');
  }

  /** One at a time, since an answer doesn't say which request it is for. */
  #socket(family: number, type: number, protocol: number): Promise<number> {
    const made = this.#lastRequest.then(async () => {
      this.#send(family, type, protocol);
      const fd = await receiveDescriptor(this.#line);
      if (fd === undefined) throw new NoAnswer('the sandbox made no such socket');
      return fd;
    });
    this.#lastRequest = made.catch(() => {});
    return made;
  }
}

const familyOf = (address: string): number => (address.includes(':') ? AF_INET6 : AF_INET);
