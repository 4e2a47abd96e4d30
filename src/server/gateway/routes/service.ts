import { z } from '@hono/zod-openapi';
import { SluiceError } from '../../../base/errors.js';
import { version } from '../../../platform/version.js';
import type { Api } from '../api.js';
import type { Gateway } from '../gateway.js';

const OK = z.object({ ok: z.literal(true) });

/** For those who run the gateway. None of it tells anything of a tenant. */
export function addServiceRoutes(api: Api, { registry, observer, stopping }: Gateway): void {
  api.publicRoute({ method: 'get', path: '/healthz', summary: 'Whether the process answers', answer: OK }, () => ({
    ok: true,
  }));

  api.publicRoute(
    { method: 'get', path: '/readyz', summary: 'Whether it can serve workspaces', answer: OK },
    async () => {
      if (stopping.signal.aborted) throw new SluiceError('EAGAIN', 'This gateway is shutting down.', 'Use another.');
      await registry.ping();
      return { ok: true };
    },
  );

  api.publicRoute(
    { method: 'get', path: '/metrics', summary: "Metrics, in Prometheus's format", answer: 'text/plain' },
    async () =>
      new Response(await observer.metrics.metrics(), { headers: { 'Content-Type': observer.metrics.contentType } }),
  );

  let document: object | undefined;
  api.publicRoute(
    { method: 'get', path: '/openapi.json', summary: 'This document', answer: 'application/json' },
    () => {
      document ??= api.app.getOpenAPI31Document({ openapi: '3.1.0', info: { title: 'Sluice gateway', version } });
      return document;
    },
  );
}
