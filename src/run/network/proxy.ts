import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { isLoopback } from './addresses.js';
import { type Destination, type Dialler, Rejection } from './dialler.js';
import { parseAuthority } from './hosts.js';
import { createRelay, hangUpWith, splice } from './relay.js';
import { basicAuthorization } from './upstream.js';

/** An HTTP proxy, for `CONNECT` and plain requests. A loopback port means the sandbox's own server if `dialInside` finds one. */
export function createProxy(dialler: Dialler, dialInside?: (port: number) => Promise<Socket | undefined>): Server {
  const inside = async ({ host, port }: Destination): Promise<Socket | undefined> =>
    isLoopback(host) ? dialInside?.(port) : undefined;

  return createRelay(async ({ url = '' }) => {
    const [, authority, rest = ''] = /^http:\/\/([^/?#]*)(.*)$/i.exec(url) ?? [];
    if (authority === undefined) throw new Rejection(400, 'This is a proxy: ask for an http:// URL, or use CONNECT.');
    const destination = destinationOf(authority, 'http');
    const own = await inside(destination);
    const { socket, proxy } = own ? { socket: own, proxy: undefined } : await dialler.dialHttp(destination);
    const path = rest.startsWith('/') ? rest : `/${rest}`;
    return {
      socket,
      path: proxy ? `http://${authority}${path}` : path,
      // The client's own Host could name another site on the same server.
      headers: { host: authority, ...(proxy && basicAuthorization('proxy-authorization', proxy)) },
    };
  }).on('connect', async ({ url = '' }, client, head) => {
    try {
      const destination = destinationOf(url, 'https');
      const server = (await inside(destination)) ?? (await dialler.dial(destination));
      client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
      server.write(head);
      splice(client, server);
    } catch (error) {
      hangUpWith(client, error);
    }
  });
}

function destinationOf(authority: string, scheme: Destination['scheme']): Destination {
  const { host, port = scheme === 'http' ? 80 : undefined } = parseAuthority(authority) ?? {};
  if (host === undefined || port === undefined) throw new Rejection(400, 'The request names no valid host and port.');
  return { host, port, scheme, isRelayed: true };
}
