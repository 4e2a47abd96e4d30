// Where things are in the blob store. No key is made from a hash, or from anything else that a caller could guess.
import { checkKey } from '../../../storage/blobs/blob-store.js';
import type { WorkspaceRecord } from '../tenants/workspace-record.js';

export const URL_LIFE_MS = 15 * 60_000;

export const blobPrefix = ({ tenant, key }: WorkspaceRecord): string => `${tenant}/workspaces/${key}/`;

export const tenantOf = (key: string): string => key.slice(0, key.indexOf('/'));

/** A blob is named after the upload that brought it. */
export const blobKey = (record: WorkspaceRecord, upload: string): string => blobPrefix(record) + upload;

/** The tenant puts objects there by its own means, and the gateway only reads them until the tenant is deleted. */
export const importPrefix = (tenant: string): string => `${tenant}/imports/`;

export const importKey = (tenant: string, object: string): string => checkKey(importPrefix(tenant) + object);
