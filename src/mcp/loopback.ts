import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { bearerAuth } from 'hono/bearer-auth';
import { errorCode, errorMessage, SluiceError } from '../vfs/errors.js';
import { httpHandler } from './http.js';
import type { McpService } from './service.js';

const ADDRESS = '127.0.0.1';
const ROUTE = '/mcp';
const MAX_CONNECTIONS = 64;
/** With any port, since a tunnel may give it another. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

export interface Listening {
  readonly url: string;
  /** Lets the calls that have arrived finish. */
  close(): Promise<void>;
}

/** Serves those on this machine who have the token. Port 0 takes a free one. */
export async function listenOnLoopback(service: McpService, port: number, token: string): Promise<Listening> {
  const handle = httpHandler(service);
  const app = new Hono()
    // A web page can reach loopback too, also under a name of its own that it has pointed there.
    .use(async (context, next) => {
      const { host = '', origin } = context.req.header();
      if (LOOPBACK_HOST.test(host) && (origin === undefined || origin === `http://${host}`)) return next();
      return context.text(
        `Only programs on this machine are served, at ${ADDRESS} or localhost; web pages are not.`,
        403,
      );
    })
    .use(bearerAuth({ token }))
    .all(ROUTE, (context) => handle(context.req.raw));

  const server = createServer(getRequestListener(app.fetch));
  server.maxConnections = MAX_CONNECTIONS;
  try {
    await once(server.listen(port, ADDRESS), 'listening');
  } catch (error) {
    const cause = `Port ${port} can't be used (${errorMessage(error)}).`;
    throw new SluiceError(errorCode(error) ?? 'EIO', cause, 'Choose another with --port.');
  }
  return {
    url: `http://${ADDRESS}:${(server.address() as AddressInfo).port}${ROUTE}`,
    async close(): Promise<void> {
      server.close();
      await service.finished();
      server.closeAllConnections();
      await service.finished();
    },
  };
}
