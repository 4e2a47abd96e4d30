import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sweep } from '../../src/server/gateway/sweep.js';
import { sqliteSql } from '../../src/server/gateway/tenants/sql.js';
import { fails, succeeds } from '../support/expectations.js';
import { caller, later, makeWorkspace, spawnGateway, subscribe, testGateway } from '../support/gateway.js';
import { makeProject } from '../support/sluice.js';

const filesIn = (data) =>
  readdirSync(join(data, 'workspaces'), { recursive: true }).filter((name) => name.includes('.db'));

test('the command serves with nothing else installed, and on SIGTERM finishes the write under way', async () => {
  const project = makeProject();
  const data = ['--data', join(project.root, 'gateway')];
  const [server, printed] = await Promise.all([
    spawnGateway(project, data),
    succeeds(project.sluice(['token', 'create', '--tenant', 'acme', ...data])),
  ]);
  expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  expect(printed).toMatch(/^sluice_[\w-]{43}\n$/);
  const owner = await makeWorkspace(caller(server.url, printed.trim()));
  const events = await subscribe(owner, '/input');
  const { port, pathname } = new URL(owner.url);
  const spareEnded = once(connect(Number(port), '127.0.0.1'), 'close');
  const socket = connect(Number(port), '127.0.0.1');
  const head = `Host: x\r\nAuthorization: Bearer ${owner.token}\r\nContent-Length: 4\r\nExpect: 100-continue`;
  socket.write(`PUT ${pathname}/files/scratch/f HTTP/1.1\r\n${head}\r\n\r\n`);
  await once(socket, 'data');

  const [, tokens, refusal] = await Promise.all([
    succeeds(project.sluice(['tenant', 'set', 'acme', '--bytes', '1TiB', ...data])),
    succeeds(project.sluice(['token', 'list', '--json', ...data])).then(JSON.parse),
    fails(project.sluice(['serve', 'http', '--port', port, ...data])),
  ]);
  expect(refusal).toContain('Choose another --port');
  await succeeds(project.sluice(['token', 'revoke', tokens[0].id, ...data]));
  expect((await owner.get()).status).toBe(401);

  server.child.kill('SIGTERM');
  expect(await events.next()).toBeUndefined();
  await spareEnded;
  socket.write('done');
  expect(String((await once(socket, 'data'))[0])).toContain('200 OK');
  const { status, stderr } = await server.finished;
  expect(status).toBe(0);
  expect(
    stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).msg),
  ).toContain('stopping');
  expect(filesIn(data[1])).toEqual([expect.stringMatching(/\.db$/)]);
  expect(await succeeds(project.sluice(['tenant', 'list', ...data]))).toMatch(/acme +1 +11 GiB of 1 TiB/);
});

test('only so many workspaces stay open, and one that is in use is never closed', async () => {
  const { tenant, gateway } = await testGateway({ settings: { maxOpen: 2 } });
  const acme = await tenant();
  const owners = [];
  for (const id of 'abcd') owners.push(await makeWorkspace(acme, id));
  const events = await subscribe(owners[0]);
  for (const owner of [...owners.slice(1), ...owners.slice(1)]) {
    expect((await owner.put('/files/scratch/f?append', 'x')).status).toBe(200);
    expect(gateway.cache.size).toBe(2);
  }
  await owners[0].put('/files/scratch/f', 'x');
  expect(await events.next()).toMatchObject({ path: '/scratch/f' });
  expect((await owners[1].get('/events')).status).toBe(503);
  await gateway.cache.using(await gateway.registry.find('acme', 'b'), async () => {
    expect((await owners[2].get('/files/scratch/f')).json).toMatchObject({ status: 503, code: 'EAGAIN' });
  });
  expect((await owners[2].get('/files/scratch/f')).text).toBe('xx');
  expect((await acme.get('/metrics')).text).toContain('sluice_open_workspaces 2');
});

test('an expired workspace refuses agents, and is swept away later unless it has output to extract', async () => {
  const { tenant, gateway, data } = await testGateway();
  const acme = await tenant();
  const [spent, unread] = [
    await makeWorkspace(acme, 'spent', { ttl: '1h' }),
    await makeWorkspace(acme, 'unread', { ttl: '1h' }),
  ];
  await makeWorkspace(acme, 'lasting');
  await unread.put('/files/output/report', 'x');
  const agent = await spent.agent();
  const abandoned = { ...(await gateway.registry.find('acme', 'spent')), key: 'f'.repeat(32) };
  await gateway.registry.reserve(await gateway.registry.tokens.authenticate(acme.token), abandoned);
  const ids = async () => (await acme.get('/v1/workspaces')).json.workspaces.map(({ id }) => id);

  later(3_700_000);
  await sweep(gateway);
  expect((await agent.put('/files/scratch/f', 'x')).json).toMatchObject({ status: 403 });
  expect((await spent.get()).json.status).toBe('expired');
  later(26 * 3_600_000);
  await sweep(gateway);
  expect(await ids()).toEqual(['lasting', 'unread']);
  expect(await gateway.registry.tenants.list()).toMatchObject([{ workspaces: 2 }]);
  expect(filesIn(data).filter((name) => name.endsWith('.db'))).toHaveLength(2);
});

test('an Idempotency-Key is forgotten after a day', async () => {
  const owner = await (await testGateway()).workspace();
  const append = () => owner.put('/files/scratch/f?append', 'x', { 'Idempotency-Key': 'k' });
  await append();
  later(25 * 3_600_000);
  expect((await append()).json.size).toBe(2);
});

test('a new registry waits for another process that is setting it up', async () => {
  const project = makeProject();
  const hold = `import sqlite3, time
db = sqlite3.connect('registry.db'); db.execute('BEGIN IMMEDIATE'); print('ready', flush=True); time.sleep(0.5)`;
  const other = spawn('python3', ['-c', hold], { cwd: project.dir });
  await once(other.stdout, 'data');
  const sql = sqliteSql(project.dir);
  expect(await sql.query('PRAGMA journal_mode')).toEqual([{ journal_mode: 'wal' }]);
  await sql.close();
});

test('a registry that a newer Sluice has set up is left alone', async () => {
  const { data, close } = await testGateway();
  await close();
  const sql = sqliteSql(data);
  await sql.query('INSERT INTO gateway_schema VALUES (1000)');
  await sql.close();
  await expect(testGateway({ data })).rejects.toMatchObject({ code: 'newer-format' });
});

test('a request id and a traceparent are echoed and logged, and a malformed one is not', async () => {
  const running = await testGateway();
  const owner = await running.workspace();
  const traceparent = `00-${'a1'.repeat(16)}-${'b2'.repeat(8)}-01`;
  const echoed = async (headers) => {
    const answer = await owner.get('/files/none', headers);
    const sent = { requestId: answer.headers.get('x-request-id'), traceparent: answer.headers.get('traceparent') };
    expect({ traceparent: null, ...JSON.parse(running.log.at(-1)) }).toMatchObject(sent);
    return sent;
  };
  expect(await echoed({ 'X-Request-Id': 'req-1', traceparent })).toEqual({ requestId: 'req-1', traceparent });
  expect(await echoed({ 'X-Request-Id': '"<x>', traceparent: traceparent.replaceAll('a1', '00') })).toEqual({
    requestId: expect.stringMatching(/^[\da-f-]{36}$/),
    traceparent: null,
  });
});

test('the metrics count bytes, refusals, quotas and the blob store, and name no tenant', async () => {
  const running = await testGateway({ settings: { largeFileBytes: 1000 } });
  const owner = await running.workspace('task', { policy: { quotas: [{ bytes: 100_000 }] } });
  const { url } = (await owner.post('/links', { path: 'input/large', method: 'PUT' })).json;
  await fetch(url, { method: 'PUT', body: Buffer.alloc(90_000) });
  await fetch(url, { method: 'PUT', body: Buffer.alloc(20_000) });
  await (await owner.agent()).put('/files/input/x', 'x');
  await sweep(running.gateway);
  const { text } = await caller(running.url).get('/metrics');
  const value = (name) =>
    Number(
      text
        .split('\n')
        .find((line) => line.startsWith(`${name} `))
        ?.slice(name.length),
    );
  expect(value('sluice_received_bytes_total{way="http"}')).toBeGreaterThan(90_000);
  expect(value('sluice_stored_bytes')).toBeGreaterThan(90_000);
  expect(
    [
      'sluice_sent_bytes_total{way="blobs"}',
      'sluice_blob_call_duration_seconds_count{operation="write",outcome="ok"}',
      'sluice_refusals_total{status="403",code="EACCES"}',
      'sluice_refusals_total{status="507",code="EDQUOT"}',
      'sluice_events_total{type="quota.warning"}',
      'sluice_quota_bytes',
    ].map(value),
  ).toEqual([90_000, 1, 1, 1, 1, 100_000 + 2 ** 30]);
  expect(text).not.toContain('acme');
});

test("the command makes an admin's token, and takes origins and networks as people type them", async () => {
  const project = makeProject();
  const data = ['--data', join(project.dir, 'gateway')];
  const token = (await succeeds(project.sluice(['token', 'create', '--admin', ...data]))).trim();
  expect(await succeeds(project.sluice(['token', 'list', ...data]))).toContain('(admin)');
  for (const [args, cure] of [
    [['token', 'create'], '--tenant NAME, or --admin'],
    [['serve', 'http', '--cors', '*'], 'https://app.example.com'],
    [['serve', 'http', '--webhook-network', '10.0.0.0/33'], '10.0.0.0/8'],
  ])
    expect(await project.sluice([...args, ...data])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(cure),
    });
  const flags = ['--cors', 'HTTPS://App.Example.com:443/', '--webhook-network', '127.0.0.1'];
  const { url } = await spawnGateway(project, [...data, ...flags]);
  const admin = caller(url, token);
  const { headers } = await admin.post('/v1/tenants', { name: 'acme' }, { Origin: 'https://app.example.com' });
  expect(headers.get('access-control-allow-origin')).toBe('https://app.example.com');
  const acme = caller(url, (await admin.post('/v1/tenants/acme/tokens', {})).json.token);
  expect((await acme.post('/v1/webhooks', { url })).status).toBe(201);
});
