// What every HTTP server for this machine alone has in common.
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { bearerAuth } from 'hono/bearer-auth';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';

const ADDRESS = '127.0.0.1';
const MAX_CONNECTIONS = 64;
/** With any port, since a tunnel may give it another. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

/** Whether a page came from the loopback server that it calls. Any other name could have been pointed at that server. */
export const isOwnLoopbackPage = (origin: string, host: string): boolean =>
  LOOPBACK_HOST.test(host) && origin === `http://${host}`;

interface LocalHttp {
  /** A free one if 0. */
  readonly port: number;
  readonly token: string;
  /** The routes that need the token, such as `/api/*`. */
  readonly guarded: string;
}

export async function serveLocally(
  routes: Hono,
  { port, token, guarded }: LocalHttp,
): Promise<{ origin: string; server: Server }> {
  const app = new Hono()
    // A web page can reach loopback too, also under a name of its own that it has pointed there.
    .use(async (context, next) => {
      const { host = '', origin } = context.req.header();
      if (origin === undefined ? LOOPBACK_HOST.test(host) : isOwnLoopbackPage(origin, host)) return next();
      return context.text(
        `Only programs on this machine are served, at ${ADDRESS} or localhost; web pages are not.`,
        403,
      );
    })
    .use(guarded, bearerAuth({ token }))
    .route('/', routes);

  const server = createServer(getRequestListener(app.fetch));
  server.maxConnections = MAX_CONNECTIONS;
  try {
    await once(server.listen(port, ADDRESS), 'listening');
  } catch (error) {
    const cause = `Port ${port} can't be used (${errorMessage(error)}).`;
    throw new SluiceError(errorCode(error) ?? 'EIO', cause, 'Choose another with --port.');
  }
  return { origin: `http://${ADDRESS}:${(server.address() as AddressInfo).port}`, server };
}
