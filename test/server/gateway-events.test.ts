import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Receivers } from '../../src/server/gateway/events/receivers.js';
import { sweep } from '../../src/server/gateway/sweep.js';
import { later, listen, makeWorkspace, onEachStore, testGateway, through } from '../support/gateway.js';
import { temporaryDirectory } from '../support/temporary.js';

const DAY = 24 * 3_600_000;
const settings = { webhookNetworks: ['127.0.0.0/8'] };
const eventually = (read) => expect.poll(read, { timeout: 60_000 });
const hooksOf = async (tenant) => (await tenant.get('/v1/webhooks')).json.webhooks;
const finished = (path, workspace = 'task') => ({ type: 'output.finished', data: { workspace, path } });

/** `answer` gives the status and headers for each call, or nothing to leave it hanging. */
async function receiver(answer = () => [204]) {
  const calls = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    calls.push({ headers: request.headers, body, event: JSON.parse(body) });
    const head = answer();
    if (head) response.writeHead(...head).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const paths = () => calls.map(({ event }) => event.data.path);
  return { url: `http://127.0.0.1:${server.address().port}/hook`, calls, paths };
}

onEachStore((start) => {
  test("one stream has what happens in all of a tenant's workspaces, through any gateway", async () => {
    const [one, two] = [await start(), await start()];
    const [acme, rival] = [await one.tenant(), await one.tenant('rival')];
    const events = await listen(through(two, acme), '/v1/events');
    await (await makeWorkspace(rival)).put('/files/output/theirs', 'x');
    const rules = [{ prefix: '/workspace/artifacts', ops: ['list'], ask: ['create', 'write'] }];
    const owner = await makeWorkspace(acme, 'task', {
      policy: { extends: 'defaults', rules, quotas: [{ bytes: 1000 }] },
    });
    const agent = await owner.agent('coder');

    const waiting = agent.put('/files/artifacts/plan', 'x');
    const asked = await events.next();
    expect(asked).toMatchObject({ seq: 1, type: 'approval.requested' });
    expect(asked.data).toMatchObject({ workspace: 'task', path: '/artifacts/plan', agent: 'coder' });
    await through(two, owner).post(`/approvals/${asked.data.request}`, { answer: 'deny' });
    expect((await waiting).status).toBe(403);
    expect(await events.next()).toMatchObject({ type: 'approval.answered', data: { answer: 'deny' } });

    await agent.put('/files/output/big.tmp', Buffer.alloc(900));
    expect(await events.next()).toMatchObject({ type: 'quota.warning', data: { resource: 'bytes', limit: 1000 } });
    await (await makeWorkspace(acme, 'other')).put('/files/output/report', 'four');
    expect(await events.next()).toMatchObject({ ...finished('/output/report', 'other'), seq: 4, data: { size: 4 } });
    for (let i = 0; i < 60; i++) await agent.put(`/files/input/${i}`, 'x');
    expect(await events.next()).toMatchObject({ type: 'anomaly.detected', data: { agent: 'coder' } });

    const resumed = await listen(acme, '/v1/events', { 'Last-Event-ID': '3' });
    const chosen = await listen(acme, '/v1/events?after=0&type=output.finished&type=quota.warning');
    expect([(await resumed.next()).seq, (await chosen.next()).seq, (await chosen.next()).seq]).toEqual([4, 3, 4]);
  });

  test("a run's output is announced once, when the run has ended well", async () => {
    const [one, two] = [await start(), await start()];
    const acme = await one.tenant();
    const owner = await makeWorkspace(acme);
    const agent = await owner.agent();
    const events = await listen(acme, '/v1/events');
    for (const exitCode of [1, 0]) {
      const run = (await agent.post('/runs', { command: ['job'] })).json.id;
      await agent.put(`/files/output/of-${exitCode}`, 'x', { 'Sluice-Run': run });
      await owner.put(`/files/output/beside-${exitCode}`, 'x');
      expect(await events.next()).toMatchObject(finished(`/output/beside-${exitCode}`));
      await through(two, agent).post(`/runs/${run}/end`, { exitCode });
      if (exitCode === 0) expect(await events.next()).toMatchObject(finished('/output/of-0'));
      expect(await events.next()).toMatchObject({ type: 'run.ended', data: { run, exitCode } });
    }
    await Promise.all([sweep(one.gateway), sweep(two.gateway)]);
    await owner.put('/files/scratch/charts/a.png', 'x');
    await owner.post('/ops', { op: 'rename', path: '/scratch/charts', to: '/output/charts' });
    expect(await events.next()).toMatchObject(finished('/output/charts/a.png'));
  });

  test('a webhook gets each event once from two gateways, signed as the standard says', async () => {
    const [one, two] = [await start({ settings }), await start({ settings })];
    const [acme, rival] = [await one.tenant(), await one.tenant('rival')];
    const [all, picky, theirs] = [await receiver(), await receiver(), await receiver()];
    const create = () => acme.post('/v1/webhooks', { url: all.url }, { 'Idempotency-Key': 'k' });
    const { id, secret } = (await create()).json;
    expect((await create()).json).toMatchObject({ id, secret });
    await acme.post('/v1/webhooks', { url: picky.url, types: ['run.ended'] });
    await rival.post('/v1/webhooks', { url: theirs.url });
    const owner = await makeWorkspace(acme);
    const paths = Array.from({ length: 20 }, (_, i) => `/output/${i}`);
    await Promise.all(paths.map((path, i) => through(i % 2 ? one : two, owner).put(`/files${path}`, 'x')));
    // The events of a workspace that goes at once are not lost with it.
    await Promise.all([sweep(two.gateway), owner.delete('?force')]);
    await eventually(() => all.calls.length).toBe(20);
    await eventually(() => hooksOf(acme)).toMatchObject([{ pending: 0, lastError: null }, { pending: 0 }]);
    expect(all.paths().sort()).toEqual(paths.sort());
    for (const { body, headers, event } of all.calls) {
      expect(new Webhook(secret).verify(body, headers)).toEqual(event);
      expect(headers['webhook-id']).toBe(event.id);
    }
    expect([picky.calls, theirs.calls]).toEqual([[], []]);
    expect(two.log.filter((line) => line.includes('relaying events'))).toEqual([]);
    expect(JSON.stringify(await hooksOf(acme))).not.toContain(secret);

    expect((await rival.delete(`/v1/webhooks/${id}`)).status).toBe(404);
    expect((await rival.post(`/v1/webhooks/${id}/retry`)).status).toBe(404);
    expect((await acme.delete(`/v1/webhooks/${id}`)).status).toBe(204);
    expect(await hooksOf(acme)).toHaveLength(1);
  });

  test('a receiver that is down or hangs delays no other, and gets its events later, after a restart too', async () => {
    const first = await start({ settings });
    const acme = await first.tenant();
    let isUp = false;
    const [failing, hanging, sound] = [
      await receiver(() => [isUp ? 200 : 503]),
      await receiver(() => isUp && [200]),
      await receiver(),
    ];
    for (const { url } of [failing, hanging, sound]) await acme.post('/v1/webhooks', { url });
    const owner = await makeWorkspace(acme);
    for (const name of 'ab') await owner.put(`/files/output/${name}`, 'x');
    await eventually(() => [sound, failing, hanging].map(({ calls }) => calls.length >= 2)).toEqual([true, true, true]);
    await first.close();

    later(10 * DAY);
    const second = await start({ settings });
    await sweep(second.gateway);
    isUp = true;
    await eventually(async () => {
      later(DAY / 24);
      return (await hooksOf(through(second, acme))).map(({ pending }) => pending);
    }).toEqual([0, 0, 0]);
    for (const { calls } of [failing, hanging]) {
      expect(calls.length).toBeGreaterThanOrEqual(4);
      expect(new Set(calls.map(({ body }) => body))).toEqual(new Set(sound.calls.map(({ body }) => body)));
    }
    await sweep(second.gateway);
    expect(await second.gateway.registry.events.page('acme', 0, 10)).toEqual([]);
  });

  test("the sweep relays what a gateway didn't live to", async () => {
    const dying = await start();
    const acme = await dying.tenant();
    const owner = await makeWorkspace(acme);
    later(DAY);
    await sweep(dying.gateway);
    vi.spyOn(dying.gateway.registry.events, 'append').mockRejectedValue(new Error('killed'));
    await owner.put('/files/output/report', 'x');
    await dying.close();
    const next = await start();
    const events = await listen(through(next, acme), '/v1/events');
    later(61_000);
    await sweep(next.gateway);
    expect(await events.next()).toMatchObject(finished('/output/report'));
  });
});

test('the latest event of a file has its ETag, after a change of its mode and after a restore', async () => {
  const acme = await (await testGateway()).tenant();
  const owner = await makeWorkspace(acme);
  const events = await listen(acme, '/v1/events');
  for (const change of [
    () => owner.put('/files/output/a', 'first'),
    () =>
      owner
        .post('/snapshots', { name: 'early' })
        .then(() => owner.post('/ops', { op: 'chmod', path: '/output/a', mode: 0o755 })),
    () => owner.post('/snapshots/early/restore'),
  ]) {
    await change();
    expect((await events.next()).data.etag).toBe((await owner.get('/stat/output/a')).json.etag);
  }
});

test('a workspace that is closed to make room has its events relayed first', async () => {
  const acme = await (await testGateway({ settings: { maxOpen: 2 } })).tenant();
  const owners = [];
  for (const id of 'abcd') owners.push(await makeWorkspace(acme, id));
  const events = await listen(acme, '/v1/events');
  for (const owner of owners) expect((await owner.put('/files/output/f', 'x')).status).toBe(200);
  const heard = [];
  for (const _ of owners) heard.push((await events.next()).data.workspace);
  expect(heard.sort()).toEqual([...'abcd']);
});

test('a redirect is not followed, Retry-After is heeded, and 410 disables until a retry', async () => {
  const acme = await (await testGateway({ settings })).tenant();
  const elsewhere = await receiver();
  const answers = [[307, { Location: elsewhere.url, 'Retry-After': '3600' }], [410], [200], [200]];
  const hook = await receiver(() => answers.shift());
  const { id } = (await acme.post('/v1/webhooks', { url: hook.url })).json;
  const owner = await makeWorkspace(acme);
  await owner.put('/files/output/a', 'x');
  await eventually(() => hooksOf(acme)).toMatchObject([{ pending: 1, lastError: 'It answered 307.' }]);
  later(600_000);
  await owner.put('/files/output/b', 'x');
  await eventually(() => hooksOf(acme)).toMatchObject([{ pending: 2, disabled: true }]);
  expect([hook.paths(), elsewhere.calls]).toEqual([['/output/a', '/output/b'], []]);
  await acme.post(`/v1/webhooks/${id}/retry`);
  await eventually(() => hooksOf(acme)).toMatchObject([{ pending: 0, disabled: false, lastError: null }]);
});

test("a webhook can't be aimed at the gateway's machine, when it is made or later", async () => {
  const data = temporaryDirectory();
  const hook = await receiver();
  const open = await testGateway({ data, settings });
  const tenant = await open.tenant();
  await tenant.post('/v1/webhooks', { url: hook.url });
  await open.close();

  const acme = through(await testGateway({ data }), tenant);
  for (const host of ['127.0.0.1', 'localhost', '2130706433', '0x7f.1', '0.0.0.0', '[::ffff:127.0.0.1]'])
    expect((await acme.post('/v1/webhooks', { url: hook.url.replace('127.0.0.1', host) })).status, host).toBe(403);
  for (const url of ['file:///etc/passwd', 'app.example.com'])
    expect((await acme.post('/v1/webhooks', { url })).status).toBe(400);
  await (await makeWorkspace(acme)).put('/files/output/a', 'x');
  await eventually(() => hooksOf(acme)).toMatchObject([
    { pending: 1, lastError: expect.stringContaining('own machine') },
  ]);
  expect(hook.calls).toEqual([]);
});

test('only a public address or an allowed network is open to webhooks', async () => {
  // This only judges the addresses, and sends nothing to any.
  const isOpen = (host) =>
    new Receivers(['10.1.0.0/16']).resolve('acme', new URL(`http://${host}/`)).then(
      () => true,
      ({ code }) => code !== 'EACCES',
    );
  for (const host of [
    '10.2.0.1',
    '192.168.0.1',
    '100.64.0.1',
    '169.254.0.1',
    '[fd00::1]',
    '[fe80::1]',
    '[64:ff9b::a02:1]',
  ])
    expect(await isOpen(host), host).toBe(false);
  for (const host of ['10.1.2.3', '[::ffff:10.1.2.3]']) expect(await isOpen(host), host).toBe(true);
});

test("with a key, the registry shows neither an event's file nor a webhook's secret", async () => {
  const running = await testGateway({ settings, key: 'ab'.repeat(32) });
  const [acme, hook] = [await running.tenant(), await receiver()];
  const { secret } = (await acme.post('/v1/webhooks', { url: hook.url })).json;
  await (await makeWorkspace(acme)).put('/files/output/diagnosis', 'x');
  await eventually(hook.paths).toEqual(['/output/diagnosis']);
  await running.close();
  const registry = readFileSync(join(running.data, 'registry.db'), 'latin1');
  expect(['acme', 'diagnosis', secret].map((text) => registry.includes(text))).toEqual([true, false, false]);
});
