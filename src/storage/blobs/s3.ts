// Even a single PUT is a multipart upload of one part. Completing it kills its URL, where a plain presigned PUT
// would go on working, and the object would have to be copied out of its reach.

import { createHash } from 'node:crypto';
import { errorCode, SluiceError } from '../../base/errors.js';
import { inPiecesOf } from '../../base/pieces.js';
import {
  type BlobStore,
  changedWhileCopied,
  INERT,
  MAX_PARTS,
  type Plan,
  partCount,
  partNumbers,
  partSize,
  partsAreMissing,
  type SignedPut,
  type Transfer,
  WRITTEN_AT_ONCE,
} from './blob-store.js';
import { childrenOf, piecesOf, S3Bucket, textOf } from './s3-bucket.js';

interface Part {
  readonly number: number;
  readonly etag: string;
  readonly checksum?: string;
}

interface S3Tuning {
  /** S3 gives 1,000 at most. */
  readonly pageEntries: number;
  /** One copy call takes 5 GiB at most. */
  readonly copyBytes: number;
}

const element = (name: string, text: string | number): string =>
  `<${name}>${String(text).replace(/[<&>]/g, (sign) => `&#${sign.charCodeAt(0)};`)}</${name}>`;

function unlessGone(error: unknown): undefined {
  if (errorCode(error) !== 'ENOENT') throw error;
}

function missingFrom(parts: readonly Part[], plan: Plan): number[] {
  const arrived = new Set(parts.map(({ number }) => number));
  return partNumbers(plan).filter((number) => !arrived.has(number));
}

export class S3Blobs implements BlobStore {
  private readonly bucket: S3Bucket;

  constructor(
    location: string,
    env: NodeJS.ProcessEnv,
    private readonly tuning: S3Tuning = { pageEntries: 1000, copyBytes: 2 ** 30 },
  ) {
    this.bucket = new S3Bucket(location, env);
  }

  begin(plan: Plan): Promise<string> {
    return this.create(plan.key, partCount(plan) === 1 ? { 'x-amz-checksum-algorithm': 'SHA256' } : {});
  }

  async signPart(transfer: Transfer, part: number, expiresAt: number): Promise<SignedPut> {
    const { key, ticket, sha256 } = transfer;
    const headers = {
      'content-length': String(partSize(transfer, part)),
      // MinIO obeys an unsigned x-amz-copy-source, with our rights. A signed range that is no range fails every copy.
      ...((await this.bucket.takesUnsignedHeaders()) && { 'x-amz-copy-source-range': 'none' }),
      ...(partCount(transfer) === 1 && { 'x-amz-checksum-sha256': Buffer.from(sha256, 'hex').toString('base64') }),
    };
    const query = { partNumber: String(part), uploadId: ticket };
    return { url: await this.bucket.presign({ method: 'PUT', key, query, headers }, expiresAt), headers };
  }

  async missingParts(transfer: Transfer): Promise<number[]> {
    const parts = await this.parts(transfer).catch(unlessGone);
    return parts ? missingFrom(parts, transfer) : [];
  }

  async finish(transfer: Transfer): Promise<{ isChecked: boolean }> {
    const { key, ticket, size, sha256 } = transfer;
    // An upload that is gone has been completed by an earlier call, or the object will show that it hasn't.
    const parts = await this.parts(transfer).catch(unlessGone);
    const missing = parts ? missingFrom(parts, transfer) : [];
    if (missing.length > 0) throw partsAreMissing(missing);
    if (parts) await this.complete(key, ticket, parts).catch(unlessGone);
    const { headers } = await this.bucket.send({ method: 'HEAD', key, headers: { 'x-amz-checksum-mode': 'ENABLED' } });
    const length = Number(headers.get('content-length'));
    if (length === 0 && size > 0)
      throw new SluiceError('EAGAIN', 'The blob store has not joined the parts.', 'Commit again, or upload anew.');
    // The hash of the parts' hashes. No client ever sends it, so a store that only echoes headers can't give it.
    const composite = createHash('sha256').update(sha256, 'hex').digest('base64');
    const isOnePart = partCount(transfer) === 1 && length === size;
    return { isChecked: isOnePart && headers.get('x-amz-checksum-sha256') === `${composite}-1` };
  }

  async copy(from: string, to: string): Promise<void> {
    const source = (await this.bucket.send({ method: 'HEAD', key: from })).headers;
    const size = Number(source.get('content-length'));
    const partBytes = Math.max(this.tuning.copyBytes, Math.ceil(size / MAX_PARTS));
    const count = partCount({ size, partBytes });
    const uploadId = await this.create(to, {});
    const parts: Part[] = [];
    for (let number = 1; number <= count; number++) {
      const range = `bytes=${(number - 1) * partBytes}-${Math.min(size, number * partBytes) - 1}`;
      const headers = {
        'x-amz-copy-source': this.bucket.source(from),
        // S3 takes no range of a source of 5 MB or less.
        ...(count > 1 && { 'x-amz-copy-source-range': range }),
      };
      const query = { partNumber: String(number), uploadId };
      const copied = await this.bucket.ask({ method: 'PUT', key: to, query, headers, isSlow: true });
      parts.push({ number, etag: textOf(copied, 'ETag') });
    }
    // R2 has no x-amz-copy-source-if-match for a part.
    const after = (await this.bucket.send({ method: 'HEAD', key: from })).headers;
    if (['etag', 'last-modified'].some((name) => after.get(name) !== source.get(name))) throw changedWhileCopied();
    await this.complete(to, uploadId, parts);
  }

  async write(key: string, content: AsyncIterable<Uint8Array>): Promise<void> {
    const uploadId = await this.create(key, {});
    const parts: Part[] = [];
    for await (const body of inPiecesOf(WRITTEN_AT_ONCE, content, (piece) => piece)) {
      const number = parts.length + 1;
      const query = { partNumber: String(number), uploadId };
      const answer = await this.bucket.send({ method: 'PUT', key, query, body, isSlow: true });
      await answer.body?.cancel();
      parts.push({ number, etag: answer.headers.get('etag') ?? '' });
    }
    await this.complete(key, uploadId, parts);
  }

  async size(key: string): Promise<number> {
    return Number((await this.bucket.send({ method: 'HEAD', key })).headers.get('content-length'));
  }

  async *read(key: string, range?: { start: number; end: number }): AsyncGenerator<Uint8Array> {
    const headers: Record<string, string> = range ? { range: `bytes=${range.start}-${range.end}` } : {};
    const { body, status } = await this.bucket.send({ method: 'GET', key, headers });
    // HTTP lets a server ignore a range, and the start of the object would then pass for a later part.
    if (range && range.start > 0 && status !== 206) {
      await body?.cancel();
      throw new SluiceError(
        'EIO',
        'The blob store ignores ranges.',
        'Have any proxy before it pass the Range header on.',
      );
    }
    let left = range ? range.end - range.start + 1 : Infinity;
    for await (const piece of body ? piecesOf(body) : []) {
      yield piece.subarray(0, left);
      left -= piece.length;
      if (left <= 0 && status !== 206) return;
    }
  }

  signDownload(key: string, expiresAt: number): Promise<string> {
    const query = Object.fromEntries(Object.entries(INERT).map(([name, value]) => [`response-${name}`, value]));
    return this.bucket.presign({ method: 'GET', key, query }, expiresAt);
  }

  async *list(prefix: string): AsyncGenerator<string> {
    const { bucket, tuning } = this;
    const query = { 'list-type': '2', prefix: bucket.prefix + prefix, 'max-keys': String(tuning.pageEntries) };
    for await (const page of bucket.pages({ method: 'GET', query }, { 'continuation-token': 'NextContinuationToken' }))
      for (const object of childrenOf(page, 'Contents')) yield textOf(object, 'Key').slice(bucket.prefix.length);
  }

  async delete(key: string): Promise<void> {
    const { bucket } = this;
    const call = { method: 'GET', query: { uploads: '', prefix: bucket.prefix + key } } as const;
    const markers = { 'key-marker': 'NextKeyMarker', 'upload-id-marker': 'NextUploadIdMarker' };
    for await (const page of bucket.pages(call, markers)) {
      for (const upload of childrenOf(page, 'Upload').filter((each) => textOf(each, 'Key') === bucket.prefix + key))
        await bucket.send({ method: 'DELETE', key, query: { uploadId: textOf(upload, 'UploadId') } }).catch(unlessGone);
    }
    await bucket.send({ method: 'DELETE', key }).catch(unlessGone);
  }

  /** MinIO lists unfinished uploads only by their exact key, so an empty object keeps the key in sight till then. */
  private async create(key: string, extra: Record<string, string>): Promise<string> {
    await (await this.bucket.send({ method: 'PUT', key, body: '' })).body?.cancel();
    const headers = { ...INERT, ...extra };
    return textOf(await this.bucket.ask({ method: 'POST', key, query: { uploads: '' }, headers }), 'UploadId');
  }

  /** The parts that have arrived with the right length. */
  private async parts(transfer: Transfer): Promise<Part[]> {
    const query = { uploadId: transfer.ticket, 'max-parts': String(this.tuning.pageEntries) };
    const call = { method: 'GET', key: transfer.key, query } as const;
    const parts: Part[] = [];
    for await (const page of this.bucket.pages(call, { 'part-number-marker': 'NextPartNumberMarker' })) {
      for (const part of childrenOf(page, 'Part')) {
        const number = Number(textOf(part, 'PartNumber'));
        if (Number(textOf(part, 'Size')) === partSize(transfer, number))
          parts.push({ number, etag: textOf(part, 'ETag'), checksum: textOf(part, 'ChecksumSHA256') });
      }
    }
    return parts;
  }

  private async complete(key: string, uploadId: string, parts: readonly Part[]): Promise<void> {
    const described = parts.map(
      ({ number, etag, checksum }) =>
        `<Part>${element('PartNumber', number)}${element('ETag', etag)}${checksum ? element('ChecksumSHA256', checksum) : ''}</Part>`,
    );
    const body = `<CompleteMultipartUpload>${described.join('')}</CompleteMultipartUpload>`;
    await this.bucket.ask({ method: 'POST', key, query: { uploadId }, body, isSlow: true });
  }
}
