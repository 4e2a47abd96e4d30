import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { caller, later, makeWorkspace, onEachStore, testGateway } from '../support/gateway.js';
import { collect, temporaryDirectory } from '../support/temporary.js';

const settings = { largeFileBytes: 100_000 };
const APP = 'https://app.example.com';

async function link(who, path, method = 'GET', more = {}) {
  const { status, json, text } = await who.post('/links', { path, method, ...more });
  expect(status, text).toBe(201);
  return caller(json.url);
}

/** By Python's reader, which checks each file's CRC. Directories are left out, and so is `unwanted`. */
function unzip(bytes, unwanted = '') {
  const file = join(temporaryDirectory(), 'a.zip');
  writeFileSync(file, bytes);
  const script = `import json, sys, zipfile
z = zipfile.ZipFile(sys.argv[1])
print(json.dumps({i.filename: z.read(i).decode('latin1') for i in z.infolist() if not i.is_dir() and i.filename != sys.argv[2]}))`;
  return JSON.parse(execFileSync('python3', ['-I', '-c', script, file, unwanted], { maxBuffer: 2 ** 26 }));
}

onEachStore((start) => {
  test('an upload link takes a file of any size without a hash, through any gateway', async () => {
    const [one, two] = [await start({ settings }), await start({ settings })];
    const owner = await one.workspace();
    for (const size of [0, 1000, 9 * 2 ** 20]) {
      const bytes = randomBytes(size);
      const upload = caller((await link(owner, `input/a b/${size}`, 'PUT')).url.replace(one.url, two.url));
      expect((await upload.put('', bytes)).json).toMatchObject({ type: 'file', size });
      const download = await link(owner, `input/a b/${size}`);
      expect((await download.get()).bytes.equals(bytes)).toBe(true);
      if (size > 0) expect((await download.get('', { Range: 'bytes=-10' })).bytes).toEqual(bytes.subarray(-10));
    }
    const { headers } = await owner.get(`/files/input/a%20b/${9 * 2 ** 20}`);
    const blob = Buffer.from(await (await fetch(headers.get('location'))).arrayBuffer());
    expect(blob.length).toBe(9 * 2 ** 20);
    const { registry, cache } = one.gateway;
    const recorded = await cache.using(await registry.find('acme', 'task'), ({ core, store }) =>
      core.read(async () => store.blobs.of((await store.entryAt(`/input/a b/${9 * 2 ** 20}`)).ino)),
    );
    expect(recorded.sha256).toBe(createHash('sha256').update(blob).digest('hex'));
  });

  test('an upload that is cut off or past the quota leaves no file, no blob and no quota used', async () => {
    const running = await start({ settings });
    const owner = await running.workspace('task', { policy: { quotas: [{ bytes: 500_000 }] } });
    const upload = await link(owner, 'input/data', 'PUT');
    const used = async () => (await owner.get()).json.quotas.find(({ prefix }) => prefix === '/').usedBytes;
    expect((await upload.put('', Buffer.alloc(600_000))).status).toBe(507);
    const sending = request(upload.url, { method: 'PUT', headers: { 'Content-Length': 400_000 } });
    sending.write(Buffer.alloc(200_000));
    await expect.poll(used, { timeout: 60_000 }).toBe(400_000);
    await once(sending.destroy(), 'error');
    await expect.poll(used, { timeout: 60_000 }).toBe(0);
    await expect.poll(() => collect(running.gateway.blobs.list('acme/')), { timeout: 60_000 }).toEqual([]);
    expect((await owner.get('/stat/input/data')).status).toBe(404);
  });
});

test('a link that is altered, expired, or used for another file, method or size is refused', async () => {
  const owner = await (await testGateway({ settings })).workspace();
  await owner.put('/files/output/a', 'public');
  await owner.put('/files/output/b', 'secret');
  const [a, b] = [await link(owner, 'output/a', 'GET', { ttl: '1m' }), await link(owner, 'output/b')];
  const upload = await link(owner, 'input/c', 'PUT', { maxBytes: 10 });
  const grantOf = ({ url }) => new URL(url).searchParams.get('grant');
  const forged = Buffer.from(Buffer.from(grantOf(a), 'base64url').toString().replace('/output/a', '/output/b'));
  for (const url of [
    a.url.replace('/links/a?', '/links/b?'),
    a.url.replace(grantOf(a), grantOf(b)),
    a.url.replace(grantOf(a), forged.toString('base64url')),
    a.url.slice(0, -1),
    a.url.split('?')[0],
    a.url.replace('/links/a?', '/blobs?'),
    upload.url,
  ])
    expect((await caller(url).get()).status, url).toBe(403);
  expect([(await a.put('', 'x')).status, (await a.delete()).status]).toEqual([403, 404]);
  expect((await upload.put('', 'eleven byte')).json).toMatchObject({ status: 413, code: 'EFBIG' });
  expect((await upload.put('', ReadableStream.from([Buffer.alloc(6), Buffer.alloc(6)]))).status).toBe(413);
  expect((await owner.get('/stat/input/c')).status).toBe(404);
  expect((await upload.put('', 'ten bytes!')).status).toBe(200);
  expect((await a.get()).text).toBe('public');
  later(61_000);
  expect((await a.get()).json.detail).toContain('expired');

  for (const body of [
    { path: 'output/a', method: 'GET', ttl: '8d' },
    { path: 'output/a', method: 'GET', filename: 'a\r\nSet-Cookie: x' },
    { path: 'output/a', method: 'GET', maxBytes: 1 },
    { path: 'output/a', method: 'DELETE' },
    { path: '../a', method: 'PUT' },
  ])
    expect((await owner.post('/links', body)).status).toBe(400);
  expect((await owner.post('/links', { path: 'output/none', method: 'GET' })).status).toBe(404);
});

test("a link has its maker's rights, and ends with its token or workspace", async () => {
  const acme = await (await testGateway()).tenant();
  const owner = await makeWorkspace(acme);
  const { id, token } = (await owner.post('/tokens', { agent: 'coder', ttl: '1m' })).json;
  const agent = caller(owner.url, token);
  await owner.put('/files/input/task', 'do it');
  expect((await (await link(agent, 'input/task', 'PUT')).put('', 'no')).status).toBe(403);
  expect((await (await link(agent, 'output/result', 'PUT')).put('', 'done')).status).toBe(200);
  expect((await (await link(agent, 'output/result')).get()).status).toBe(403);
  expect((await owner.get('/audit?op=write&agent=coder')).json.events).toContainEqual(
    expect.objectContaining({ path: '/output/result', outcome: 'ok' }),
  );
  const { expiresAt } = (await agent.post('/links', { path: 'input/task', method: 'GET' })).json;
  expect(Date.parse(expiresAt) - Date.now()).toBeLessThanOrEqual(60_000);

  const [agents, owners] = [await link(agent, 'input/task'), await link(owner, 'input/task')];
  expect((await agents.get()).text).toBe('do it');
  await owner.delete(`/tokens/${id}`);
  expect([(await agents.get()).status, (await owners.get()).status]).toEqual([403, 200]);
  await owner.delete('?force');
  await (await makeWorkspace(acme)).put('/files/input/task', "another's");
  expect((await owners.get()).status).toBe(403);
});

test('an agent can turn a link neither to another file nor to a directory', async () => {
  const owner = await (await testGateway()).workspace();
  const agent = await owner.agent();
  await owner.put('/files/input/private', 'private');
  await agent.put('/files/artifacts/chart', 'chart');
  const [download, upload] = [await link(owner, 'artifacts/chart'), await link(owner, 'artifacts/chart', 'PUT')];
  await agent.delete('/files/artifacts/chart');
  await agent.post('/ops', { op: 'symlink', path: '/artifacts/chart', target: '../input/private' });
  expect([(await download.get()).status, (await upload.put('', 'x')).status]).toEqual([403, 403]);
  await agent.delete('/files/artifacts/chart');
  await agent.put('/files/artifacts/chart/inside', 'x');
  expect((await download.get()).json.code).toBe('EISDIR');
});

test('only an image is shown, and any name is safe in a header', async () => {
  const owner = await (await testGateway()).workspace();
  const served = async (name, more) => {
    await owner.put(`/files/output/${encodeURIComponent(name)}`, 'x');
    const { headers } = await (await link(owner, `output/${name}`, 'GET', more)).get();
    expect(headers.get('content-security-policy')).toContain('sandbox');
    return [headers.get('content-type'), headers.get('content-disposition')];
  };
  expect(await served('a.PNG')).toEqual(['image/png', 'inline; filename="a.PNG"']);
  expect(await served('a.svg')).toEqual(['image/svg+xml', 'attachment; filename="a.svg"']);
  expect(await served('a.html')).toEqual(['application/octet-stream', 'attachment; filename="a.html"']);
  expect(await served('b.png', { filename: 'Größe.html' })).toEqual([
    'image/png',
    `attachment; filename="Gr__e.html"; filename*=UTF-8''Gr%C3%B6%C3%9Fe.html`,
  ]);
  expect((await served('a"\r\n\\\u202e.exe'))[1]).toBe('attachment; filename="a\\"____.exe"');
});

test('a directory is a zip of its finished files, under names that stay inside', async () => {
  const owner = await (await testGateway({ settings })).workspace();
  const agent = await owner.agent();
  const large = randomBytes(3_000_000);
  await (await link(agent, 'output/large', 'PUT')).put('', large);
  for (const name of ['charts/%C3%A4.png', '..%5C..%5Cevil', 'C:evil', 'odd%FF', 'odd%25FF', 'draft.tmp'])
    await agent.put(`/files/output/${name}`, 'x');
  await agent.put('/files/output/empty', '');
  await owner.post('/ops', { op: 'symlink', path: '/output/passwd', target: '/etc/passwd' });
  const run = (await agent.post('/runs', { command: ['job'] })).json.id;
  await agent.put('/files/output/half', 'h', { 'Sluice-Run': run });
  await agent.post(`/runs/${run}/end`, { exitCode: 1 });

  const { bytes, headers } = await owner.get('/archive/output');
  expect(headers.get('content-disposition')).toBe('attachment; filename="output.zip"');
  const { large: zipped, ...files } = unzip(bytes);
  expect(zipped === large.toString('latin1')).toBe(true);
  expect(files).toEqual({
    '..%5C..%5Cevil': 'x',
    'C%3Aevil': 'x',
    'charts/ä.png': 'x',
    empty: '',
    'odd%FF': 'x',
    'odd%FF (2)': 'x',
    'LEFT-OUT.txt': expect.stringMatching(
      /^draft.tmp: it is a temp.*\nhalf: its run ended with status 1\npasswd: .*\n$/,
    ),
  });
  expect((await (await link(owner, 'output/half')).get()).json).toMatchObject({ status: 409, code: 'EBUSY' });
  expect((await (await link(owner, 'output/half', 'GET', { partial: true })).get()).text).toBe('h');
  expect(unzip((await owner.get('/archive/output?partial')).bytes).half).toBe('h');
  expect(unzip((await (await link(owner, 'output/charts')).get()).bytes)).toEqual({ 'ä.png': 'x' });
  expect(unzip((await owner.get('/archive/scratch')).bytes)).toEqual({});
  expect([(await owner.get('/archive/output/empty')).status, (await owner.get('/archive/none')).status]).toEqual([
    409, 404,
  ]);
});

test("an agent's zip has only what it may read", async () => {
  const owner = await (await testGateway()).workspace();
  await owner.put('/files/input/task', 'do it');
  await owner.put('/files/output/secret', 'the secret');
  const agent = await owner.agent();
  expect(unzip((await agent.get('/archive/')).bytes)).toEqual({
    'input/task': 'do it',
    'LEFT-OUT.txt': 'output: it may not be read\n',
  });
});

test('a zip whose file changes while it is sent is cut off', async () => {
  const owner = await (await testGateway()).workspace();
  for (let i = 0; i < 5; i++) await owner.put('/files/artifacts/log?append', randomBytes(8_000_000));
  const answer = await fetch(`${owner.url}/archive/artifacts`, { headers: { Authorization: `Bearer ${owner.token}` } });
  const reader = answer.body.getReader();
  await reader.read();
  await owner.put('/files/artifacts/log?append', 'more');
  reader.releaseLock();
  await expect(collect(answer.body)).rejects.toThrow('terminated');
});

test('only the pages of named origins may call the gateway', async () => {
  const allowedFor = async (who, Origin) => {
    const asked = { Origin, 'Access-Control-Request-Method': 'PUT', 'Access-Control-Request-Headers': 'authorization' };
    const answers = [
      await caller(who.url).send('OPTIONS', '/files/input/a', undefined, asked),
      await who.put('/files/input/a', 'x', { Origin }),
      await caller(who.url).get('', { Origin }),
    ];
    return answers.map(({ headers }) => headers.get('access-control-allow-origin'));
  };
  const owner = await (await testGateway({ settings: { corsOrigins: [APP] } })).workspace();
  expect(await allowedFor(owner, APP)).toEqual([APP, APP, APP]);
  for (const other of [`${APP}.evil.test`, 'null']) expect(await allowedFor(owner, other)).toEqual([null, null, null]);
  expect(await allowedFor(await (await testGateway()).workspace(), APP)).toEqual([null, null, null]);
});

test('a zip has a file that was replaced before its turn, and names one that was deleted', async () => {
  const owner = await (await testGateway()).workspace();
  for (let i = 0; i < 5; i++) await owner.put('/files/artifacts/a?append', randomBytes(8_000_000));
  for (const name of 'bc') await owner.put(`/files/artifacts/${name}`, 'old');
  const answer = await fetch(`${owner.url}/archive/artifacts`, { headers: { Authorization: `Bearer ${owner.token}` } });
  await owner.put('/files/artifacts/b', 'newer');
  await owner.delete('/files/artifacts/c');
  expect(unzip(Buffer.from(await answer.arrayBuffer()), 'a')).toEqual({
    b: 'newer',
    'LEFT-OUT.txt': 'c: it was deleted while the archive was made\n',
  });
});
