// Where things are in the blob store. No key is made from a hash, or from anything else that a caller could guess.
import { checkKey } from '../../../storage/blobs/blob-store.js';
import type { WorkspaceRecord } from '../tenants/registry.js';

export const URL_LIFE_MS = 15 * 60_000;

export const blobPrefix = ({ tenant, key }: WorkspaceRecord): string => `${tenant}/workspaces/${key}/`;

/** A blob is named after the upload that brought it. */
export const blobKey = (record: WorkspaceRecord, upload: string): string => blobPrefix(record) + upload;

/** The tenant puts objects there by its own means, and the gateway only ever reads them. */
export const importKey = (tenant: string, object: string): string => checkKey(`${tenant}/imports/${object}`);
