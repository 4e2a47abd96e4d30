import { randomBytes } from 'node:crypto';
import { stepsFor } from '../../../fs/paths/path-call.js';
import type { PathOps } from '../../../fs/paths/path-ops.js';
import { beginUpload, dropUpload, findUpload } from '../../../fs/paths/uploads.js';
import { UPLOADS, type Upload } from '../../../fs/store/tables.js';
import type { Call, Place } from '../call.js';
import { findRequest, keyWasReused } from '../idempotency.js';
import { noSuchWorkspace } from '../problems.js';
import { blobKey } from './blob-keys.js';

/** Begins the id of an upload to the exchange area, since its routes have no path to tell by. */
export const IN_EXCHANGE = 'shared-';

/** Longer than a URL lasts, so that a slow PUT can finish. */
export const SHORT_UPLOAD_MS = 3_600_000;
export const LONG_UPLOAD_MS = 24 * 3_600_000;

interface Reserving<Prepared, Result> {
  wanted(): Promise<Pick<Upload, 'size' | 'sha256' | 'mode' | 'expiresAt'>>;
  /** Work in the blob store, outside any transaction. */
  prepare(key: string): Promise<Prepared>;
  /** The request's effect. */
  conclude(ops: PathOps, upload: Upload, prepared: Prepared): Promise<Result>;
}

/** Gives the quota back, and deletes the bytes. If that fails, the sweep takes them. */
export async function abandon(
  { gateway }: Call,
  { opened: { store, core, record } }: Place,
  id: string,
): Promise<void> {
  const wasPending = await core.write(async () => {
    const upload = await store.rows.get(UPLOADS, id);
    if (upload) await dropUpload(store, upload);
    return upload !== undefined;
  });
  await gateway.registry.visitBy(record.key, Date.now());
  // An upload that is no longer pending may have been committed.
  if (wasPending) await gateway.blobs.delete(blobKey(record, id));
}

/** Checks the write and reserves its quota before using the blob store. A failure or a retry reserves nothing. */
export async function reserving<Prepared, Result>(
  call: Call,
  place: Place,
  { wanted, prepare, conclude }: Reserving<Prepared, Result>,
): Promise<Result> {
  const { requestKey, gateway } = call;
  const { store, core, record } = place.opened;
  if (requestKey !== undefined && (await core.read(() => findRequest(store, requestKey))))
    return call.change(place, 'upload', () => Promise.reject(keyWasReused()));

  const id = (place.mount ? IN_EXCHANGE : '') + randomBytes(16).toString('hex');
  const key = blobKey(record, id);
  const step = stepsFor(place.actor, 'upload', place.mount + place.path);
  const upload = { ...(await wanted()), id, path: place.path, detail: null };
  await step('write', (ops) => beginUpload(store, ops, upload));
  let isUsed = false;
  try {
    await gateway.registry.visitBy(record.key, Date.now());
    const prepared = await prepare(key);
    if (!(await gateway.registry.findByKey(record.key))) {
      // No sweep comes for a workspace that was deleted meanwhile.
      await gateway.blobs.delete(key);
      throw noSuchWorkspace();
    }
    let hasRun = false;
    const result = await call.change(place, 'upload', async (ops) => {
      hasRun = true;
      return conclude(ops, await findUpload(store, place.actor.agent, id), prepared);
    });
    isUsed = hasRun;
    return result;
  } finally {
    // If this fails too, the reservation runs out by itself.
    if (!isUsed) await abandon(call, place, id).catch(() => {});
  }
}
