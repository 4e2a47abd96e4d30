import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { request } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { makeWorkspace, testGateway } from '../support/gateway.js';

const MIB = 2 ** 20;
const MCP = { 'Content-Type': 'application/json', Accept: 'application/json, text/event-stream' };
const copy = (path, to) => ({ op: 'copy', path, to, recursive: true });
const toolCall = (name, args) => ({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } });

test('long work lets the event loop turn, and stays whole', async () => {
  const { workspace, gateway } = await testGateway();
  const owner = await workspace();
  const agent = await owner.agent();
  const names = Array.from({ length: 300 }, (_, i) => `f${i}`);
  const { opened, release } = await gateway.cache.acquire(await gateway.registry.find('acme', 'task'));
  onTestFinished(release);
  await opened.workspace.transaction(async ({ fs }) => {
    for (const name of names) await fs.writeFile(`/scratch/tree/${name}`, name);
  });
  await owner.post('/snapshots', { name: 'before' });

  // On this clock time passes only by being asked for, so the count of turns says nothing of the machine's speed.
  let [time, turns, mostAsked, asked, isCounting] = [performance.now(), 0, 0, 0, true];
  performance.now = () => {
    mostAsked = Math.max(mostAsked, ++asked);
    time += 0.1;
    return time;
  };
  const { driver } = opened.store.transactor;
  const transaction = driver.transaction.bind(driver);
  let isInTransaction = false;
  driver.transaction = (write, work) =>
    transaction(write, (tables) => {
      isInTransaction = true;
      return work(tables).finally(() => (isInTransaction = false));
    });
  (function count() {
    [turns, asked] = [turns + Number(isInTransaction), 0];
    if (isCounting) setImmediate(count);
  })();
  onTestFinished(() => {
    isCounting = false;
    delete performance.now;
  });

  const works = {
    copy: () => agent.post('/ops', copy('/scratch/tree', '/output/tree')),
    list: () => agent.get('/list/scratch/tree'),
    search: () => agent.post('/mcp', toolCall('grep', { pattern: 'none', path: '/scratch' }), MCP),
    move: () => agent.post('/ops', { op: 'rename', path: '/scratch/tree', to: '/artifacts/tree' }),
    delete: () => agent.delete('/files/artifacts/tree?recursive'),
    restore: () => owner.post('/snapshots/before/restore'),
  };
  for (const [name, work] of Object.entries(works)) {
    turns = 0;
    expect((await work()).status, name).toBeLessThan(300);
    expect(turns, name).toBeGreaterThan(10);
  }
  expect(mostAsked).toBeLessThan(100);
  expect((await owner.get('/list/scratch/tree')).json.entries.map(({ name }) => name)).toEqual(names.toSorted());
  expect((await owner.get('/list/output')).json.entries).toEqual([]);
  expect((await owner.get('/audit/verify')).json.ok).toBe(true);
});

test('a copy that fails after it has paused leaves nothing', async () => {
  const { workspace, gateway } = await testGateway();
  const owner = await workspace('task', { policy: { quotas: [{ prefix: '/workspace/artifacts', bytes: '12MiB' }] } });
  for (const name of 'abc') await owner.put(`/files/scratch/tree/${name}`, randomBytes(5 * MIB));
  expect((await owner.post('/ops', copy('/scratch/tree', '/artifacts/tree'))).status).toBe(507);
  expect((await owner.get('/list/artifacts')).json.entries).toEqual([]);
  const record = await gateway.registry.find('acme', 'task');
  await gateway.cache.using(record, async ({ core, store }) =>
    expect(await core.read(() => store.tree.inodes.holds.held())).toEqual([]),
  );
  expect((await owner.delete('/files/scratch/tree?recursive')).status).toBe(204);
});

/** An append, whose body is kept in memory, sent but for its last byte. */
function slowBody({ url, token }, name, bytes) {
  const headers = { Authorization: `Bearer ${token}`, 'Content-Length': bytes.length };
  const sending = request(`${url}/files/scratch/${name}?append`, { method: 'PUT', headers, agent: false });
  const answer = once(sending, 'response').then(([response]) => response.resume());
  answer.catch(() => {});
  sending.on('error', () => {}).write(bytes.subarray(0, -1));
  onTestFinished(() => void sending.destroy());
  return { sending, answer, finish: () => sending.end(bytes.subarray(-1)) && answer };
}

async function withFullShare(settings = {}) {
  const started = await testGateway({ settings: { bodyMemoryBytes: 8 * MIB, largeFileBytes: MIB, ...settings } });
  const owner = await started.workspace();
  const { bodies } = started.gateway;
  const bytes = randomBytes(MIB);
  const slow = [...'abcde'].map((name) => slowBody(owner, name, bytes));
  await vi.waitFor(() => expect([bodies.used, bodies.waiters.size]).toEqual([2 * MIB, 3]), 10_000);
  return { ...started, owner, bodies, bytes, slow };
}

test("a tenant's slow bodies take only its share of memory, and the rest wait for their turn", async () => {
  const { tenant, owner, bodies, bytes, slow } = await withFullShare();
  const rival = await makeWorkspace(await tenant('rival'));
  expect((await rival.put('/files/scratch/large', bytes)).status).toBe(200);
  expect((await owner.put('/files/scratch/small', 'x')).status).toBe(200);

  for (const { statusCode } of await Promise.all(slow.map(({ finish }) => finish()))) expect(statusCode).toBe(200);
  for (const name of 'abcde') expect((await owner.get(`/files/scratch/${name}`)).bytes.equals(bytes)).toBe(true);
  await vi.waitFor(() => expect(bodies.used).toBe(0), 10_000);
});

test('bodies whose senders go away give their memory back', async () => {
  const { bodies, slow } = await withFullShare();
  for (const { sending } of slow) sending.destroy();
  await vi.waitFor(() => expect([bodies.used, bodies.waiters.size]).toEqual([0, 0]), 10_000);
});

test('a body that finds no room in time is told to try again', async () => {
  const { workspace, gateway } = await testGateway({ settings: { silenceMs: 500 } });
  const owner = await workspace();
  const giveBack = await gateway.bodies.take('acme', 64 * MIB, new AbortController().signal);
  const refused = await owner.put('/files/scratch/f', randomBytes(100_000));
  expect([refused.status, refused.headers.get('retry-after'), refused.json.code]).toEqual([429, '1', 'EAGAIN']);
  giveBack();
  expect((await owner.put('/files/scratch/f', randomBytes(100_000))).status).toBe(200);
});

test("MCP is served to programs and the gateway's own pages, and to no other origin", async () => {
  const { workspace, url } = await testGateway({ settings: { publicUrl: 'https://files.example.invalid/sluice' } });
  const agent = await (await workspace()).agent();
  const write = (headers) =>
    agent.post('/mcp', toolCall('write_file', { path: '/scratch/f', content: 'x' }), { ...MCP, ...headers });
  for (const Origin of [
    'https://other.example.invalid',
    'http://files.example.invalid',
    'http://localhost:1',
    'null',
  ]) {
    expect((await write({ Origin })).json, Origin).toMatchObject({ status: 403, code: 'EACCES' });
    expect((await agent.get('/mcp', { Origin })).status).toBe(403);
  }
  const rebound = { Host: 'other.example.invalid', Origin: 'http://other.example.invalid' };
  const headers = { ...MCP, ...rebound, Authorization: `Bearer ${agent.token}` };
  const [answer] = await once(request(`${agent.url}/mcp`, { method: 'POST', headers }).end('{}'), 'response');
  expect(answer.resume().statusCode).toBe(403);
  expect((await agent.get('/stat/scratch/f')).status).toBe(404);
  for (const own of [{}, { Origin: url }, { Origin: 'https://files.example.invalid' }])
    expect((await write(own)).status).toBe(200);
});

test.each([
  ['plain', {}],
  ['encrypted', { key: 'a'.repeat(64) }],
])("large changes reach the workspace's own file from another thread: %s", async (_, options) => {
  const { workspace, gateway } = await testGateway(options);
  const owner = await workspace();
  const bytes = randomBytes(6 * MIB);
  for (const name of 'abc') await owner.put(`/files/scratch/tree/${name}`, bytes);
  const { path } = gateway.storage.locate(await gateway.registry.find('acme', 'task'));
  expect((await owner.post('/ops', copy('/scratch/tree', '/scratch/copy'))).status).toBe(200);
  await vi.waitFor(() => expect(statSync(path).size).toBeGreaterThan(30 * MIB), 10_000);
  expect((await owner.put('/files/scratch/after', 'x')).status).toBe(200);
  expect((await owner.get('/files/scratch/copy/c')).bytes.equals(bytes)).toBe(true);
});
