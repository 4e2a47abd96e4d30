import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { get } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../src/client/index.js';
import { makeWorkspace, subscribe, testGateway } from '../support/gateway.js';

const MIB = 2 ** 20;
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const MCP = { 'Content-Type': 'application/json', Accept: 'application/json, text/event-stream' };

async function callTool(who, name, args) {
  const message = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } };
  return (await who.post('/mcp', message, MCP)).json.result.content[0].text;
}

async function upload(owner, path, bytes, headers = {}) {
  const request = () => owner.post('/uploads', { path, size: bytes.length, sha256: sha256(bytes) }, headers);
  const { id, url } = (await request()).json;
  await fetch(url, { method: 'PUT', body: bytes });
  expect((await owner.post(`/uploads/${id}/commit`)).status).toBe(200);
  return { id, request };
}

test('a tenant that keeps workspaces busy or subscribes to them leaves room for another', async () => {
  const { tenant, gateway } = await testGateway({ settings: { maxOpen: 8 } });
  const [acme, rival] = [await tenant('acme'), await makeWorkspace(await tenant('rival'))];
  const owners = [];
  for (const id of 'abcdefg') owners.push(await makeWorkspace(acme, id));
  const subscriptions = [];
  for (const owner of owners.slice(0, 3)) subscriptions.push(await subscribe(owner));
  expect((await owners[3].get('/events')).json).toMatchObject({
    status: 429,
    detail: expect.stringContaining('share'),
  });
  const leases = [];
  for (const id of 'def') leases.push(await gateway.cache.acquire(await gateway.registry.find('acme', id)));
  const refused = await owners[6].get();
  expect([refused.status, refused.headers.get('retry-after'), (await owners[5].get()).status]).toEqual([429, '1', 200]);

  const heard = await subscribe(rival);
  await rival.put('/files/scratch/f', 'x');
  expect(await heard.next()).toMatchObject({ path: '/scratch/f' });

  for (const { release } of leases) release();
  for (const { cancel } of [heard, ...subscriptions]) await cancel();
  await vi.waitFor(async () => expect((await owners[6].get()).status).toBe(200));
  await (await subscribe(owners[6])).cancel();
});

test('a download that is cut, or whose file changes, ends without a word outside the log', async () => {
  const printed = ['error', 'info'].map((level) => vi.spyOn(console, level));
  onTestFinished(() => void vi.restoreAllMocks());
  const { workspace, log } = await testGateway();
  const owner = await workspace();
  await upload(owner, '/scratch/blob', Buffer.from(randomBytes(12 * MIB).toString('hex')));
  const signed = (await owner.get('/files/scratch/blob')).headers.get('location');
  const through = `${owner.url}/files/scratch/blob?redirect=false`;
  const begin = async (url, more = {}) =>
    (await once(get(url, { headers: { Authorization: `Bearer ${owner.token}`, ...more } }), 'response'))[0];
  for (const [url, more] of [[signed], [through], [through, { 'Accept-Encoding': 'gzip' }]]) {
    const response = await begin(url, more);
    await once(response, 'data');
    response.destroy();
  }
  const overtaken = await begin(through);
  await owner.put('/files/scratch/blob?append', 'more');
  await expect(overtaken.toArray()).rejects.toThrow('aborted');
  expect(printed.flatMap((spy) => spy.mock.calls)).toEqual([]);
  expect(log.map((line) => JSON.parse(line)).filter(({ msg }) => msg !== 'request')).toMatchObject([
    { code: 'ESTALE', msg: 'an answer was cut short' },
  ]);
});

test('an upload request that is repeated after its commit is answered as done', async () => {
  const owner = await (await testGateway()).workspace();
  const { id, request } = await upload(owner, '/scratch/f', Buffer.from('bytes'), { 'Idempotency-Key': 'k' });
  expect(await request()).toMatchObject({ status: 201, json: { id, done: true } });
  expect((await owner.get()).json.quotas.find(({ prefix }) => prefix === '/scratch').usedBytes).toBe(5);
});

test("the client sends a part again after S3's 400 for a stalled body, and after no other 400", async () => {
  const owner = await (await testGateway({ settings: { largeFileBytes: 10 } })).workspace();
  function writeAfter(code) {
    const answers = [`<Error><Code>${code}</Code></Error>`];
    const failing = async (url, init) =>
      url.includes('/v1/blobs') && answers.length > 0
        ? new Response(answers.pop(), { status: 400, headers: { 'content-type': 'application/xml' } })
        : fetch(url, init);
    return connect(owner.url, { token: owner.token, fetch: failing }).fs.writeFile('/scratch/f', Buffer.alloc(2 * MIB));
  }
  await expect(writeAfter('BadDigest')).rejects.toThrow('400');
  await writeAfter('RequestTimeout');
  expect((await owner.get('/stat/scratch/f')).json.size).toBe(2 * MIB);
});

test("MCP's tools reach the exchange area, under its own rules and in its own log", async () => {
  const acme = await (await testGateway()).tenant();
  const rules = [{ prefix: '/workspace', ops: ['read', 'list', 'create', 'write'] }];
  const hub = await makeWorkspace(acme, 'hub', { policy: { rules } });
  const owner = await makeWorkspace(acme, 'task', { exchange: 'hub' });
  const ann = await owner.agent('ann');
  await callTool(ann, 'write_file', { path: '/workspace/shared/notes/a.md', content: 'one' });
  await callTool(ann, 'write_file', { path: 'scratch/b.md', content: 'two' });
  await callTool(ann, 'edit', { path: 'shared/notes/a.md', old_text: 'one', new_text: 'two' });
  await callTool(ann, 'rename', { from: '/shared/notes/a.md', to: '/shared/notes/c.md' });
  expect((await hub.get('/files/notes/c.md')).text).toBe('two');
  expect(await callTool(ann, 'read_file', { path: '/shared/notes/c.md' })).toBe('two');
  expect(await callTool(ann, 'readdir', { path: '/' })).toMatch(/scratch\/\nshared\/$/);
  expect(await callTool(ann, 'grep', { pattern: 'two' })).toBe('/scratch/b.md:1:two\n/shared/notes/c.md:1:two');
  expect(await callTool(ann, 'glob', { pattern: '*.md', path: '/shared/notes' })).toBe('/shared/notes/c.md');
  expect(await callTool(ann, 'access', { path: '/shared/notes/c.md' })).toBe('{"exists":true}');
  expect(await callTool(ann, 'rename', { from: '/scratch/b.md', to: '/shared/b.md' })).toContain('another workspace');
  for (const who of [ann, owner])
    expect(await callTool(who, 'remove', { path: '/shared/notes/c.md' })).toMatch(/^EACCES.*'\/shared\/notes\/c.md'/);
  expect((await hub.get('/audit?denied')).json.events.map(({ agent }) => agent)).toEqual([
    'task/ann',
    'task/tenant/agent',
  ]);
});

test("a newer MCP client's probe gets the 400 that sends it back to the handshake", async () => {
  const owner = await (await testGateway()).workspace();
  const probe = { jsonrpc: '2.0', id: 1, method: 'server/discover' };
  expect(await owner.post('/mcp', probe, { ...MCP, 'MCP-Protocol-Version': '2026-07-28' })).toMatchObject({
    status: 400,
    json: { error: { code: -32000, message: expect.stringContaining('2025-11-25') } },
  });
});

test("MCP tells a resource that is missing from a failure of the server's own", async () => {
  const owner = await (await testGateway()).workspace('task', { policy: { toolCallBytes: 1000 } });
  const message = { jsonrpc: '2.0', id: 1, method: 'resources/read', params: { uri: 'file:///scratch/none' } };
  const codes = [];
  for (let i = 0; i < 5; i++) codes.push((await owner.post('/mcp', message, MCP)).json.error.code);
  expect([...new Set(codes)]).toEqual([-32002, -32603]);
});

test('a list of tool calls that would pass 32 MiB is refused, and a shorter one is given', async () => {
  const owner = await (await testGateway()).workspace();
  for (let i = 0; i < 5; i++) await owner.post('/tools', { name: 't', parameters: 'p'.repeat(7 * MIB) });
  for (const query of ['', 'name=t'])
    expect((await owner.get(`/tools?${query}`)).json).toMatchObject({ status: 413, cures: ['Give a lower limit.'] });
  expect((await owner.get('/tools?name=t&limit=1')).json.calls.map(({ id }) => id)).toEqual([5]);
});

test('a page, a lease, a key and an upload just past their limits are refused', async () => {
  const owner = await (await testGateway()).workspace();
  const announce = (more) => owner.post('/uploads', { path: '/scratch/f', sha256: sha256(''), ...more });
  const answers = [
    await owner.get('/list/scratch?limit=10001'),
    await owner.put('/locks/scratch/f', { ttl: 3601 }),
    await owner.put('/files/scratch/f', '', { 'Idempotency-Key': 'k'.repeat(256) }),
    await owner.get('', { Padding: 'p'.repeat(16_384) }),
    await announce({ size: 5 * 2 ** 30 + 1 }),
    await announce({ size: 5 * MIB * 10_000 + 1, partBytes: 5 * MIB }),
    await announce({ size: 5 * 2 ** 40 + 1, partBytes: 2 ** 30 }),
    await announce({ size: 1, partBytes: 5 * MIB - 1 }),
  ];
  expect(answers.map(({ status }) => status)).toEqual([400, 400, 400, 431, 413, 413, 400, 400]);
});
