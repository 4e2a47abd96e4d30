import { expect, test, vi } from 'vitest';
import { makeWorkspace, subscribe, testGateway } from '../support/gateway.js';

const ALL = ['read', 'write', 'create', 'delete', 'list'];
const open = async (terms = {}) => (await testGateway()).workspace('task', terms);

async function callTool(who, name, args) {
  const message = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } };
  const headers = { 'Content-Type': 'application/json', Accept: 'application/json, text/event-stream' };
  const { isError, content } = (await who.post('/mcp', message, headers)).json.result;
  return { isError, text: content[0].text };
}

test("an agent with a home changes only that, and reads the others'", async () => {
  const owner = await open();
  const [ann, bob] = [
    await owner.agent('ann', { home: '/artifacts/ann' }),
    await owner.agent('bob', { home: '/workspace/artifacts/bob' }),
  ];
  expect((await ann.put('/files/artifacts/ann/plan', 'mine')).status).toBe(200);
  expect((await bob.get('/files/artifacts/ann/plan')).text).toBe('mine');
  expect((await bob.post('/ops', { op: 'symlink', path: '/artifacts/bob/way', target: '../ann/plan' })).status).toBe(
    200,
  );
  const refused = [
    await bob.put('/files/artifacts/ann/plan', 'x'),
    await bob.put('/files/artifacts/bob/way', 'x'),
    await bob.put('/files/artifacts/bobby', 'x'),
    await bob.delete('/files/artifacts/ann/plan'),
    await bob.post('/ops', { op: 'rename', path: '/artifacts/ann', to: '/artifacts/bob/ann' }),
    await bob.post('/ops', { op: 'link', path: '/artifacts/bob/h', target: '/artifacts/ann/plan' }),
  ];
  expect(refused.map(({ status }) => status)).toEqual(refused.map(() => 403));
  expect(await callTool(bob, 'write_file', { path: '/artifacts/ann/plan', content: 'x' })).toMatchObject({
    isError: true,
  });
  expect((await callTool(bob, 'read_file', { path: '/workspace/artifacts/ann/plan' })).text).toContain('mine');
  expect((await owner.post('/tokens', { agent: 'bob' })).status).toBe(409);
});

test('a lock keeps others from a file by every route, until it is released or runs out', async () => {
  const owner = await open();
  const [ann, bob] = [await owner.agent('ann'), await owner.agent('bob')];
  const takers = await Promise.all([ann, bob].map((who) => who.put('/locks/artifacts/d/f', { ttl: '10m' })));
  expect(takers.map(({ status }) => status).sort()).toEqual([200, 423]);
  const [holder, other] = takers[0].status === 200 ? [ann, bob] : [bob, ann];
  expect((await holder.put('/files/artifacts/d/f', 'held')).status).toBe(200);
  await other.post('/ops', { op: 'symlink', path: '/artifacts/way', target: 'd/f' });
  const refused = [
    await other.put('/files/artifacts/d/f', 'x'),
    await other.put('/files/artifacts/d/f', Buffer.alloc(2 ** 21)),
    await other.put('/files/artifacts/way?append', 'x'),
    await other.delete('/files/artifacts/d?recursive'),
    await other.post('/ops', { op: 'rename', path: '/artifacts/d', to: '/artifacts/e' }),
    await other.delete('/locks/artifacts/d/f'),
    await owner.put('/files/artifacts/d/f', 'x'),
  ];
  expect(refused.map(({ status }) => status)).toEqual(refused.map(() => 423));
  expect((await callTool(other, 'write_file', { path: '/artifacts/d/f', content: 'x' })).text).toContain(
    'holds a lock',
  );
  expect((await other.get('/files/artifacts/d/f')).text).toBe('held');
  expect((await other.put('/locks/input/f')).status).toBe(403);

  await owner.delete('/locks/artifacts/d/f');
  expect((await other.put('/locks/artifacts/d/f', { ttl: '50ms' })).status).toBe(200);
  await vi.waitFor(async () => expect((await holder.put('/files/artifacts/d/f', 'x')).status).toBe(200), 30_000);
});

test('an exchange area shows at /shared, under its own rules and for its own lifetime', async () => {
  const gateway = await testGateway();
  const acme = await gateway.tenant();
  const rules = [{ prefix: '/workspace', ops: ['read', 'list', 'create', 'write'] }];
  const exchange = await makeWorkspace(acme, 'hub', { policy: { rules } });
  const [one, two] = [
    await makeWorkspace(acme, 'one', { exchange: 'hub' }),
    await makeWorkspace(acme, 'two', { exchange: 'hub' }),
  ];
  const [ann, bob] = [await one.agent('ann'), await two.agent('bob')];
  const events = await subscribe(bob, '/shared');
  await ann.put('/files/shared/note', 'hello');
  expect(await events.next()).toMatchObject({ op: 'create', path: '/shared/note' });
  expect((await bob.get('/list/')).json.entries.at(-1)).toMatchObject({ name: 'shared', type: 'directory' });
  expect((await bob.delete('/files/shared/note')).status).toBe(403);
  expect((await ann.post('/ops', { op: 'rename', path: '/shared/note', to: '/scratch/n' })).json.code).toBe('EXDEV');
  expect((await exchange.get('/audit?op=create&path=/note')).json.events).toMatchObject([{ agent: 'one/ann' }]);
  await one.delete();
  expect((await bob.get('/files/shared/note')).text).toBe('hello');

  await exchange.delete('?force');
  await makeWorkspace(acme, 'hub', { policy: { rules } });
  expect((await bob.put('/files/shared/note', 'x')).status).toBe(404);
  expect((await bob.get('/list/')).json.entries.at(-1).name).toBe('scratch');
  expect((await (await gateway.tenant('rival')).post('/v1/workspaces', { id: 'spy', exchange: 'two' })).status).toBe(
    404,
  );
});

test('a subscriber hears of the changes below its prefix that it may know of, and can resume', async () => {
  const rules = [
    { prefix: '/workspace', ops: ALL },
    { glob: '**/.env', ops: [] },
  ];
  const owner = await open({ policy: { rules } });
  const agent = await owner.agent();
  const events = await subscribe(agent, '/artifacts');
  for (const path of ['scratch/elsewhere', 'artifacts/.env', 'artifacts/a']) await owner.put(`/files/${path}`, 'x');
  const first = await events.next();
  expect(first).toMatchObject({ op: 'create', path: '/artifacts/a' });
  await events.cancel();
  await owner.post('/ops', { op: 'rename', path: '/artifacts/a', to: '/artifacts/b' });
  const resumed = await subscribe(agent, '/artifacts', { 'Last-Event-ID': first.seq });
  expect([await resumed.next(), await resumed.next()]).toMatchObject([
    { op: 'write' },
    { op: 'rename', to: '/artifacts/b' },
  ]);
  await owner.delete();
  expect(await resumed.next()).toBeUndefined();
});

test('keys and tool calls are kept, and an agent sees only its own calls', async () => {
  const owner = await open();
  const [ann, bob] = [await owner.agent('ann'), await owner.agent('bob')];
  await ann.put('/kv/plan%2Fstep', { n: 1 });
  await ann.put('/kv/nothing', 'null');
  expect((await bob.get('/kv/plan/step')).json).toEqual({ n: 1 });
  expect(await bob.get('/kv/nothing')).toMatchObject({ status: 200, json: null });
  expect((await bob.get('/kv?prefix=plan')).json.entries).toEqual([{ key: 'plan/step', value: { n: 1 } }]);
  await bob.delete('/kv/nothing');
  expect((await bob.get('/kv/nothing')).json).toMatchObject({ status: 404, code: 'ENODATA' });

  const start = () => ann.post('/tools', { name: 'search', parameters: { q: 1 } }, { 'Idempotency-Key': 'k' });
  const { id } = (await start()).json;
  expect((await start()).json).toEqual({ id });
  expect((await bob.send('PATCH', `/tools/${id}`, { error: 'no' })).status).toBe(404);
  await ann.send('PATCH', `/tools/${id}`, { result: 7 });
  await bob.post('/tools', { name: 'search', startedAt: 10, completedAt: 12, error: 'failed' });
  expect((await ann.get(`/tools/${id}`)).json).toMatchObject({ status: 'success', result: 7 });
  expect((await bob.get('/tools?name=search')).json.calls).toMatchObject([{ error: 'failed', duration_ms: 2000 }]);
  expect((await owner.get('/tools/stats')).json.stats).toMatchObject([{ total_calls: 2, failed: 1 }]);
});

test('a listing of keys that would not fit in memory is refused', async () => {
  const owner = await open();
  const value = JSON.stringify('x'.repeat(3.5 * 2 ** 20));
  for (let i = 0; i < 10; i++) await owner.put(`/kv/big${i}`, value);
  await owner.put('/kv/a', '1');
  expect((await owner.get('/kv')).json).toMatchObject({ status: 413, code: 'EFBIG' });
  expect((await callTool(owner, 'kv_list', {})).text).toContain('32 MiB');
  expect((await owner.get('/kv?prefix=a')).json.entries).toEqual([{ key: 'a', value: 1 }]);
});

test('the owner answers what an agent asks, restores a snapshot, and reads the log in pages', async () => {
  const owner = await open({ policy: { rules: [{ prefix: '/workspace', ops: ALL, ask: ['delete'] }] } });
  const agent = await owner.agent();
  await agent.put('/files/artifacts/f', 'kept');
  expect((await owner.post('/snapshots', { name: 'before' })).json).toMatchObject({ name: 'before' });
  for (const [answer, status] of [
    ['deny', 403],
    ['approve', 204],
  ]) {
    const deleting = agent.delete('/files/artifacts/f', { 'Idempotency-Key': 'k' });
    const { id } = await vi.waitUntil(async () => (await owner.get('/approvals')).json.approvals[0], 30_000);
    await owner.post(`/approvals/${id}`, { answer });
    expect((await deleting).status).toBe(status);
  }
  for (const _attempt of [1, 2]) await owner.post('/snapshots/before/restore', undefined, { 'Idempotency-Key': 'r' });
  expect((await agent.get('/files/artifacts/f')).text).toBe('kept');
  await owner.delete('/snapshots/before');
  expect((await owner.get('/snapshots')).json.snapshots).toMatchObject([{ kind: 'restore' }]);
  const { events, next } = (await owner.get('/audit?limit=2')).json;
  const rest = (await owner.get(`/audit?after=${next}`)).json.events;
  expect((await owner.get('/audit/verify')).json).toMatchObject({ ok: true, events: events.length + rest.length });
});

test("an open file's right to read doesn't pass to another file that its run appends to", async () => {
  const owner = await (await testGateway()).workspace();
  await owner.put('/files/output/other', 'the secret');
  const agent = await owner.agent();
  const run = (await agent.post('/runs', {})).json.id;
  const { etag } = (await agent.put('/files/scratch/own', 'x')).json;
  const file = { number: 1, path: '/scratch/own', read: true, write: true, etag };
  expect((await agent.post(`/runs/${run}/open`, file)).status).toBe(200);
  const headers = { 'Sluice-Run': run, 'Sluice-Files': '1' };
  expect((await agent.put('/files/output/other?append', '', headers)).status).toBe(200);
  expect((await agent.get('/files/output/other', headers)).status).toBe(403);
});

test("what a failed run wrote with the tenant's token is unfinished too", async () => {
  const owner = await (await testGateway()).workspace();
  for (const exitCode of [0, 1]) {
    const run = (await owner.post('/runs', { command: ['job'] })).json.id;
    await owner.put(`/files/output/of-${exitCode}?append`, 'x', { 'Sluice-Run': run });
    await owner.post(`/runs/${run}/end`, { exitCode });
  }
  expect((await owner.get('/extract')).json).toMatchObject({
    files: [{ path: '/output/of-0' }],
    skipped: [{ path: '/output/of-1', cure: 'partial' }],
  });
});
