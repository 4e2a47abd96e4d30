import { execFile } from 'node:child_process';
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { startMinio } from '../../scripts/minio.js';
import { sweep } from '../../src/server/gateway/sweep.js';
import { MIN_PART_BYTES } from '../../src/storage/blobs/blob-store.js';
import { makeWorkspace, testGateway } from '../support/gateway.js';
import { startPostgres } from '../support/postgres.js';
import { collect, temporaryDirectory } from '../support/temporary.js';

const hashOf = (bytes) => createHash('sha256').update(bytes).digest('hex');
const BYTES = randomBytes(130_000);
const TWO_PARTS = randomBytes(MIN_PART_BYTES + 1000);
const HOUR = 3_600_000;
const EXAMPLE = new URL('../../examples/gateway/flow.py', import.meta.url).pathname;

const put = ({ url, headers }, body) => fetch(url, { method: 'PUT', headers, body });
const ask = (who, path, bytes, more = {}, headers = {}) =>
  who.post('/uploads', { path, size: bytes.length, sha256: hashOf(bytes), ...more }, headers);
const commit = (who, { id }, headers) => who.post(`/uploads/${id}/commit`, undefined, headers);
const usedBytes = async (who) => (await who.get()).json.quotas.find(({ prefix }) => prefix === '/').usedBytes;
const keysOf = ({ gateway }, tenant = 'acme') => collect(gateway.blobs.list(`${tenant}/workspaces/`));

async function sent(who, path, bytes, more = {}) {
  const { status, json: offer, text } = await ask(who, path, bytes, more);
  expect(status, text).toBe(201);
  expect((await put(offer, bytes)).status).toBe(200);
  return offer;
}

async function upload(who, path, bytes, more = {}) {
  const { status, json, text } = await commit(who, await sent(who, path, bytes, more));
  expect(status, text).toBe(200);
  return json;
}

async function eventsOf({ gateway }, id = 'task') {
  const record = await gateway.registry.find('acme', id);
  return gateway.cache.using(record, ({ workspace }) => collect(workspace.events()));
}

function hoursLater(hours) {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + hours * HOUR, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
}

describe.each(['a directory', 'MinIO'])('with blobs in %s', (kind) => {
  let bucket = '';
  beforeAll(async () => {
    if (kind !== 'MinIO') return undefined;
    const minio = await startMinio();
    bucket = minio.bucket;
    for (const [name, value] of Object.entries({ ...minio.env, AWS_ENDPOINT_URL_S3: '', AWS_SESSION_TOKEN: '' }))
      vi.stubEnv(name, value);
    return () => minio.stop().then(() => vi.unstubAllEnvs());
  });
  const start = (options = {}) => testGateway({ ...(bucket && { blobs: `${bucket}/${randomUUID()}` }), ...options });

  test('a file appears at the commit, is downloaded around the gateway, and its URL is then dead', async () => {
    const owner = await (await start()).workspace();
    const agent = await owner.agent();
    const offer = await sent(agent, '/artifacts/page.html', BYTES, { mode: 0o755 });
    expect(Math.round((Date.parse(offer.expiresAt) - Date.now()) / 60_000)).toBeLessThanOrEqual(15);
    expect((await owner.get('/list/artifacts')).json.entries).toEqual([]);
    const { json: stat } = await commit(agent, offer);
    expect(stat).toMatchObject({ size: BYTES.length, mode: 0o755 });
    expect((await commit(agent, offer)).json).toEqual(stat);
    expect((await put(offer, BYTES).catch(() => ({ ok: false }))).ok).toBe(false);

    const { status, headers } = await agent.get('/files/artifacts/page.html');
    expect(status).toBe(307);
    const part = await fetch(headers.get('location'), { headers: { range: 'bytes=10-19' } });
    expect(part.headers.get('content-type')).toBe('application/octet-stream');
    expect(Buffer.from(await part.arrayBuffer())).toEqual(BYTES.subarray(10, 20));
    await agent.put('/files/artifacts/page.html?append', 'more');
    expect(hashOf((await agent.get('/files/artifacts/page.html')).bytes)).toBe(
      hashOf(Buffer.concat([BYTES, Buffer.from('more')])),
    );
  });

  test('a client that follows redirects with all its headers gets the file, and the blob store gets no token', async () => {
    const owner = await (await start()).workspace();
    const { etag } = await upload(owner, '/artifacts/f', BYTES);
    const [url, Authorization] = [`${owner.url}/files/artifacts/f`, `Bearer ${owner.token}`];
    const matching = await fetch(url, { headers: { Authorization, 'If-Match': etag } });
    expect([matching.status, hashOf(await matching.bytes())]).toEqual([200, hashOf(BYTES)]);
    const resumed = await fetch(url, { headers: { Authorization, 'If-Range': etag, Range: 'bytes=10-' } });
    expect([resumed.status, hashOf(await resumed.bytes())]).toEqual([206, hashOf(BYTES.subarray(10))]);

    const script = `import hashlib, sys, urllib.request as web
answer = web.urlopen(web.Request(sys.argv[1], headers={'Authorization': sys.argv[2]}))
print(answer.url, hashlib.sha256(answer.read()).hexdigest())`;
    const { stdout } = await promisify(execFile)('python3', ['-c', script, url, Authorization]);
    expect(stdout).toBe(`${url} ${hashOf(BYTES)}\n`);
    const go = { 'User-Agent': 'Go-http-client/1.1' };
    expect((await owner.get('/files/artifacts/f', go)).status).toBe(200);
    expect((await owner.get('/files/artifacts/f?redirect=true', { ...go, 'If-Match': etag })).status).toBe(307);
  });

  test("a hash is no way to another tenant's bytes, nor an id to another's upload", async () => {
    const running = await start();
    const [owner, rival] = [await running.workspace(), await makeWorkspace(await running.tenant('rival'))];
    await upload(owner, '/artifacts/secret', BYTES);
    const claim = (await ask(rival, '/artifacts/secret', BYTES)).json;
    expect(await commit(rival, claim)).toMatchObject({ status: 409, json: { code: 'ENODATA' } });
    expect((await rival.get('/files/artifacts/secret')).status).toBe(404);

    const offer = await sent(await owner.agent('one'), '/artifacts/one', BYTES);
    for (const other of [rival, await owner.agent('two')]) {
      const answers = [commit(other, offer), other.get(`/uploads/${offer.id}`), other.delete(`/uploads/${offer.id}`)];
      expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([404, 404, 404]);
    }
  });

  test("an upload's URL copies no other object, and is dead once the upload is given up", async () => {
    const running = await start();
    await upload(await running.workspace(), '/artifacts/secret', BYTES);
    const [key] = await keysOf(running);
    const other = await makeWorkspace(await running.tenant('other'));
    const { json: offer } = await ask(other, '/artifacts/loot', TWO_PARTS, { partBytes: MIN_PART_BYTES });
    const { url, headers } = offer.parts[1];
    const source = `${new URL(url).pathname.split('/other/')[0]}/${key}`;
    for (const range of [{}, { 'x-amz-copy-source-range': 'bytes=0-999' }]) {
      const copying = { url, headers: { ...headers, 'x-amz-copy-source': source, ...range } };
      const answer = await put(copying, TWO_PARTS.subarray(MIN_PART_BYTES));
      expect(await answer.text()).not.toContain('CopyPartResult');
    }
    await other.delete(`/uploads/${offer.id}`);
    expect((await put(offer.parts[1], TWO_PARTS.subarray(MIN_PART_BYTES)).catch(() => ({ ok: false }))).ok).toBe(false);
  });

  test('an upload in parts is resumed on another gateway', async () => {
    const blobs = bucket ? `${bucket}/${randomUUID()}` : temporaryDirectory();
    const first = await start({ blobs });
    const owner = await first.workspace();
    const offer = (await ask(owner, '/artifacts/big', TWO_PARTS, { partBytes: MIN_PART_BYTES })).json;
    await put(offer.parts[1], TWO_PARTS.subarray(MIN_PART_BYTES));
    expect((await commit(owner, offer)).status).toBe(409);
    await first.close();

    const again = await (await start({ blobs, data: first.data })).tenant();
    const route = `/v1/workspaces/task/uploads/${offer.id}`;
    const { parts } = (await again.get(route)).json;
    expect(parts.map(({ done }) => done)).toEqual([false, true]);
    await put(parts[0], TWO_PARTS.subarray(0, MIN_PART_BYTES));
    expect((await again.post(`${route}/commit`)).status).toBe(200);
    const { bytes } = await again.get('/v1/workspaces/task/files/artifacts/big?redirect=false');
    expect(hashOf(bytes)).toBe(hashOf(TWO_PARTS));
  });

  test('parts with the wrong hash leave no file, no quota taken and no blob', async () => {
    const running = await start();
    const owner = await running.workspace();
    const before = await usedBytes(owner);
    const wrong = { partBytes: MIN_PART_BYTES, sha256: hashOf('other') };
    const offer = (await ask(owner, '/artifacts/big', TWO_PARTS, wrong)).json;
    for (const part of offer.parts) await put(part, TWO_PARTS.subarray(part.offset, part.offset + part.size));
    expect((await commit(owner, offer)).status).toBe(422);
    expect((await owner.get('/stat/artifacts/big')).status).toBe(404);
    expect(await usedBytes(owner)).toBe(before);
    await sweep(running.gateway);
    expect(await keysOf(running)).toEqual([]);
  });

  test('the sweep takes a replaced blob and spares a pending one, and a deleted workspace leaves none', async () => {
    const running = await start();
    const owner = await running.workspace();
    await upload(owner, '/artifacts/a', BYTES);
    await upload(owner, '/artifacts/a', BYTES.subarray(1));
    const pending = await sent(owner, '/artifacts/b', BYTES);
    await sweep(running.gateway);
    expect(await keysOf(running)).toHaveLength(2);
    expect((await commit(owner, pending)).status).toBe(200);
    await sent(owner, '/artifacts/c', BYTES);
    expect(hashOf((await owner.get('/files/artifacts/b?redirect=false')).bytes)).toBe(hashOf(BYTES));
    expect((await owner.delete('?force')).status).toBe(204);
    expect(await keysOf(running)).toEqual([]);
  });

  test("an object is pulled from the tenant's own imports, and from nowhere else", async () => {
    const running = await start();
    const [owner, rival] = [await running.workspace(), await makeWorkspace(await running.tenant('rival'))];
    await upload(owner, '/artifacts/a', BYTES);
    const [own] = await keysOf(running);
    await running.gateway.blobs.copy(own, 'acme/imports/data set.bin');
    const pull = (who, object, more = {}) => who.post('/inject', { path: 'input/data', object, ...more });
    expect((await pull(rival, 'data set.bin')).status).toBe(404);
    expect((await pull(rival, '../../acme/imports/data set.bin')).status).toBe(400);
    const before = await usedBytes(owner);
    expect((await pull(owner, 'data set.bin', { sha256: hashOf('other') })).status).toBe(422);
    expect(await usedBytes(owner)).toBe(before);
    expect((await pull(owner, 'data set.bin')).json).toMatchObject({ size: BYTES.length, sha256: hashOf(BYTES) });
    await running.gateway.blobs.delete('acme/imports/data set.bin');
    expect(hashOf((await owner.get('/files/input/data?redirect=false')).bytes)).toBe(hashOf(BYTES));
  });

  test.each([0, 130_000, 33 * 2 ** 20])('the Python example does the whole flow with %i bytes', async (size) => {
    // With the largest, the input goes in parts and the output in one PUT.
    const input = Buffer.concat([randomBytes(Math.min(size, 2 ** 21))], size);
    const postgres = bucket && size > 2 ** 20 ? await startPostgres() : undefined;
    if (postgres) onTestFinished(postgres.stop);
    const running = await start({ store: postgres?.url, settings: { largeFileBytes: 2 ** 20 } });
    const { token } = await running.tenant();
    const directory = temporaryDirectory();
    writeFileSync(join(directory, 'a file'), input);
    const { stdout } = await promisify(execFile)('python3', ['-I', '-S', EXAMPLE, running.url, 'a file', 'results'], {
      cwd: directory,
      env: { PATH: process.env.PATH, SLUICE_TOKEN: token },
    });
    expect(stdout).toBe(`injected ${size} bytes\nextracted /output/a file.gz\n`);
    expect(hashOf(gunzipSync(readFileSync(join(directory, 'results/a file.gz'))))).toBe(hashOf(input));
    expect(await keysOf(running)).toEqual([]);
  });
});

describe('an upload', () => {
  const TIGHT = { policy: { quotas: [{ prefix: '/workspace', bytes: 200_000 }] } };

  test('takes its quota at the request, once however often that is retried, and gives it back', async () => {
    const owner = await (await testGateway()).workspace('task', TIGHT);
    const retried = () => ask(owner, '/artifacts/a', BYTES, {}, { 'Idempotency-Key': 'one' });
    const { id } = (await retried()).json;
    expect((await retried()).json.id).toBe(id);
    expect(await ask(owner, '/artifacts/b', BYTES)).toMatchObject({ status: 507, json: { code: 'EDQUOT' } });
    expect((await owner.delete(`/uploads/${id}`)).status).toBe(204);
    await upload(owner, '/artifacts/b', BYTES);
  });

  test('that is abandoned is collected, with its quota', async () => {
    const running = await testGateway();
    const owner = await running.workspace('task', { ...TIGHT, ttl: '7d' });
    const offer = await sent(owner, '/artifacts/a', BYTES);
    await sweep(running.gateway);
    hoursLater(0.5);
    expect((await put(offer, BYTES)).status).toBe(403);
    hoursLater(1);
    await sweep(running.gateway);
    expect(await keysOf(running)).toEqual([]);
    expect((await commit(owner, offer)).status).toBe(404);
    await upload(owner, '/artifacts/b', BYTES);
  });

  test('that commits while the sweep is listing keeps its blob, as does a file in a snapshot', async () => {
    const running = await testGateway();
    const { gateway } = running;
    const owner = await running.workspace('task', { ttl: '7d' });
    const offer = await sent(owner, '/artifacts/a', BYTES);
    const list = gateway.blobs.list.bind(gateway.blobs);
    vi.spyOn(gateway.blobs, 'list').mockImplementationOnce(async function* (prefix) {
      yield* list(prefix);
      await commit(owner, offer);
    });
    await sweep(gateway);
    const inside = async (work) => gateway.cache.using(await gateway.registry.find('acme', 'task'), work);
    await inside(({ workspace }) => workspace.snapshot('kept'));
    await owner.delete('/files/artifacts/a');
    hoursLater(2);
    await sweep(gateway);
    const old = await inside(async ({ workspace }) => (await workspace.at('kept')).fs.readFile('/artifacts/a'));
    expect(hashOf(old)).toBe(hashOf(BYTES));
    await inside(({ workspace }) => workspace.deleteSnapshots(['kept']));
    hoursLater(2);
    await sweep(gateway);
    expect(await keysOf(running)).toEqual([]);
  });

  test('is judged by the rules and by its conditions, and bad requests are named', async () => {
    const owner = await (await testGateway()).workspace();
    const agent = await owner.agent();
    const statusOf = async (path, more) => (await ask(agent, path, BYTES, more)).status;
    expect(await statusOf('/input/a')).toBe(403);
    expect(await statusOf('/input/a', { inject: 'me' })).toBe(403);
    expect(await statusOf('/artifacts')).toBe(409);
    expect(await statusOf('/artifacts/../input/a')).toBe(400);
    for (const bad of [{ size: -1 }, { size: 1.5 }, { sha256: 'abc' }, { partBytes: 1000 }])
      expect(await statusOf('/artifacts/a', bad)).toBe(400);
    expect(await statusOf('/artifacts/a', { size: 6 * 2 ** 30 })).toBe(413);
    const offer = await sent(agent, '/artifacts/a', BYTES);
    await owner.put('/files/artifacts/a', 'first');
    expect((await commit(agent, offer, { 'If-None-Match': '*' })).status).toBe(412);
    expect((await owner.get('/files/artifacts/a')).text).toBe('first');
  });

  test("keeps its workspace from being deleted, and can't keep a task from being ended by force", async () => {
    const owner = await (await testGateway()).workspace();
    await sent(await owner.agent(), '/output/result', BYTES);
    expect((await owner.delete()).json.code).toBe('ENOTEMPTY');
    expect((await owner.post('/extract', { files: [], force: true })).json.taskEnded).toBe(true);
    expect((await owner.delete()).status).toBe(204);
  });

  test('reaches the exchange area', async () => {
    const running = await testGateway();
    const area = await running.workspace('area');
    await upload(await (await running.workspace('task', { exchange: 'area' })).agent(), '/shared/artifacts/a', BYTES);
    expect(hashOf((await area.get('/files/artifacts/a?redirect=false')).bytes)).toBe(hashOf(BYTES));
  });

  test('whose client falls silent is cut off, and can be sent again', async () => {
    const running = await testGateway({ settings: { silenceMs: 1000 } });
    const owner = await running.workspace();
    const offer = (await ask(owner, '/artifacts/a', BYTES)).json;
    const stalled = request(offer.url, { method: 'PUT', headers: offer.headers });
    stalled.write(BYTES.subarray(0, 1000));
    await once(stalled, 'error');
    expect((await commit(owner, offer)).status).toBe(409);
    await put(offer, BYTES);
    expect((await commit(owner, offer)).status).toBe(200);
    expect(running.log.join('')).not.toMatch(/"status":500|signature/);
  });

  test('to a store that is down gets 503 and takes no quota', async () => {
    const gone = await testGateway();
    await gone.close();
    const env = { AWS_ENDPOINT_URL_S3: gone.url, AWS_ACCESS_KEY_ID: 'a', AWS_SECRET_ACCESS_KEY: 'b' };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    const owner = await (await testGateway({ blobs: 's3://bucket' })).workspace();
    const before = await usedBytes(owner);
    expect(await ask(owner, '/artifacts/a', BYTES)).toMatchObject({ status: 503, json: { code: 'EAGAIN' } });
    expect(await usedBytes(owner)).toBe(before);
  });
});

describe('over HTTP', () => {
  test('each injection is one event, stays in input/ and follows no link', async () => {
    const running = await testGateway();
    const owner = await running.workspace();
    const streamed = randomBytes(2 ** 21);
    await owner.put('/inject/input/bin/run?source=old&mode=444', 'old');
    const { json } = await owner.put('/inject/input/bin/run?source=tools&mode=4755', 'new');
    expect(json).toEqual({ ...json, ...(await owner.get('/stat/input/bin/run')).json, mode: 0o755 });
    for (const _retry of [1, 2]) await owner.put('/inject/input/streamed', streamed, { 'Idempotency-Key': 'one' });
    await upload(owner, '/input/large', BYTES, { inject: 'archive' });
    expect((await eventsOf(running)).filter(({ path }) => path?.startsWith('/input/'))).toMatchObject([
      { op: 'inject', source: 'old' },
      { op: 'inject', path: '/input/bin/run', sha256: hashOf('new'), source: 'tools' },
      { op: 'inject', path: '/input/streamed', sha256: hashOf(streamed) },
      { op: 'inject', path: '/input/large', sha256: hashOf(BYTES), source: 'archive' },
    ]);
    await owner.post('/ops', { op: 'symlink', path: '/input/link', target: '../artifacts' });
    for (const path of ['artifacts/a', 'input', 'input/link/a'])
      expect((await owner.put(`/inject/${path}`, 'x')).status).toBe(400);
    expect((await owner.get('/list/artifacts')).json.entries).toEqual([]);
  });

  test('an extract records only the versions that were fetched, and ends the task once nothing is left', async () => {
    const running = await testGateway();
    const owner = await running.workspace('task', { scope: 'task' });
    const agent = await owner.agent();
    expect((await owner.post('/extract', {})).json.taskEnded).toBe(false);
    await agent.put('/files/output/d/a', 'one');
    await agent.put('/files/output/b.tmp', 'half');
    const { files, skipped } = (await owner.get('/extract')).json;
    expect(files.map(({ path, type }) => `${type} ${path}`)).toEqual(['directory /output/d', 'file /output/d/a']);
    expect(skipped).toEqual([{ path: '/output/b.tmp', reason: 'it is a temporary file' }]);

    await owner.delete('/files/output/b.tmp');
    const { etag } = (await agent.put('/files/output/d/a', 'two!')).json;
    const receipt = (tag) => ({ files: [{ path: '/output/d/a', etag: tag, sha256: hashOf('two!') }] });
    expect((await owner.post('/extract', receipt(files[1].etag))).json).toMatchObject({
      recorded: [],
      taskEnded: false,
    });
    for (const _retry of [1, 2]) {
      const { json } = await owner.post('/extract', receipt(etag), { 'Idempotency-Key': 'one' });
      expect(json).toEqual({ recorded: ['/output/d/a'], skipped: [], taskEnded: true });
    }
    const ops = (await eventsOf(running)).map(({ op }) => op);
    expect(ops.filter((op) => op === 'extract' || op === 'end')).toEqual(['extract', 'end']);
    expect((await owner.put('/inject/input/late', 'x')).status).toBe(403);
  });
});
