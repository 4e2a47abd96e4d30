import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { S3Blobs } from '../../src/storage/blobs/s3.js';

const KEYS = { AWS_ACCESS_KEY_ID: 'a', AWS_SECRET_ACCESS_KEY: 'b' };
const TRANSFER = { key: 'k', size: 6, sha256: '', partBytes: 3, ticket: 'u' };

async function storeThat(answer) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return new S3Blobs('s3://bucket', { ...KEYS, AWS_ENDPOINT_URL: `http://127.0.0.1:${server.address().port}` });
}

const partHeaders = async (blobs) => Object.keys((await blobs.signPart(TRANSFER, 1, Date.now() + 1000)).headers);

test("a part for Amazon has only UploadPart's own headers", async () => {
  expect(await partHeaders(new S3Blobs('s3://bucket', KEYS))).toEqual(['content-length']);
});

test.each([
  ['refuses unsigned headers', 200, 403, false],
  ['takes unsigned headers', 200, 200, true],
  ['refuses everything', 403, 403, true],
])(
  'a part is guarded against copying unless the store does that: one that %s',
  async (_what, plain, added, isGuarded) => {
    const blobs = await storeThat(({ headers }, response) =>
      response.writeHead(headers['x-amz-copy-source'] ? added : plain).end(),
    );
    expect((await partHeaders(blobs)).includes('x-amz-copy-source-range')).toBe(isGuarded);
  },
);

test('a copy sends no condition, which R2 lacks, and still fails if its source changes', async () => {
  let etag = 'first';
  const blobs = await storeThat(({ method, headers }, response) => {
    if (headers['x-amz-copy-source-if-match']) return response.writeHead(501).end();
    if (headers['x-amz-copy-source']) etag = 'second';
    return method === 'HEAD' ? response.writeHead(200, { etag, 'content-length': 3 }).end() : response.end('<Done/>');
  });
  await expect(blobs.copy('from', 'to')).rejects.toThrow('changed');
});
