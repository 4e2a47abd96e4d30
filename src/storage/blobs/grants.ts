// Signed URLs. Each carries what it allows, and a signature over that.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { SluiceError } from '../../base/errors.js';

export const BLOB_ROUTE = '/v1/blobs';

export interface Grant {
  readonly method: 'GET' | 'PUT';
  readonly expiresAt: number;
}

interface DownloadGrant extends Grant {
  readonly method: 'GET';
  readonly key: string;
}

export interface PartGrant extends Grant {
  readonly method: 'PUT';
  readonly key: string;
  readonly part: number;
  readonly size: number;
  readonly sha256?: string;
}

export type BlobGrant = DownloadGrant | PartGrant;

const signatureOf = (secret: Buffer, text: string): string => createHmac('sha256', secret).update(text).digest('hex');

export const refusedUrl = (why: string): SluiceError =>
  new SluiceError('EACCES', `This URL ${why}.`, 'Ask for a fresh one.');

/** A query, which logs leave out. */
export function signGrant(secret: Buffer, grant: Grant): string {
  const text = Buffer.from(JSON.stringify(grant)).toString('base64url');
  return `grant=${text}&signature=${signatureOf(secret, text)}`;
}

/** Each kind of grant has a secret of its own. */
export function readGrant<Kind extends Grant>(secret: Buffer, url: string, method: string): Kind {
  const query = new URLSearchParams(url.slice(url.indexOf('?') + 1));
  const text = query.get('grant') ?? '';
  const [given, right] = [Buffer.from(query.get('signature') ?? ''), Buffer.from(signatureOf(secret, text))];
  if (given.length !== right.length || !timingSafeEqual(given, right))
    throw refusedUrl('is not one that was signed here');
  const grant = JSON.parse(Buffer.from(text, 'base64url').toString()) as Kind;
  if (grant.method !== (method === 'HEAD' ? 'GET' : method)) throw refusedUrl(`is for ${grant.method}`);
  if (grant.expiresAt <= Date.now()) throw refusedUrl('has expired');
  return grant;
}
