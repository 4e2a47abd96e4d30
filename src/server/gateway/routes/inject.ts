import { z } from '@hono/zod-openapi';
import { errorCode, SluiceError } from '../../../base/errors.js';
import { injectedMode } from '../../../channel/host-input.js';
import { commitUpload } from '../../../fs/paths/uploads.js';
import { measure } from '../../../storage/blobs/blob-store.js';
import { type Api, CHANGE_HEADERS, WORKSPACE } from '../api.js';
import type { Call } from '../call.js';
import { BYTES } from '../openapi.js';
import { HttpProblem } from '../problems.js';
import { blobKey, importKey } from '../uploads/blob-keys.js';
import { LONG_UPLOAD_MS, reserving } from '../uploads/reservation.js';
import { checkConditions, STAT, statOf } from './file-stats.js';
import { writeBody } from './file-writing.js';
import { injectionPlace, recordInjection, SHA256, SOURCE } from './injection.js';

const INJECTED = STAT.extend({ path: z.string(), source: z.string(), sha256: z.string() }).openapi('InjectedFile');
const PUSHED = z.object({
  source: SOURCE.default('gateway').describe('Where it came from, for the log'),
  mode: z
    .string()
    .regex(/^[0-7]{1,4}$/, 'must be octal, such as 755')
    .default('644'),
});
const PULLED = z.object({
  path: z.string().min(1),
  object: z.string().describe('Its name below TENANT/imports/ in the blob store'),
  sha256: SHA256.optional(),
  mode: z.int().min(0).max(0o7777).default(0o644),
});

type Answer = z.infer<typeof INJECTED>;

async function push(call: Call<z.infer<typeof PUSHED>>): Promise<Answer> {
  const { content, query } = call;
  const place = await injectionPlace(call, call.params.path as string);
  const { path } = place;
  const mode = injectedMode(Number.parseInt(query.mode, 8));
  const how = { existing: 'truncate', makeParents: true, mode } as const;
  const stat = await writeBody(call, place, how, async (ops, written) => {
    if (written.mode !== mode) {
      await ops.setattr(path, { mode });
      Object.assign(written, await statOf(ops, await ops.stat(path), place));
    }
    await recordInjection(place, { path, source: query.source, size: written.size, sha256: content.sha256 });
  });
  return { ...stat, path, source: query.source, sha256: content.sha256 };
}

/** The object is copied, so that nothing the tenant does to it later can change the file. */
async function pull(call: Call<unknown, z.infer<typeof PULLED>>): Promise<Answer> {
  const { body, gateway, principal } = call;
  const { blobs } = gateway;
  const place = await injectionPlace(call, body.path);
  const { store, record } = place.opened;
  const source = importKey(principal.tenant, body.object);
  const sizeOfSource = (): Promise<number> =>
    blobs.size(source, 'import').catch((error) => {
      if (errorCode(error) !== 'ENOENT') throw error;
      throw new SluiceError('ENOENT', 'There is no such object.', `Put it at ${source} in the blob store.`);
    });
  const [mode, expiresAt] = [injectedMode(body.mode), Date.now() + LONG_UPLOAD_MS];
  return reserving(call, place, {
    wanted: async () => ({ size: await sizeOfSource(), sha256: '', mode, expiresAt }),
    async prepare(key) {
      // This takes time by size, in which the connection is silent.
      call.outgoing.setTimeout(0);
      await blobs.copy(source, key);
      const copy = await measure(blobs, key);
      if ((body.sha256 ?? copy.sha256) === copy.sha256) return copy;
      throw new HttpProblem(422, 'EINVAL', `The object's SHA-256 is ${copy.sha256}.`, 'Check its name and the hash.');
    },
    async conclude(ops, upload, copy) {
      await checkConditions(ops, place.path, call.incoming.headers);
      const attr = await commitUpload(store, ops, { ...upload, ...copy }, blobKey(record, upload.id));
      const file = { path: place.path, source: body.object, ...copy };
      await recordInjection(place, file);
      return { ...(await statOf(ops, attr, place)), ...file };
    },
  });
}

export function addInjectRoutes(api: Api): void {
  const route = { access: 'owner', headers: CHANGE_HEADERS, answer: INJECTED } as const;
  api.route(
    {
      ...route,
      id: 'injectFile',
      method: 'put',
      path: `${WORKSPACE}/inject/{path}`,
      summary: 'Put a file into input/. Its path is from the root, so it begins with input/',
      query: PUSHED,
      body: BYTES,
    },
    push,
  );
  api.route(
    {
      ...route,
      id: 'injectObject',
      method: 'post',
      path: `${WORKSPACE}/inject`,
      summary: "Copy one of the tenant's objects from the blob store into input/",
      body: PULLED,
    },
    pull,
  );
}
