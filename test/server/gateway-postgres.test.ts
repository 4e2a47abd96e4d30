import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { sweep } from '../../src/server/gateway/sweep.js';
import { caller, makeWorkspace, spawnGateway, subscribe, testGateway, through } from '../support/gateway.js';
import { startPostgres } from '../support/postgres.js';
import { makeProject } from '../support/sluice.js';

const MIB = 2 ** 20;
let postgres: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.stop());

const usedBytes = async (owner) => (await owner.get()).json.quotas.find(({ prefix }) => prefix === '/').usedBytes;

/** Appends numbered lines until the quota is full. It retries through the next gateway, as a client would. */
function load(nodes, name) {
  const acknowledged = [];
  let retries = 0;
  async function append(line, first) {
    for (let attempt = first; ; attempt++, retries++) {
      const sent = nodes[attempt % nodes.length].put(`/files/artifacts/${name}?append`, `${line}\n`, {
        'Idempotency-Key': line,
      });
      const { status } = await sent.catch(() => ({ status: 503 }));
      if (status !== 503) return status;
      await sleep(20);
    }
  }
  async function write(writer) {
    for (let count = 0; ; count++) {
      const line = `${writer}-${count}`.padEnd(9, '.');
      const status = await append(line, writer + count);
      if (status !== 200) return status;
      acknowledged.push(line);
    }
  }
  return { acknowledged, retries: () => retries, ended: Promise.all([0, 1, 2, 3, 4, 5].map(write)) };
}

async function expectExactly(owner, name, { acknowledged, ended }, lines) {
  expect(new Set(await ended)).toEqual(new Set([507]));
  expect((await owner.get(`/files/artifacts/${name}`)).text.trim().split('\n').sort()).toEqual(acknowledged.sort());
  expect([acknowledged.length, await usedBytes(owner)]).toEqual([lines, lines * 10]);
  expect((await owner.get('/audit/verify')).json.ok).toBe(true);
}

test('when one of two gateways is killed under load, no write is lost or doubled and no quota is passed', async () => {
  const [survivor, doomed] = await Promise.all([
    testGateway({ store: postgres.url }),
    spawnGateway(makeProject(), ['--store', postgres.url]),
  ]);
  const owner = await survivor.workspace('killed', { policy: { quotas: [{ bytes: 1205 }] } });
  const agent = await owner.agent();
  const events = await subscribe(owner, '/scratch');
  await through(doomed, agent).put('/files/scratch/hello', 'x');
  expect(await events.next()).toMatchObject({ path: '/scratch/hello' });

  const writing = load([agent, through(doomed, agent)], 'log');
  await vi.waitUntil(() => writing.acknowledged.length >= 30, { timeout: 60_000, interval: 1 });
  doomed.child.kill('SIGKILL');
  await expectExactly(owner, 'log', writing, 120);
  expect(writing.retries()).toBeGreaterThan(0);
});

test("tool calls count towards a tenant's limit until their task ends", async () => {
  const { gateway, tenant } = await testGateway({ store: postgres.url });
  const policy = { quotas: [{ bytes: 1000 }, { prefix: '/workspace/scratch', bytes: 0 }] };
  const owner = await makeWorkspace(await tenant('limited'), 'task', { policy, scope: 'task' });
  await gateway.registry.tenants.set('limited', { maxBytes: 1000 });
  await owner.post('/tools', { name: 'call', parameters: 'x'.repeat(90_000) });
  expect((await owner.put('/files/input/a', 'a')).json.code).toBe('EDQUOT');
  expect((await owner.post('/extract', { force: true })).json.taskEnded).toBe(true);
  await sweep(gateway);
  expect((await gateway.registry.tenants.list()).find(({ name }) => name === 'limited').bytes).toBe(1000);
});

test("two gateways share keys, locks and a tenant's quota", async () => {
  const [one, two] = [await testGateway({ store: postgres.url }), await testGateway({ store: postgres.url })];
  const tenant = await one.tenant('shared');
  await one.gateway.registry.tenants.set('shared', { maxWorkspaces: 3 });
  const both = [tenant, caller(two.url, tenant.token)];
  const make = async (ids) =>
    (await Promise.all(ids.map((id, i) => both[i % 2].post('/v1/workspaces', { id }))))
      .map(({ status }) => status)
      .sort();
  expect(await make(['same', 'same'])).toEqual([201, 409]);
  expect(await make(['a', 'b', 'c', 'd'])).toEqual([201, 201, 507, 507]);

  const owner = caller(`${one.url}/v1/workspaces/same`, tenant.token);
  const append = (who) => who.put('/files/scratch/f?append', 'x', { 'Idempotency-Key': 'k' });
  expect((await Promise.all([append(owner), append(through(two, owner))])).map(({ json }) => json.size)).toEqual([
    1, 1,
  ]);
  const agent = through(two, { url: owner.url, token: (await owner.post('/tokens', { agent: 'a' })).json.token });
  await owner.put('/locks/scratch/f', { ttl: '10m' });
  expect((await append(agent)).status).toBe(423);
  await owner.delete();
  expect((await append(through(two, owner))).status).toBe(404);
  await sweep(two.gateway);
  expect((await two.gateway.registry.tenants.list()).find(({ name }) => name === 'shared').workspaces).toBe(2);
});

test('gateways answer 503 while PostgreSQL is down, and go on when it is back', async () => {
  const [one, two] = [await testGateway({ store: postgres.url }), await testGateway({ store: postgres.url })];
  const tenant = await one.tenant();
  const owner = await makeWorkspace(tenant, 'restarted', { policy: { quotas: [{ bytes: 800 }] } });
  const roomy = await makeWorkspace(tenant, 'roomy');
  const { readable, writable } = new TransformStream();
  const body = writable.getWriter();
  const streaming = roomy.put('/files/artifacts/half', readable);
  await body.write(new Uint8Array(MIB));
  await vi.waitUntil(async () => (await usedBytes(roomy)) === MIB, 60_000);
  const writing = load([owner, through(two, owner)], 'log');
  await vi.waitUntil(() => writing.acknowledged.length >= 20, { timeout: 60_000, interval: 1 });

  await postgres.crash();
  await body.close();
  expect((await streaming).json).toMatchObject({ status: 503, code: 'EAGAIN' });
  expect([(await tenant.get('/healthz')).status, (await tenant.get('/readyz')).status]).toEqual([200, 503]);
  await postgres.start();

  await expectExactly(owner, 'log', writing, 80);
  await sweep(one.gateway);
  expect([await usedBytes(roomy), (await roomy.get('/files/artifacts/half')).status]).toEqual([0, 404]);
  const events = await subscribe(through(two, roomy));
  await roomy.put('/files/scratch/after', 'x');
  expect(await events.next()).toMatchObject({ path: '/scratch/after' });
});

test("a write that is under way at a failover fails, and doesn't reach the file that now has its inode number", async () => {
  const [one, two] = [await testGateway({ store: postgres.url }), await testGateway({ store: postgres.url })];
  const owner = await one.workspace('failed-over');
  const failOver = await postgres.makeStandby();
  const { readable, writable } = new TransformStream();
  const body = writable.getWriter();
  const streaming = owner.put('/files/artifacts/lost', readable);
  await body.write(new Uint8Array(MIB));
  await vi.waitUntil(async () => (await usedBytes(owner)) === MIB, 60_000);

  await failOver();
  await through(two, owner).put('/files/artifacts/other', 'its own bytes');
  await body.write(new Uint8Array(10));
  await body.close();
  expect((await streaming).json).toMatchObject({ status: 503, code: 'EAGAIN' });
  expect((await owner.get('/files/artifacts/other')).text).toBe('its own bytes');
  expect((await owner.get('/files/artifacts/lost')).status).toBe(404);
});
