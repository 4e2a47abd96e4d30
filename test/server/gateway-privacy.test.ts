import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { sweep } from '../../src/server/gateway/sweep.js';
import { MIN_PART_BYTES, measure } from '../../src/storage/blobs/blob-store.js';
import { openBlobStore } from '../../src/storage/blobs/open.js';
import { succeeds } from '../support/expectations.js';
import { caller, makeWorkspace, spawnGateway, testGateway } from '../support/gateway.js';
import { makeProject } from '../support/sluice.js';
import { collect, temporaryDirectory } from '../support/temporary.js';
import { SECRET, secretBytes, tracesIn } from '../support/traces.js';

const key = '7'.repeat(64);
const hashOf = (bytes) => createHash('sha256').update(bytes).digest('hex');
const blobsOf = ({ gateway }) => collect(gateway.blobs.list('acme/workspaces/'));

/** Resolves to the function that commits it. */
async function send(owner, path, bytes) {
  const wanted = { path, size: bytes.length, sha256: hashOf(bytes), partBytes: MIN_PART_BYTES };
  const { id, parts } = (await owner.post('/uploads', wanted)).json;
  for (const { url, headers, offset, size } of parts)
    await fetch(url, { method: 'PUT', headers, body: bytes.subarray(offset, offset + size) });
  return async () => expect((await owner.post(`/uploads/${id}/commit`)).status).toBe(200);
}

const upload = async (owner, path, bytes) => (await send(owner, path, bytes))();

async function download({ url, token }, path, headers = {}) {
  const response = await fetch(`${url}/files${path}`, { headers: { Authorization: `Bearer ${token}`, ...headers } });
  return Buffer.from(await response.arrayBuffer());
}

describe('with a key', () => {
  test('no file has contents or names in the clear, during an upload or after, and a restart serves them', async () => {
    const first = await testGateway({ key });
    const owner = await first.workspace();
    const large = secretBytes(MIN_PART_BYTES + 1000);
    await owner.put(`/files/input/${SECRET}`, SECRET);
    const commit = await send(owner, '/input/large', large);
    expect(tracesIn(first.data)).toEqual([]);
    await commit();
    await first.close();
    expect(tracesIn(first.data)).toEqual([]);

    const second = await testGateway({ data: first.data, key });
    const again = caller(`${second.url}/v1/workspaces/task`, owner.token);
    expect((await again.get(`/files/input/${SECRET}`)).text).toBe(SECRET);
    expect(hashOf(await download(again, '/input/large'))).toBe(hashOf(large));
    expect(await download(again, '/input/large', { Range: 'bytes=65530-65545' })).toEqual(
      large.subarray(65_530, 65_546),
    );
  });

  test.each([1, 65_536, 65_537])("a tenant's object of %i bytes is encrypted as it is injected", async (size) => {
    const running = await testGateway({ key });
    const owner = await running.workspace();
    mkdirSync(join(running.data, 'blobs/acme/imports'), { recursive: true });
    writeFileSync(join(running.data, 'blobs/acme/imports/data'), secretBytes(size));
    expect((await owner.post('/inject', { path: '/input/data', object: 'data' })).json).toMatchObject({ size });
    expect(tracesIn(join(running.data, 'blobs/acme/workspaces'))).toEqual([]);
    expect(hashOf(await download(owner, '/input/data'))).toBe(hashOf(secretBytes(size)));
  });

  test('a large file that was altered, cut or swapped is not served, nor a URL signed without the key', async () => {
    const running = await testGateway({ key });
    const owner = await running.workspace();
    for (const name of ['a', 'b']) await upload(owner, `/input/${name}`, secretBytes(200_000));
    const keys = await blobsOf(running);
    const [file, other] = keys.map((each) => join(running.data, 'blobs', each));
    const stored = readFileSync(file);
    for (const damaged of [stored.with(100, stored[100] ^ 1), stored.subarray(0, 40 + 65_552), readFileSync(other)]) {
      writeFileSync(file, damaged);
      await expect(measure(running.gateway.blobs, keys[0])).rejects.toThrow("can't be decrypted");
    }
    const keyless = await openBlobStore(join(running.data, 'blobs'));
    expect((await fetch(running.url + (await keyless.signDownload(keys[1], Date.now() + 60_000)))).status).toBe(403);
  });

  test('the gateway does not start without it, with another, or on plaintext until that is deleted', async () => {
    const plain = await testGateway();
    const { data } = plain;
    const owner = await plain.workspace();
    await expect(testGateway({ data, key })).rejects.toMatchObject({ code: 'not-encrypted' });
    await owner.delete();
    await testGateway({ data, key });
    await expect(testGateway({ data })).rejects.toMatchObject({ code: 'needs-key' });
    await expect(testGateway({ data, key: '8'.repeat(64) })).rejects.toMatchObject({ code: 'wrong-key' });
    // Nor does one that was already running add plaintext.
    await expect(plain.workspace()).rejects.toThrow('500');
  });

  test('the gateway does not start on a store that it cannot encrypt', async () => {
    const store = `postgres:///none?host=${temporaryDirectory()}`;
    await expect(testGateway({ key, store })).rejects.toThrow("can't encrypt what it keeps in PostgreSQL");
    await expect(testGateway({ key, blobs: 's3://bucket' })).rejects.toThrow("can't encrypt what it keeps in S3");
  });

  test('the command takes it from a file, and so does fsck', async () => {
    const project = makeProject();
    const [directory, keyFile] = [join(project.root, 'gateway'), join(project.root, 'key')];
    writeFileSync(keyFile, `${key}\n`);
    const data = ['--data', directory];
    const token = await succeeds(project.sluice(['token', 'create', '--tenant', 'acme', ...data]));
    const server = await spawnGateway(project, [...data, '--key-file', keyFile]);
    await upload(await makeWorkspace(caller(server.url, token.trim())), '/input/large', secretBytes(100_000));
    server.child.kill();
    await server.finished;
    expect(tracesIn(directory)).toEqual([]);
    const fsck = ['fsck', 'task', '--tenant', 'acme', ...data];
    expect(await succeeds(project.sluice([...fsck, '--key-file', keyFile]))).toContain('Clean');
    expect((await project.sluice(fsck)).stderr).toContain('is encrypted');
  });
});

test("when the extract that ends a task is answered, the task's bytes and blobs are gone", async () => {
  const running = await testGateway();
  const owner = await running.workspace('task', { scope: 'task' });
  await owner.put('/files/input/small', secretBytes(100_000));
  await upload(owner, '/input/large', secretBytes(100_000));
  await owner.post('/snapshots', {});
  expect((await owner.post('/extract', { force: true })).json.taskEnded).toBe(true);
  expect(tracesIn(running.data)).toEqual([]);
});

test('at its deadline a workspace is removed, with output that was never extracted', async () => {
  const running = await testGateway();
  const owner = await running.workspace('task', { policy: { deadline: '3h' } });
  await upload(owner, '/output/result', secretBytes(1000));
  onTestFinished(() => void vi.useRealTimers());
  for (const status of [200, 404]) {
    vi.setSystemTime(Date.now() + 2 * 3_600_000);
    await sweep(running.gateway);
    expect((await owner.get()).status).toBe(status);
  }
  expect(tracesIn(running.data)).toEqual([]);
});

describe("a tenant's limit", () => {
  const policy = { quotas: [{ bytes: 200_000 }, { prefix: '/workspace/scratch', bytes: 0 }] };
  const bytesOf = async ({ gateway }) => (await gateway.registry.tenants.list())[0].bytes;
  const andSnapshot = (write) => async (owner, round) => {
    const taken = await owner.post('/snapshots', {});
    if (taken.status === 201) await write(owner, Buffer.alloc(90_000, round));
    return taken;
  };
  const refusedOr = (owner, work) => work().catch(() => owner.post('/snapshots', {}));

  test.each([
    ['snapshots', andSnapshot((owner, bytes) => owner.put('/files/input/data', bytes))],
    [
      'snapshots of large files',
      andSnapshot((owner, bytes) => refusedOr(owner, () => upload(owner, '/input/data', bytes))),
    ],
    ['tool calls', (owner) => owner.post('/tools', { name: 'call', parameters: 'x'.repeat(90_000) })],
    ['the log', (owner, round) => owner.put(`/files/input/${`${'d'.repeat(250)}/`.repeat(14)}${round}`, '')],
  ])('counts %s, and the owner can still read, extract and delete', async (_what, grow) => {
    const running = await testGateway();
    const owner = await running.workspace('task', { policy });
    const agent = await owner.agent();
    await running.gateway.registry.tenants.set('acme', { maxBytes: 300_000 });
    let rounds = 0;
    while ((await grow(owner, rounds)).json?.code !== 'EDQUOT') expect(++rounds).toBeLessThan(100);
    expect(await bytesOf(running)).toBeGreaterThan(300_000);
    expect(await bytesOf(running)).toBeLessThan(500_000);
    expect((await agent.get('/list/input')).json.code).toBe('EDQUOT');
    expect((await owner.get('/list/input')).status).toBe(200);
    expect((await owner.post('/extract', {})).status).toBe(200);
    await owner.delete('?force');
    expect(await bytesOf(running)).toBe(0);
  });

  test('has room again once snapshots are deleted', async () => {
    const running = await testGateway();
    const owner = await running.workspace('task', { policy });
    await running.gateway.registry.tenants.set('acme', { maxBytes: 200_000 });
    await owner.put('/files/input/data', Buffer.alloc(150_000, 1));
    await owner.post('/snapshots', { name: 'old' });
    await owner.delete('/files/input/data');
    await owner.put('/files/input/data', Buffer.alloc(150_000, 2));
    expect((await owner.put('/files/input/more', 'x')).json.code).toBe('EDQUOT');
    await owner.delete('/snapshots/old');
    expect((await owner.put('/files/input/more', 'x')).status).toBeLessThan(300);
    expect(await bytesOf(running)).toBe(200_000);
  });
});
