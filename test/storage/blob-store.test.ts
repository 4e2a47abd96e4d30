import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startMinio } from '../../scripts/minio.js';
import { finishAndCheck, MIN_PART_BYTES, measure } from '../../src/storage/blobs/blob-store.js';
import { openBlobStore } from '../../src/storage/blobs/open.js';
import { BlockReader } from '../../src/storage/blobs/reader.js';
import { S3Blobs } from '../../src/storage/blobs/s3.js';
import { collect } from '../support/temporary.js';

const hashOf = (bytes) => createHash('sha256').update(bytes).digest('hex');
const soon = () => Date.now() + 600_000;
const SMALL = randomBytes(130_000);
const TWO_PARTS = randomBytes(MIN_PART_BYTES + 1000);

function describeBlobStore(name, start) {
  describe(name, () => {
    let blobs = null;
    let putImport = null;
    beforeAll(async () => {
      const started = await start();
      blobs = started.blobs;
      putImport = started.putImport ?? ((key, bytes) => stored(bytes, { key }));
      return started.stop;
    });

    const request = (url, init = {}) =>
      url.startsWith('/')
        ? blobs.serve(new Request(`http://127.0.0.1${url}`, init)).catch(() => ({ ok: false }))
        : fetch(url, init);
    const put = async ({ url, headers }, body) =>
      (await request(url, { method: 'PUT', body, headers: { ...headers, 'content-length': `${body.length}` } })).ok;
    async function begin(bytes, changes = {}) {
      const plan = { key: `t/${randomUUID()}`, size: bytes.length, sha256: hashOf(bytes), partBytes: MIN_PART_BYTES };
      Object.assign(plan, changes);
      return { ...plan, ticket: await blobs.begin(plan) };
    }
    const send = async (transfer, part, bytes) =>
      put(
        await blobs.signPart(transfer, part, soon()),
        bytes.subarray((part - 1) * MIN_PART_BYTES, part * MIN_PART_BYTES),
      );
    async function stored(bytes, changes = {}) {
      const transfer = await begin(bytes, changes);
      for (const part of await blobs.missingParts(transfer)) expect(await send(transfer, part, bytes)).toBe(true);
      expect(await finishAndCheck(blobs, transfer)).toBe(true);
      return transfer;
    }

    test.each([0, 1, SMALL.length])('%i bytes in one part are vouched for without a second reading', async (size) => {
      const transfer = await stored(SMALL.subarray(0, size));
      expect(await blobs.finish(transfer)).toEqual({ isChecked: true });
      expect(await measure(blobs, transfer.key)).toEqual({ size, sha256: transfer.sha256 });
    });

    test('a body of the wrong length or hash is refused, and the right one is still taken', async () => {
      const transfer = await begin(SMALL);
      for (const wrong of [SMALL.subarray(1), Buffer.concat([SMALL, SMALL]), randomBytes(SMALL.length)])
        expect(await send(transfer, 1, wrong).catch(() => false)).toBe(false);
      await expect(blobs.finish(transfer)).rejects.toMatchObject({ code: 'ENODATA' });
      expect(await send(transfer, 1, SMALL)).toBe(true);
      expect(await finishAndCheck(blobs, transfer)).toBe(true);
    });

    test('parts come in any order, and two finishes at once agree', async () => {
      const transfer = await begin(TWO_PARTS);
      await send(transfer, 2, TWO_PARTS);
      expect(await blobs.missingParts(transfer)).toEqual([1]);
      await expect(blobs.finish(transfer)).rejects.toMatchObject({ code: 'ENODATA' });
      await send(transfer, 1, TWO_PARTS);
      expect(await Promise.all([1, 2].map(() => finishAndCheck(blobs, transfer)))).toEqual([true, true]);
      expect(await blobs.missingParts(transfer)).toEqual([]);
    });

    test('parts that add up to other contents fail the check', async () => {
      const transfer = await begin(TWO_PARTS, { sha256: hashOf(SMALL) });
      for (const part of [1, 2]) await send(transfer, part, TWO_PARTS);
      expect(await finishAndCheck(blobs, transfer)).toBe(false);
    });

    test('no URL works after the finish', async () => {
      const [single, multiple] = [await stored(SMALL), await stored(TWO_PARTS)];
      expect(await send(single, 1, SMALL).catch(() => false)).toBe(false);
      expect(await put(await blobs.signPart(multiple, 2, soon()), randomBytes(1000))).toBe(false);
      expect(await finishAndCheck(blobs, multiple)).toBe(true);
    });

    test('a URL is good for its own method and signature, and for a while', async () => {
      const { key } = await stored(SMALL);
      const url = await blobs.signDownload(key, soon());
      expect(await put({ url }, Buffer.from('other'))).toBe(false);
      expect((await request(url.replace(/(signature=)./i, '$1z'))).ok).toBe(false);
      const brief = await blobs.signDownload(key, Date.now() + 1);
      await expect.poll(async () => (await request(brief)).ok, { timeout: 30_000, interval: 200 }).toBe(false);
    });

    test('a download is inert, and takes ranges', async () => {
      const url = await blobs.signDownload((await stored(Buffer.from('<script>1</script>'))).key, soon());
      const whole = await request(url);
      expect(whole.headers.get('content-type')).toBe('application/octet-stream');
      expect(whole.headers.get('content-disposition')).toBe('attachment');
      expect(await whole.text()).toBe('<script>1</script>');
      const ranged = (range) => request(url, { headers: { range } });
      expect(await (await ranged('bytes=1-6')).text()).toBe('script');
      expect(await (await ranged('bytes=-3')).text()).toBe('pt>');
      expect((await ranged('bytes=99-')).status).toBe(416);
    });

    test('a reader gets any range, across blocks and up to the end', async () => {
      const { key } = await stored(TWO_PARTS);
      const reader = new BlockReader(blobs);
      for (const [offset, length] of [
        [2 ** 20 - 5, 10],
        [TWO_PARTS.length - 7, 7],
        [3, 2 ** 21],
      ]) {
        const into = Buffer.alloc(length);
        await reader.read(key, offset, into);
        expect(into.equals(TWO_PARTS.subarray(offset, offset + length))).toBe(true);
      }
      await expect(reader.read(key, TWO_PARTS.length - 1, Buffer.alloc(2))).rejects.toMatchObject({ code: 'EIO' });
      await expect(reader.read('t/none', 0, Buffer.alloc(2))).rejects.toMatchObject({ code: 'EIO' });
    });

    test.each([0, 9, TWO_PARTS.length])('a copy of %i bytes outlives its source', async (size) => {
      const bytes = TWO_PARTS.subarray(0, size);
      const source = { key: `in/é +&%?#${size}`, sha256: hashOf(bytes) };
      await putImport(source.key, bytes);
      expect(await blobs.size(source.key, 'import')).toBe(size);
      await blobs.copy(source.key, `t/copy${size}`);
      await blobs.delete(source.key);
      expect(await measure(blobs, `t/copy${size}`)).toEqual({ size, sha256: source.sha256 });
      await expect(blobs.copy(source.key, 't/none')).rejects.toMatchObject({ code: 'ENOENT' });
    });

    test('the listing has finished and unfinished blobs, until they are deleted', async () => {
      const unfinished = await begin(SMALL, { key: 'l/a/1' });
      for (const key of ['l/a/2', 'l/b/1', 'l2/a/1']) await stored(SMALL, { key });
      expect((await collect(blobs.list('l/'))).sort()).toEqual(['l/a/1', 'l/a/2', 'l/b/1']);
      for (const key of ['l/a/1', 'l/a/2', 'l/a/2']) await blobs.delete(key);
      expect(await collect(blobs.list('l/'))).toEqual(['l/b/1']);
      expect(await send(unfinished, 1, SMALL).catch(() => false)).toBe(false);
      await expect(blobs.finish(unfinished)).rejects.toMatchObject({ code: 'ENOENT' });
    });

    test.each(['t/../u', '/t', 't//u', 't/\0'])('the key %j is refused', async (key) => {
      await expect(blobs.size(key)).rejects.toMatchObject({ code: 'EINVAL' });
    });
  });
}

describeBlobStore('a directory', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'sluice-test-'));
  return { blobs: await openBlobStore(directory), stop: () => rmSync(directory, { recursive: true }) };
});

describeBlobStore('an encrypted directory', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'sluice-test-'));
  const blobs = await openBlobStore(directory, {}, '7'.repeat(64));
  function putImport(key, bytes) {
    mkdirSync(dirname(join(directory, key)), { recursive: true });
    writeFileSync(join(directory, key), bytes);
  }
  return { blobs, putImport, stop: () => rmSync(directory, { recursive: true }) };
});

describeBlobStore('S3, on MinIO', async () => {
  const { bucket, env, stop } = await startMinio();
  return { blobs: new S3Blobs(`${bucket}/some/prefix`, env, { pageEntries: 1, copyBytes: MIN_PART_BYTES }), stop };
});

describe('S3, on a server that misbehaves', () => {
  const KEYS = { AWS_ACCESS_KEY_ID: 'a', AWS_SECRET_ACCESS_KEY: 'b' };
  const transfer = { key: 'k', size: 3, sha256: hashOf('abc'), partBytes: 3, ticket: 'u' };
  const PARTS = '<ListPartsResult><Part><PartNumber>1</PartNumber><Size>3</Size></Part></ListPartsResult>';

  async function scripted({ status = 200, joined = '<Done/>', content = 'abc', headers = {} }) {
    const server = createServer(({ method, url }, response) => {
      if (method === 'POST') response.end(joined);
      else if (url.includes('uploadId')) response.end(PARTS);
      else response.writeHead(status, { 'content-length': Math.max(3, content.length), ...headers }).end(content);
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => void server.close());
    return new S3Blobs('s3://bucket', { ...KEYS, AWS_ENDPOINT_URL: `http://127.0.0.1:${server.address().port}` });
  }

  test.each([' \n<?xml version="1.0"?><Error><Code>InternalError</Code></Error>', '  ', '<Done>'])(
    'a 200 whose body is %j is a failure',
    async (joined) => {
      await expect((await scripted({ joined })).finish(transfer)).rejects.toMatchObject({ code: 'EAGAIN' });
    },
  );

  test('a store that ignores ranges is never taken to have given one', async () => {
    const blobs = await scripted({});
    await expect(collect(blobs.read('k', { start: 1, end: 2 }))).rejects.toThrow('ignores ranges');
    expect(Buffer.concat(await collect(blobs.read('k', { start: 0, end: 1 }))).toString()).toBe('ab');
  });

  test.each([
    [507, 'XMinioStorageFull', 'ENOSPC', 'Free'],
    [501, 'NotImplemented', 'EIO', 'multipart'],
    [400, 'ExpiredToken', 'EIO', 'fresh'],
    [403, 'RequestTimeTooSkewed', 'EIO', 'clock'],
  ])('%d %s is not tried again, and has a cure of its own', async (status, name, code, cure) => {
    const blobs = await scripted({ status, content: `<Error><Code>${name}</Code></Error>` });
    await expect(collect(blobs.read('k'))).rejects.toMatchObject({ code, cures: [expect.stringContaining(cure)] });
  });

  test("a prefix leaves room for the longest key in S3's 1,024 bytes", () => {
    expect(() => new S3Blobs(`s3://bucket/${'p'.repeat(224)}`, KEYS)).toThrow('223 characters');
  });

  test('with no checksum, or only an echo of the one sent, the object itself is hashed', async () => {
    const echo = { 'x-amz-checksum-sha256': Buffer.from(transfer.sha256, 'hex').toString('base64') };
    expect(await finishAndCheck(await scripted({}), transfer)).toBe(true);
    expect(await finishAndCheck(await scripted({ content: 'xyz' }), transfer)).toBe(false);
    expect(await finishAndCheck(await scripted({ content: 'xyz', headers: echo }), transfer)).toBe(false);
  });

  test('an object that breaks off is a failure, not a shorter object', async () => {
    const blobs = await scripted({ content: 'a', headers: { connection: 'close' } });
    await expect(measure(blobs, 'k')).rejects.toMatchObject({ code: 'EAGAIN' });
  });

  test('wrong settings are named before anything is sent', async () => {
    await expect(openBlobStore('s3://bucket', {})).rejects.toThrow('needs credentials');
    await expect(openBlobStore('s3://bucket/../x', KEYS)).rejects.toThrow('does not name a bucket');
    await expect(openBlobStore('s3://bucket', { ...KEYS, AWS_ENDPOINT_URL: 'x' })).rejects.toThrow("isn't a URL");
    await expect(openBlobStore('gs://bucket', KEYS)).rejects.toThrow('S3 or a directory');
  });
});
