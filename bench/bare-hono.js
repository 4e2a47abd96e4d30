// The floor for the gateway's rates: the same HTTP stack, with no token, no rules and nothing stored.
import { serve } from '@hono/node-server';
import { Hono } from 'hono';

const FILE = Buffer.alloc(1000, 'x');

const app = new Hono()
  .get('*', () => new Response(FILE))
  .put('*', async (context) => context.json({ size: (await context.req.arrayBuffer()).byteLength }));
serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.argv[2]) });
