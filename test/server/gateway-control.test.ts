import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { SluiceError } from '../../src/base/errors.js';
import { sweep } from '../../src/server/gateway/sweep.js';
import { checkStore } from '../../src/workspace/fsck/store.js';
import { caller, later, makeWorkspace, onEachStore, testGateway, through } from '../support/gateway.js';
import { collect } from '../support/temporary.js';

const HOUR = 3_600_000;
const LARGE = randomBytes(300_000);
const settings = { largeFileBytes: 100_000 };
const quotas = (bytes) => ({ quotas: [{ bytes }, { prefix: '/workspace/scratch', bytes: 1000 }] });
const idsOf = async (tenant, query = '') =>
  (await tenant.get(`/v1/workspaces${query}`)).json.workspaces.map(({ id }) => id);
const blobsOf = ({ gateway }) => collect(gateway.blobs.list('acme/'));
const read = async (who, path) => (await who.get(`/files${path}?redirect=false`)).bytes;

async function putLarge(owner, path, body = LARGE) {
  const { url } = (await owner.post('/links', { path, method: 'PUT' })).json;
  expect((await fetch(url, { method: 'PUT', body })).status).toBe(200);
}

onEachStore((start) => {
  test('a workspace that has expired is extended, and then kept for as long', async () => {
    const [one, two] = [await start(), await start()];
    const acme = await one.tenant();
    const owner = await makeWorkspace(acme, 'task', { ttl: '1h' });
    const agent = through(two, await owner.agent());
    later(2 * HOUR);
    expect((await agent.put('/files/scratch/f', 'x')).status).toBe(403);
    const { expiresAt } = (await owner.patch('', { ttl: '3d' })).json;
    expect(Date.parse(expiresAt) - Date.now()).toBeGreaterThan(71 * HOUR);
    expect((await agent.put('/files/scratch/f', 'x')).status).toBe(200);
    later(48 * HOUR);
    await sweep(two.gateway);
    expect((await agent.get()).json).toMatchObject({ status: 'active', expiresAt });

    expect((await owner.patch('', { ttl: null })).json.expiresAt).toBeNull();
    later(1000 * HOUR);
    await sweep(one.gateway);
    expect((await agent.get('/files/scratch/f')).text).toBe('x');
    await owner.patch('', { ttl: 1 });
    later(25 * HOUR);
    await sweep(one.gateway);
    expect(await idsOf(acme)).toEqual([]);
  });

  test("a new policy holds at once on every gateway, within the tenant's limit", async () => {
    const [one, two] = [await start(), await start()];
    const [acme, admin] = [await one.tenant(), await one.admin()];
    await admin.patch('/v1/tenants/acme', { maxBytes: 1e6 });
    const owner = await makeWorkspace(acme, 'task', { policy: quotas(1000) });
    const agent = through(two, await owner.agent());
    const write = async () => (await agent.put('/files/output/f', Buffer.alloc(5000))).status;
    expect(await write()).toBe(507);
    const refused = await owner.patch('', { policy: quotas(2e6), labels: { plan: 'pro' }, ttl: '1h' });
    expect(refused.json).toMatchObject({ status: 507, code: 'EDQUOT' });
    expect((await owner.patch('', { policy: { quota: 1 }, labels: { plan: 'pro' } })).status).toBe(400);
    vi.spyOn(one.gateway.cache, 'acquire').mockRejectedValueOnce(new SluiceError('EAGAIN', 'The gateway is full.'));
    expect((await owner.patch('', { policy: quotas(500_000), labels: { plan: 'pro' } })).status).toBe(503);
    expect((await acme.get('/v1/usage')).json.reservedBytes).toBe(2000);
    expect((await owner.get()).json).toMatchObject({ expiresAt: null, labels: {} });
    expect(await write()).toBe(507);

    expect((await owner.patch('', { policy: quotas(500_000) })).status).toBe(200);
    expect(await write()).toBe(200);
    expect((await acme.get('/v1/usage')).json.reservedBytes).toBe(501_000);
    await owner.patch('', { policy: quotas(100_000) });
    expect((await acme.get('/v1/usage')).json.reservedBytes).toBe(101_000);
    expect((await owner.get('/audit?op=policy')).json.events).toHaveLength(3);
  });

  test('labels are merged, searched by, and hidden from agents', async () => {
    const gateway = await start();
    const acme = await gateway.tenant();
    const a = await makeWorkspace(acme, 'a', { labels: { user: 'ann', plan: 'free' } });
    await makeWorkspace(acme, 'b', { labels: { user: 'ann', note: "x=1&y='%" } });
    await makeWorkspace(acme, 'c', { labels: { user: 'Ann' } });
    await makeWorkspace(await gateway.tenant('rival'), 'd', { labels: { user: 'ann' } });
    expect(await idsOf(acme, '?label=user=ann')).toEqual(['a', 'b']);
    expect(await idsOf(acme, '?label=user%3Dann&label=plan')).toEqual(['a']);
    expect(await idsOf(acme, `?label=${encodeURIComponent("note=x=1&y='%")}`)).toEqual(['b']);
    expect((await acme.get('/v1/workspaces?label=user&limit=2')).json.next).toBe('b');
    expect(await idsOf(acme, '?label=user&after=b')).toEqual(['c']);
    expect((await a.patch('', { labels: { plan: null, team: 'x' } })).json.labels).toEqual({ user: 'ann', team: 'x' });
    expect(await idsOf(acme, '?label=plan')).toEqual([]);
    expect((await (await a.agent()).get()).json.labels).toEqual({});

    const many = Object.fromEntries(Array.from({ length: 31 }, (_, i) => [`n${i}`, '']));
    for (const labels of [many, { 'a b': '' }, { a: 'x\0' }, { a: 1 }, { a: 'x'.repeat(257) }])
      expect((await a.patch('', { labels })).status).toBe(400);
    expect((await a.get()).json.labels).toEqual({ user: 'ann', team: 'x' });
  });

  test('a fork has the files, keys and policy of its source, and then goes its own way', async () => {
    const gateway = await start({ settings });
    const acme = await gateway.tenant();
    const template = await makeWorkspace(acme, 'template', { policy: quotas(2e6), labels: { kind: 'template' } });
    const token = (await template.agent()).token;
    await putLarge(template, '/input/data');
    await putLarge(template, '/artifacts/grown');
    await template.put('/files/artifacts/grown?append', 'more');
    await template.put('/files/artifacts/bin/run%FF?mode=755', LARGE.subarray(0, 90_000));
    await template.put('/files/artifacts/a', 'twins');
    await template.post('/ops', { op: 'link', path: '/artifacts/b', target: '/artifacts/a' });
    await template.post('/ops', { op: 'symlink', path: '/artifacts/c', target: 'a' });
    await template.post('/ops', { op: 'utimes', path: '/artifacts/bin', mtimeMs: 1e12 });
    await template.put('/kv/plan', { step: 1 });

    const fork = await makeWorkspace(acme, 'fork', { from: 'template', labels: { user: 'ann' } });
    const listing = async (who, path) =>
      (await who.get(`/list${path}`)).json.entries.map(({ ino: _ino, etag: _etag, ...entry }) => entry);
    for (const path of ['/input', '/artifacts', '/artifacts/bin'])
      expect(await listing(fork, path)).toEqual(await listing(template, path));
    expect((await read(fork, '/artifacts/grown')).equals(Buffer.concat([LARGE, Buffer.from('more')]))).toBe(true);
    expect((await read(fork, '/artifacts/bin/run%FF')).equals(LARGE.subarray(0, 90_000))).toBe(true);
    expect((await fork.get('/kv/plan')).json).toEqual({ step: 1 });
    const described = (await fork.get()).json;
    expect([described.quotas, described.labels]).toEqual([(await template.get()).json.quotas, { user: 'ann' }]);
    expect((await fork.get('/files/.meta/workspace.json')).text).not.toContain('template');
    expect((await fork.get('/audit?op=fork')).json.events).toMatchObject([{ source: 'template' }]);
    expect((await caller(fork.url, token).get()).status).toBe(404);
    const { registry, cache, blobs } = gateway.gateway;
    const report = await cache.using(await registry.find('acme', 'fork'), ({ store }) => checkStore(store, { blobs }));
    expect(report.problems).toEqual([]);

    await fork.put('/files/artifacts/a?append', '!');
    expect([(await fork.get('/files/artifacts/b')).text, (await template.get('/files/artifacts/b')).text]).toEqual([
      'twins!',
      'twins',
    ]);
    for (const [terms, status] of [
      [{ id: 'fork', from: 'template' }, 409],
      [{ id: 'small', from: 'template', policy: quotas(1000) }, 507],
      [{ id: 'other', from: 'none' }, 404],
    ])
      expect((await acme.post('/v1/workspaces', terms)).status).toBe(status);
    expect((await (await gateway.tenant('rival')).post('/v1/workspaces', { id: 'x', from: 'template' })).status).toBe(
      404,
    );
    expect(await idsOf(acme)).toEqual(['fork', 'template']);
  });

  test('forks that are made at once of a busy workspace are each of one moment', async () => {
    const [one, two] = [await start(), await start()];
    const acme = await one.tenant();
    const owner = await makeWorkspace(acme);
    let isBusy = true;
    const writing = (async () => {
      for (let step = 1; isBusy; step++) {
        await through(two, owner).put('/files/scratch/log?append', 'x');
        await through(two, owner).put('/kv/step', String(step));
      }
    })();
    await expect.poll(async () => (await owner.get('/kv/step')).status, { timeout: 60_000 }).toBe(200);
    const forks = await Promise.all([...'abcdefghijkl'].map((id) => makeWorkspace(acme, id, { from: 'task' })));
    isBusy = false;
    await writing;
    for (const fork of forks)
      expect([0, 1]).toContain((await fork.get('/stat/scratch/log')).json.size - (await fork.get('/kv/step')).json);
  });

  test("a deleted tenant's request that is under way adds nothing to the next of its name", async () => {
    const running = await start({ settings: { webhookNetworks: ['127.0.0.0/8'] } });
    const [old, admin] = [await running.tenant(), await running.admin()];
    await makeWorkspace(old);
    const [rest, begun] = [new AbortController(), vi.spyOn(running.gateway.bodies, 'begin')];
    async function* slowly(body) {
      yield Buffer.from(' ');
      await once(rest.signal, 'abort');
      yield Buffer.from(JSON.stringify(body));
    }
    const held = Object.entries({
      '/v1/webhooks': { url: running.url },
      '/v1/workspaces': { id: 'late' },
      '/v1/workspaces/task/tokens': { agent: 'late' },
    }).map(([path, body]) => old.post(path, ReadableStream.from(slowly(body))));
    await expect.poll(() => begun.mock.calls.length, { timeout: 60_000 }).toBe(3);
    await admin.delete('/v1/tenants/acme');
    const next = await running.tenant();
    rest.abort();
    expect((await Promise.all(held)).map(({ status }) => status)).toEqual([403, 403, 404]);
    expect((await next.get('/v1/usage')).json).toMatchObject({ requests: 0, workspaces: 0 });
    expect((await next.get('/v1/webhooks')).json.webhooks).toEqual([]);
  });

  test('forks share a large file, which counts once and lasts until the last lets go', async () => {
    const gateway = await start({ settings });
    const acme = await gateway.tenant();
    const template = await makeWorkspace(acme, 'template');
    await putLarge(template, '/input/data');
    const child = await makeWorkspace(acme, 'child', { from: 'template' });
    const grandchild = await makeWorkspace(acme, 'grandchild', { from: 'child' });
    const stored = async () => Math.round((await acme.get('/v1/usage')).json.storedBytes / LARGE.length);
    const swept = async () => {
      // S3 refuses a clock that has been moved on.
      const { registry } = gateway.gateway;
      for (const { key } of await registry.list('acme', '', 10)) await registry.visitBy(key, 0);
      await sweep(gateway.gateway);
      return (await blobsOf(gateway)).length;
    };
    expect([await swept(), await stored()]).toEqual([1, 1]);
    await template.delete('/files/input/data');
    expect(await swept()).toBe(1);
    await template.delete();
    await child.delete();
    expect([await swept(), await stored()]).toEqual([1, 1]);
    expect((await read(grandchild, '/input/data')).equals(LARGE)).toBe(true);
    await grandchild.delete('/files/input/data');
    expect([await swept(), await stored()]).toEqual([0, 0]);
  });

  test('usage has the bytes that are stored and were moved, through any gateway', async () => {
    const [one, two] = [await start({ settings }), await start({ settings })];
    const acme = await one.tenant();
    const owner = await makeWorkspace(acme);
    await makeWorkspace(await one.tenant('rival'));
    await putLarge(owner, '/input/large');
    await owner.put('/files/input/small', LARGE.subarray(0, 50_000));
    await fetch((await owner.get('/files/input/large')).headers.get('location')).then((answer) => answer.arrayBuffer());
    const usage = async (query = '') => (await through(two, acme).get(`/v1/usage${query}`)).json;
    const roughly = (bytes) => expect.toSatisfy((found) => found >= bytes && found < bytes + 20_000);
    expect(await usage()).toMatchObject({ storedBytes: roughly(350_000), workspaces: 1, reservedBytes: 11 * 2 ** 30 });
    await one.close();
    expect(await usage()).toMatchObject({
      requests: one.gateway.blobs.serve ? 7 : 6,
      receivedBytes: roughly(350_000),
      sentBytes: roughly(300_000),
    });
    await through(two, owner).delete('/files/input/large');
    expect(await usage('?until=2001-01-01')).toMatchObject({ storedBytes: roughly(50_000), requests: 0, sentBytes: 0 });
    expect((await usage('?since=yesterday')).status).toBe(400);
  });

  test('an admin makes, limits, suspends and deletes a tenant, and takes its audit first', async () => {
    const [one, two] = [await start({ settings }), await start({ settings })];
    const admin = await one.admin();
    const make = (key) => admin.post('/v1/tenants', { name: 'acme', maxWorkspaces: 2 }, { 'Idempotency-Key': key });
    expect((await make('a')).json).toMatchObject({ name: 'acme', maxWorkspaces: 2, maxBytes: null, suspended: false });
    expect([(await make('a')).status, (await make('b')).status]).toEqual([201, 409]);
    const issued = [];
    for (const _ of [1, 2]) issued.push((await admin.post('/v1/tenants/acme/tokens', {})).json);
    const acme = caller(two.url, issued[0].token);
    const bystander = await makeWorkspace(await one.tenant('acme-2'));
    await putLarge(bystander, '/input/data');
    expect((await admin.delete(`/v1/tenants/acme-2/tokens/${issued[1].id}`)).status).toBe(404);
    await admin.delete(`/v1/tenants/acme/tokens/${issued[1].id}`);
    expect((await caller(two.url, issued[1].token).get('/v1/usage')).status).toBe(401);
    expect((await admin.get('/v1/tenants/acme/tokens')).json.tokens).toMatchObject([{ revokedAt: null }, {}]);

    const owner = await makeWorkspace(acme, 'task', { labels: { user: 'ann' } });
    await putLarge(owner, '/output/result');
    await makeWorkspace(acme, 'fork', { from: 'task' });
    expect((await acme.post('/v1/workspaces', { id: 'third' })).status).toBe(507);
    const agent = await owner.agent('coder');
    await agent.put('/files/input/x', 'refused');
    const { url } = (await owner.post('/links', { path: '/output/result', method: 'GET' })).json;
    const statuses = async () => [
      (await owner.get()).status,
      (await agent.get()).status,
      (await caller(url).get()).status,
    ];
    await admin.patch('/v1/tenants/acme', { suspended: true, maxWorkspaces: null });
    expect(await statuses()).toEqual([403, 403, 403]);
    expect((await admin.get('/v1/tenants/acme/usage')).json).toMatchObject({ workspaces: 2, maxWorkspaces: null });
    const audit = (await admin.get('/v1/tenants/acme/audit')).text.trim().split('\n').map(JSON.parse);
    expect(audit).toContainEqual(expect.objectContaining({ workspace: 'task', agent: 'coder', outcome: 'denied' }));
    expect(audit).toContainEqual(expect.objectContaining({ workspace: 'fork', op: 'fork' }));
    await admin.patch('/v1/tenants/acme', { suspended: false });
    expect(await statuses()).toEqual([200, 200, 200]);

    expect((await admin.delete('/v1/tenants/acme')).status).toBe(204);
    expect(await statuses()).toEqual([401, 401, 403]);
    expect(await blobsOf(one)).toEqual([]);
    expect((await admin.get('/v1/tenants')).json.tenants).toMatchObject([{ name: 'acme-2' }]);
    expect((await read(bystander, '/input/data')).equals(LARGE)).toBe(true);
    for (const path of ['', '/usage', '/audit', '/tokens'])
      expect((await admin.get(`/v1/tenants/acme${path}`)).status).toBe(404);

    await make('c');
    expect(await statuses()).toEqual([401, 401, 403]);
    expect((await admin.get('/v1/tenants/acme/usage')).json).toMatchObject({ workspaces: 0, storedBytes: 0 });
  });
});

test("the sweep finishes a tenant's deletion that was cut short, and leaves nothing of it", async () => {
  const running = await testGateway({ settings });
  const { gateway, data } = running;
  const [acme, admin] = [await running.tenant(), await running.admin()];
  const owner = await makeWorkspace(acme, 'task', { labels: { user: 'ann' } });
  await acme.post('/v1/webhooks', { url: 'https://receiver.invalid/' });
  await putLarge(owner, '/output/result');
  mkdirSync(join(data, 'blobs/acme/imports'));
  writeFileSync(join(data, 'blobs/acme/imports/original'), 'x');
  vi.spyOn(gateway.storage, 'remove').mockRejectedValueOnce(new Error('the disk is away'));
  expect((await admin.delete('/v1/tenants/acme')).status).toBe(500);
  expect((await owner.get()).status).toBe(401);
  expect((await admin.post('/v1/tenants', { name: 'acme' })).json.code).toBe('EBUSY');
  await sweep(gateway);
  const files = readdirSync(data, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  expect(files.map(({ name }) => name).filter((name) => !name.startsWith('registry.db'))).toEqual(['signing-key']);
  const { query } = gateway.registry.sql;
  const left = [];
  for (const { name } of await query("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name"))
    left.push(...(await query(`SELECT 1 FROM ${name}`)).map(() => name));
  expect(left).toEqual(['gateway_schema', 'gateway_secret', 'gateway_token']);
});

test("what a live run has written is unfinished in a fork, and what was extracted doesn't keep it", async () => {
  const acme = await (await testGateway()).tenant();
  const owner = await makeWorkspace(acme);
  const { etag } = (await owner.put('/files/output/done', '')).json;
  const sha256 = 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855';
  await owner.post('/extract', { files: [{ path: '/output/done', etag, sha256 }], end: false });
  expect((await (await makeWorkspace(acme, 'early', { from: 'task' })).delete()).status).toBe(204);

  const agent = await owner.agent();
  const run = (await agent.post('/runs', { command: ['job'] })).json.id;
  await agent.put('/files/output/half', 'x', { 'Sluice-Run': run });
  const fork = await makeWorkspace(acme, 'fork', { from: 'task' });
  await agent.post(`/runs/${run}/end`, { exitCode: 0 });
  expect((await fork.get('/extract')).json.skipped).toMatchObject([{ path: '/output/half', cure: 'partial' }]);
  expect((await owner.get('/extract')).json.skipped).toEqual([]);
});

test('an exchange area that is in use outlasts a delete, its expiry and an extract', async () => {
  const running = await testGateway();
  const acme = await running.tenant();
  const hub = await makeWorkspace(acme, 'hub', { ttl: '1h', scope: 'task' });
  const user = await makeWorkspace(acme, 'user', { exchange: 'hub' });
  await user.put('/files/shared/artifacts/note', 'kept');
  await hub.post(`/runs/${(await hub.post('/runs', { command: ['job'] })).json.id}/end`, { exitCode: 0 });
  expect((await hub.delete()).json).toMatchObject({
    status: 409,
    code: 'EBUSY',
    detail: expect.stringContaining('user'),
  });
  expect((await hub.post('/extract', {})).json.taskEnded).toBe(false);
  later(26 * HOUR);
  await sweep(running.gateway);
  expect((await user.get('/files/shared/artifacts/note')).text).toBe('kept');
  await user.delete();
  later(2 * HOUR);
  await sweep(running.gateway);
  expect(await idsOf(acme)).toEqual([]);
});

test("each use of a blob directory's URL counts, whatever range was asked for at first", async () => {
  const acme = await (await testGateway({ settings })).tenant();
  const owner = await makeWorkspace(acme);
  await putLarge(owner, '/input/large');
  const url = (await owner.get('/files/input/large', { Range: 'bytes=0-0' })).headers.get('location');
  for (const _ of [1, 2, 3]) await caller(url).get();
  const sent = async () => Math.round((await acme.get('/v1/usage')).json.sentBytes / LARGE.length);
  await expect.poll(sent, { timeout: 60_000 }).toBe(3);
});
