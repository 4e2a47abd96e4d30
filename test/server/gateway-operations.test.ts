import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { sweep } from '../../src/server/gateway/sweep.js';
import { sqliteSql } from '../../src/server/gateway/tenants/sql.js';
import { fails, succeeds } from '../support/expectations.js';
import { caller, makeWorkspace, spawnGateway, subscribe, testGateway } from '../support/gateway.js';
import { makeProject } from '../support/sluice.js';

const filesIn = (data) =>
  readdirSync(join(data, 'workspaces'), { recursive: true }).filter((name) => name.includes('.db'));

function later(ms) {
  vi.setSystemTime(Date.now() + ms);
  onTestFinished(() => void vi.useRealTimers());
}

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
  await gateway.registry.reserve(abandoned);
  const ids = async () => (await acme.get('/v1/workspaces')).json.workspaces.map(({ id }) => id);

  later(3_700_000);
  await sweep(gateway);
  expect((await agent.put('/files/scratch/f', 'x')).json).toMatchObject({ status: 403 });
  expect((await spent.get()).json.status).toBe('expired');
  later(26 * 3_600_000);
  await sweep(gateway);
  expect(await ids()).toEqual(['lasting', 'unread']);
  expect(await gateway.registry.tenants()).toMatchObject([{ workspaces: 2 }]);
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
