import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { serveStatic } from '@hono/node-server/serve-static';
import { type Context, Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import { secureHeaders } from 'hono/secure-headers';
import { z } from 'zod';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { serveLocally } from '../mcp/local-http.js';
import { callsOf } from './calls.js';
import { type CommandLine, Review } from './changes/review.js';
import type { Failure } from './protocol.js';
import type { ReviewedPool } from './reviewed.js';

const PAGE = fileURLToPath(new URL('../../web/', import.meta.url));
const MAX_REQUEST_BYTES = 4 * 2 ** 20;
const NONE = ["'none'"];
const SELF = ["'self'"];
const HEADERS = secureHeaders({
  strictTransportSecurity: false,
  xFrameOptions: 'DENY',
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    imgSrc: ['data:'],
    connectSrc: SELF,
    baseUri: NONE,
    formAction: NONE,
    frameAncestors: NONE,
    requireTrustedTypesFor: ["'script'"],
  },
});

interface Page {
  /** Holds the token, after the `#`, which a browser sends to nobody. */
  readonly link: string;
  /** Lets the calls that have arrived finish. */
  close(): Promise<void>;
}

/** The page's own files are no secret. All else needs a token that is made here and kept only in memory. */
export async function servePage(pool: ReviewedPool, commandLine: CommandLine, port: number): Promise<Page> {
  const html = readFileSync(`${PAGE}index.html`, 'utf8');
  const underWay = new Set<Promise<unknown>>();
  const tracked = <T>(call: Promise<T>): Promise<T> => {
    underWay.add(call);
    return call.finally(() => underWay.delete(call));
  };
  const routes = new Hono()
    .onError(explain)
    .use(HEADERS)
    .get('/assets/*', serveStatic({ root: PAGE }))
    .use(bodyLimit({ maxSize: MAX_REQUEST_BYTES }), (context, next) => {
      context.header('Cache-Control', 'no-store');
      return next();
    })
    .get('/', (context) => context.html(html))
    .post('/api/workspaces', (context) => context.json(pool.list()))
    .post('/api/waiting', async (context) => context.json(await tracked(pool.waiting())));
  for (const [name, handle] of Object.entries(callsOf(new Review(commandLine)))) {
    routes.post(`/api/${name}`, async (context) => {
      const body: unknown = await context.req.json();
      const { workspace: path } = z.object({ workspace: z.string() }).parse(body);
      return context.json(await tracked(pool.use<object>(path, (workspace) => handle(workspace, body))));
    });
  }

  const token = randomBytes(32).toString('base64url');
  const { origin, server } = await serveLocally(routes, { port, token, guarded: '/api/*' });
  return {
    link: `${origin}/#token=${token}`,
    async close(): Promise<void> {
      server.close();
      await Promise.allSettled(underWay);
      server.closeAllConnections();
      await Promise.allSettled(underWay);
    },
  };
}

function explain(error: Error, context: Context): Response {
  if (error instanceof HTTPException) return error.getResponse();
  const isMalformed = error instanceof z.ZodError || error instanceof SyntaxError;
  const failure: Failure = {
    code: errorCode(error),
    message: error instanceof z.ZodError ? z.prettifyError(error) : errorMessage(error),
    cures: error instanceof SluiceError ? error.cures : [],
  };
  return context.json(failure, isMalformed ? 400 : failure.code === undefined ? 500 : 409);
}
