import { dropExpiredUploads } from '../../../fs/paths/uploads.js';
import type { Gateway } from '../gateway.js';
import type { OpenWorkspace } from '../tenants/open-workspace.js';
import { blobKey, blobPrefix } from './blob-keys.js';

/** Any front end can delete a file, and none tells the sweep. */
const REVISIT_MS = 3_600_000;

/**
 * Drops abandoned uploads, and the blobs that nothing needs. Resolves to when to come again, if ever.
 *
 * An upload's row is there before its blob, and a commit turns the row into a file in one transaction. So a key
 * that was listed, and afterwards is neither an upload's nor a file's, can never be needed again.
 */
export async function sweepBlobs(
  gateway: Gateway,
  { record, store, core }: OpenWorkspace,
): Promise<number | undefined> {
  const listed = new Set((await gateway.registry.sharedBlobs.heldBy(record)).keys());
  for await (const key of gateway.blobs.list(blobPrefix(record))) listed.add(key);
  const { uploads, needed } = await core.write(async () => ({
    uploads: await dropExpiredUploads(store),
    needed: await store.blobs.keysInUse(),
  }));
  for (const { id } of uploads) needed.add(blobKey(record, id));
  // Or a power cut could bring back a file whose blob is gone.
  await core.flush();
  for (const key of listed) if (!needed.has(key)) await gateway.releaseBlob(record, key);
  return needed.size > 0 ? Math.min(Date.now() + REVISIT_MS, ...uploads.map(({ expiresAt }) => expiresAt)) : undefined;
}
