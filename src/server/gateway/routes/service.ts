import { z } from '@hono/zod-openapi';
import { SluiceError } from '../../../base/errors.js';
import type { Api } from '../api.js';
import type { Gateway } from '../gateway.js';
import { openApiDocument } from '../openapi-document.js';

const OK = z.object({ ok: z.literal(true) });

/** For those who run the gateway. None of it tells anything of a tenant. */
export function addServiceRoutes(api: Api, { registry, observer, stopping }: Gateway): void {
  api.publicRoute(
    { id: 'getHealth', method: 'get', path: '/healthz', summary: 'Whether the process answers', answer: OK },
    () => ({
      ok: true,
    }),
  );

  api.publicRoute(
    { id: 'getReadiness', method: 'get', path: '/readyz', summary: 'Whether it can serve workspaces', answer: OK },
    async () => {
      if (stopping.signal.aborted) throw new SluiceError('EAGAIN', 'This gateway is shutting down.', 'Use another.');
      await registry.ping();
      return { ok: true };
    },
  );

  api.publicRoute(
    {
      id: 'getMetrics',
      method: 'get',
      path: '/metrics',
      summary: "Metrics, in Prometheus's format",
      answer: 'text/plain',
    },
    async () =>
      new Response(await observer.metrics.metrics(), { headers: { 'Content-Type': observer.metrics.contentType } }),
  );

  const documents = new Map<string, object>();
  api.publicRoute(
    {
      id: 'getOpenApi',
      method: 'get',
      path: '/openapi.json',
      summary: 'This document',
      query: z.object({ version: z.enum(['3.1', '3.0']).optional().describe('3.0 is for generators that lack 3.1') }),
      answer: 'application/json',
    },
    ({ req }) => {
      const openapi = req.query('version') === '3.0' ? '3.0.3' : '3.1.0';
      if (!documents.has(openapi)) documents.set(openapi, openApiDocument(api, openapi));
      return documents.get(openapi);
    },
  );
}
