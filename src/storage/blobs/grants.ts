// The URLs of a blob directory. Each carries what it allows, and a signature over that.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { SluiceError } from '../../base/errors.js';

export const BLOB_ROUTE = '/v1/blobs';

interface DownloadGrant {
  readonly method: 'GET';
  readonly key: string;
  readonly expiresAt: number;
}

export interface PartGrant extends Omit<DownloadGrant, 'method'> {
  readonly method: 'PUT';
  readonly part: number;
  readonly size: number;
  readonly sha256?: string;
}

type Grant = DownloadGrant | PartGrant;

const signatureOf = (secret: Buffer, text: string): string => createHmac('sha256', secret).update(text).digest('hex');

/** It all goes in the query, which logs leave out. */
export function signGrant(secret: Buffer, grant: Grant): string {
  const text = Buffer.from(JSON.stringify(grant)).toString('base64url');
  return `${BLOB_ROUTE}?grant=${text}&signature=${signatureOf(secret, text)}`;
}

export function readGrant(secret: Buffer, request: Request): Grant {
  const query = new URL(request.url).searchParams;
  const text = query.get('grant') ?? '';
  const [given, right] = [Buffer.from(query.get('signature') ?? ''), Buffer.from(signatureOf(secret, text))];
  const refusal = (why: string): SluiceError => new SluiceError('EACCES', `This URL ${why}.`, 'Ask for a fresh one.');
  if (given.length !== right.length || !timingSafeEqual(given, right)) throw refusal('is not one that was signed here');
  const grant = JSON.parse(Buffer.from(text, 'base64url').toString()) as Grant;
  if (grant.method !== (request.method === 'HEAD' ? 'GET' : request.method)) throw refusal(`is for ${grant.method}`);
  if (grant.expiresAt <= Date.now()) throw refusal('has expired');
  return grant;
}
