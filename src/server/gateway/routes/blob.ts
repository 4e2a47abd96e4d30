// The signed URLs of a blob directory. S3 answers its own.

import type { IncomingMessage } from 'node:http';
import { z } from '@hono/zod-openapi';
import { errorCode, SluiceError } from '../../../base/errors.js';
import { BLOB_ROUTE } from '../../../storage/blobs/grants.js';
import type { Api } from '../api.js';
import type { Gateway } from '../gateway.js';
import { BYTES } from '../openapi.js';
import { bodyOf } from '../replies.js';
import { tenantOf } from '../uploads/blob-keys.js';

export function addBlobRoutes(api: Api, { blobs, observer, settings, traffic }: Gateway): void {
  const serve = blobs.serve?.bind(blobs);
  if (!serve) return;
  const charging = (incoming: IncomingMessage) => (key: string) => traffic.charge(incoming, { tenant: tenantOf(key) });
  const route = { path: BLOB_ROUTE, query: z.object({ grant: z.string(), signature: z.string() }) };
  api.publicRoute(
    {
      ...route,
      id: 'downloadBlob',
      method: 'get',
      summary: 'Download by a signed URL',
      headers: ['Range'],
      answer: BYTES,
    },
    async ({ req, env: { incoming, outgoing } }) => {
      const { body, status, headers } = await serve(req.raw, charging(incoming));
      return new Response(body && bodyOf(body, outgoing, observer), { status, headers });
    },
  );
  api.publicRoute(
    {
      ...route,
      id: 'uploadBlob',
      method: 'put',
      summary: 'Send bytes to the signed URL of an upload',
      body: BYTES,
      status: 200,
    },
    async ({ req, env: { incoming, outgoing } }) => {
      // An upload may take any time, as long as bytes keep coming.
      outgoing.setTimeout(settings.silenceMs, () => incoming.complete || incoming.destroy());
      try {
        return await serve(req.raw, charging(incoming));
      } catch (error) {
        const hasBroken = errorCode(error) === 'ECONNRESET' || (incoming.destroyed && !incoming.complete);
        throw hasBroken ? new SluiceError('EINVAL', 'The body ended early.', 'Send it again.') : error;
      }
    },
  );
}
