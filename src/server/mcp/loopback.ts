import { Hono } from 'hono';
import { httpHandler } from './http.js';
import { serveLocally } from './local-http.js';
import type { McpService } from './service.js';

const ROUTE = '/mcp';

interface Listening {
  readonly url: string;
  /** Lets the calls that have arrived finish. */
  close(): Promise<void>;
}

/** Serves those on this machine who have the token. Port 0 takes a free one. */
export async function listenOnLoopback(service: McpService, port: number, token: string): Promise<Listening> {
  const handle = httpHandler(service);
  const routes = new Hono().all(ROUTE, (context) => handle(context.req.raw));
  const { origin, server } = await serveLocally(routes, { port, token, guarded: '*' });
  return {
    url: `${origin}${ROUTE}`,
    async close(): Promise<void> {
      server.close();
      await service.finished();
      server.closeAllConnections();
      await service.finished();
    },
  };
}
