import { once } from 'node:events';
import { type AddressInfo, createServer, type ListenOptions, type Socket } from 'node:net';

/** Clients of all of a run's ports together. */
const MAX_CLIENTS = 2048;

export type Serve = (client: Socket) => Promise<unknown>;

/** A run's listening sockets with their clients, which all end together. */
export class Listeners {
  readonly #closers: (() => unknown)[] = [];
  readonly #clients = new Set<Socket>();

  /** Resolves to the port. */
  async listen(where: ListenOptions | { fd: number }, serve: Serve): Promise<number> {
    const options = { allowHalfOpen: true, noDelay: true, pauseOnConnect: true };
    const server = createServer(options, (client) => this.take(client, serve));
    await once(server.listen(where), 'listening');
    // A failed accept, as when descriptors run out, costs one connection and must not end the run.
    server.on('error', () => {});
    this.atClose(() => server.close());
    return (server.address() as AddressInfo).port;
  }

  /** A client that can't be served is reset, which is the nearest thing to a refused connection. */
  take(client: Socket, serve: Serve): void {
    client.on('error', () => {});
    if (this.#clients.size >= MAX_CLIENTS) return void client.resetAndDestroy();
    this.#clients.add(client.once('close', () => this.#clients.delete(client)));
    serve(client).catch(() => client.destroyed || client.resetAndDestroy());
  }

  atClose(close: () => unknown): void {
    this.#closers.push(close);
  }

  close(): void {
    for (const close of this.#closers.splice(0)) close();
    for (const client of this.#clients) client.destroy();
  }
}
