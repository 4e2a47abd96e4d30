import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream';

const MAX_CONNECTIONS = 256;

/** Gives a Unix socket a loopback port, for a sandbox that has no network of its own in which to bridge it. */
export async function bridgeOnLoopback(socketPath: string): Promise<{ port: number; close(): Promise<void> }> {
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    clients.add(client.once('close', () => clients.delete(client)));
    pipeline(client, connect({ path: socketPath, allowHalfOpen: true }), client, () => {});
  });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  // A failed accept costs one connection and must not end the run.
  server.on('error', () => {});
  return {
    port: (server.address() as AddressInfo).port,
    close() {
      for (const client of clients) client.destroy();
      return new Promise((resolve) => server.close(() => resolve()));
    },
  };
}
