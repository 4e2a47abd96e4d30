import { commitUpload } from '../../../fs/paths/uploads.js';
import { WRITTEN_AT_ONCE } from '../../../storage/blobs/blob-store.js';
import type { Call, Place } from '../call.js';
import { checkConditions, type FileStat, statOf } from '../routes/file-stats.js';
import { blobKey } from './blob-keys.js';
import { reserving, SHORT_UPLOAD_MS } from './reservation.js';

/** Passes a body of known length on to the blob store. Its hash is taken on the way, so none is needed beforehand. */
export function writeLargeBody(call: Call, place: Place): Promise<FileStat> {
  const { content, gateway, incoming } = call;
  const { store, record } = place.opened;
  const size = content.length as number;
  return reserving(call, place, {
    async wanted() {
      await call.read(place, 'upload', (ops) => checkConditions(ops, place.path, incoming.headers));
      return { size, sha256: '', mode: null, expiresAt: Date.now() + content.timeFor(size) + SHORT_UPLOAD_MS };
    },
    prepare: (key) => gateway.blobs.write(key, content.pieces(size, undefined, WRITTEN_AT_ONCE)),
    async conclude(ops, upload) {
      await checkConditions(ops, place.path, incoming.headers);
      const attr = await commitUpload(store, ops, { ...upload, sha256: content.sha256 }, blobKey(record, upload.id));
      return statOf(ops, attr, place);
    },
  });
}
