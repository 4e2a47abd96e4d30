// Files whose bytes go straight to a blob store. Each function runs in the caller's transaction, behind its gate.

import { FsError, SluiceError } from '../../base/errors.js';
import { PERMISSIONS } from '../mode.js';
import type { Store } from '../store/store.js';
import { UPLOADS, type Upload } from '../store/tables.js';
import type { Attr, Entry, Handle } from '../vfs.js';
import { checkCount } from './arguments.js';
import type { PathOps } from './path-ops.js';

const MAX_PENDING = 1000;

async function draftOf(
  ops: PathOps,
  path: string,
  size: number,
  mode: number | null,
): Promise<{ handle: Handle; entry: Entry }> {
  const { entry, attr } = await ops.placeToWrite(path, { existing: 'truncate', makeParents: true });
  const handle = await ops.vfs.draft(ops.caller, entry, (mode ?? attr?.mode ?? 0o644) & PERMISSIONS);
  await ops.vfs.setattr(ops.caller, handle.ino, { size }, handle);
  return { handle, entry };
}

/** Checks the write against the policy. An unnamed file of that size reserves the quota until the upload expires. */
export async function beginUpload(store: Store, ops: PathOps, wanted: Omit<Upload, 'ino' | 'agent'>): Promise<Upload> {
  checkCount(wanted.size, 'size');
  await dropExpiredUploads(store);
  if ((await store.rows.scan(UPLOADS, { limit: MAX_PENDING })).length === MAX_PENDING)
    throw new FsError('EMFILE', `${MAX_PENDING} uploads are already under way`);
  const { handle } = await draftOf(ops, wanted.path, wanted.size, wanted.mode);
  const upload = { ...wanted, ino: handle.ino, agent: ops.caller.agent ?? null };
  store.rows.insert(UPLOADS, upload);
  store.tree.inodes.holds.holdUntil(upload.ino, upload.expiresAt);
  await ops.vfs.release(handle);
  return upload;
}

/** An agent finds only its own uploads. */
export async function findUpload(store: Store, agent: string | undefined, id: string): Promise<Upload> {
  const upload = await store.rows.get(UPLOADS, id);
  if (upload && upload.expiresAt > Date.now() && (agent === undefined || upload.agent === agent)) return upload;
  throw new SluiceError('ENOENT', 'There is no such upload, or it has expired.', 'Request a new one.');
}

/** The caller has checked that the blob at `key` has the upload's size and hash, and can no longer change. */
export async function commitUpload(store: Store, ops: PathOps, upload: Upload, key: string): Promise<Attr> {
  const { path, size, sha256, mode } = upload;
  await dropUpload(store, upload);
  const { handle, entry } = await draftOf(ops, path, size, mode);
  if (size > 0) store.blobs.attach({ ino: handle.ino, key, sha256, length: size });
  const attr = await ops.vfs.publish(ops.caller, handle, entry);
  await ops.vfs.release(handle);
  return attr;
}

export async function dropUpload({ rows, tree }: Store, { id, ino, expiresAt }: Upload): Promise<void> {
  await rows.delete(UPLOADS, id);
  await tree.inodes.holds.releaseEarly(ino, expiresAt);
  await tree.collect(ino);
}

/** Gives back the quota of expired uploads, and resolves to the uploads that are still under way. */
export async function dropExpiredUploads(store: Store): Promise<Upload[]> {
  const left: Upload[] = [];
  for (const upload of await store.rows.scan(UPLOADS, {})) {
    if (upload.expiresAt <= Date.now()) await dropUpload(store, upload);
    else left.push(upload);
  }
  return left;
}
