import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import type { Endpoint } from '../../platform/linux/sockets.js';
import { createBroker } from '../models/broker.js';
import type { ModelKeys } from '../models/keys.js';
import { Dialler, type DiallerOptions } from './dialler.js';
import { createProxy } from './proxy.js';
import { splice } from './relay.js';
import type { Resolver } from './resolver.js';

/** Serves all that a command sends out. Many commands send nothing, so it is loaded at the first connection. */
export class Outlet {
  readonly #dialler: Dialler;
  readonly #proxy: Server;
  readonly #broker: Server;
  #resolver: Promise<Resolver> | undefined;

  constructor(
    options: DiallerOptions,
    keys: ModelKeys,
    private readonly dialInside?: (port: number) => Promise<Socket | undefined>,
  ) {
    this.#dialler = new Dialler(options);
    this.#proxy = createProxy(this.#dialler, dialInside);
    this.#broker = createBroker(this.#dialler, keys);
  }

  serveProxy(client: Socket): void {
    this.#proxy.emit('connection', client.resume());
  }

  serveModels(client: Socket): void {
    this.#broker.emit('connection', client.resume());
  }

  /** For a program that knows of no proxy, and has connected to an address. */
  async serveDirect(client: Socket, { address, port }: Endpoint): Promise<void> {
    const meaning = (await this.#resolver)?.meaningOf(address) ?? { host: address };
    const scheme = port === 80 ? 'http' : 'https';
    splice(client, await this.#dialler.dial({ ...meaning, port, scheme, mayGoDirect: true, isRelayed: true }));
  }

  /** For a client on the host, of a port that the command serves. */
  async servePublished(client: Socket, port: number): Promise<void> {
    const server = await this.dialInside?.(port);
    if (!server) throw new Error('nothing listens there');
    splice(client, server);
  }

  async answerQuery(query: Buffer): Promise<Buffer> {
    this.#resolver ??= import('./resolver.js').then(({ Resolver }) => new Resolver(this.#dialler));
    return (await this.#resolver).answer(query);
  }

  close(): void {
    this.#dialler.close();
  }
}
