import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect, Gateway } from '../../src/client/index.js';
import { ADMIN } from '../../src/server/gateway/tenants/tokens.js';
import { testGateway } from '../support/gateway.js';
import { collect, temporaryDirectory } from '../support/temporary.js';

async function setUp(options = {}) {
  const running = await testGateway(options);
  const { token } = await running.tenant();
  const gateway = new Gateway(running.url, { token });
  return { running, token, gateway, job: await gateway.createWorkspace({ id: 'job', labels: { user: 'a&b=c d' } }) };
}

/** Passes the first bytes of each answer, and then loses the connection. */
const breaking = async (url, init) => {
  const reader = (await fetch(url, init)).body.getReader();
  const { value } = await reader.read();
  await reader.cancel();
  return new Response(
    new ReadableStream({
      start: (stream) => stream.enqueue(value.subarray(0, 20)),
      pull: (stream) => stream.error(new Error('reset')),
    }),
  );
};

test('a workspace is forked, relabelled, extended and found by its labels', async () => {
  const { gateway, job } = await setUp();
  await job.fs.writeFile('/input/brief', 'shared');
  const fork = await job.fork({ id: 'fork', ttl: '1h', labels: { user: 'bob', draft: '' } });
  await fork.fs.writeFile('/input/own', 'own');
  expect([await fork.fs.readdir('/input'), await job.fs.readdir('/input')]).toEqual([['brief', 'own'], ['brief']]);

  const ids = async (labels) => (await collect(gateway.workspaces({ labels }))).map(({ id }) => id);
  expect(await ids({ user: 'a&b=c d' })).toEqual(['job']);
  expect(await ids({ user: true })).toEqual(['fork', 'job']);
  expect(await ids({ user: true, draft: '' })).toEqual(['fork']);
  await expect(ids({ user: undefined })).rejects.toThrow('a string or true');

  const policy = { quotas: [{ bytes: 20 }] };
  const updated = await fork.update({ ttl: null, policy, labels: { draft: null, plan: 'pro' } });
  expect([updated.expiresAt, updated.labels]).toEqual([null, { user: 'bob', plan: 'pro' }]);
  await expect(fork.fs.writeFile('/output/long', 'x'.repeat(20))).rejects.toMatchObject({ code: 'EDQUOT' });
});

test('links put and get a file without a token, and a zip that breaks off is an error', async () => {
  const { job, token } = await setUp();
  const upload = await job.createLink('output/a b/chart.csv', { method: 'PUT', maxBytes: 3 });
  const put = async (body) => (await fetch(upload.url, { method: 'PUT', body })).status;
  expect([await put('1,22'), await put('1,2')]).toEqual([413, 200]);
  const answer = await fetch((await job.createLink('/output/a b/chart.csv', { filename: 'mine.csv', ttl: 60 })).url);
  expect([await answer.text(), answer.headers.get('content-disposition')]).toEqual([
    '1,2',
    expect.stringContaining('mine.csv'),
  ]);

  const zip = join(temporaryDirectory(), 'a.zip');
  for (const path of ['/', '/output/a b']) {
    writeFileSync(zip, Buffer.concat(await collect(job.archive(path))));
    expect(execFileSync('python3', ['-m', 'zipfile', '-l', zip], { encoding: 'utf8' })).toMatch(/chart\.csv .* 3\n/);
  }
  await expect(collect(job.archive('/nothing'))).rejects.toMatchObject({ code: 'ENOENT' });
  await expect(collect(connect(job.url, { token, fetch: breaking }).archive('/'))).rejects.toMatchObject({
    code: 'EAGAIN',
  });
});

test("the tenant's events go on after a restart of the gateway, each one once", async () => {
  const { running, gateway, job } = await setUp();
  const stop = new AbortController();
  const events = gateway
    .events({ after: 0, types: ['output.finished', 'task.ended'], signal: stop.signal })
    [Symbol.asyncIterator]();
  const next = async () => (await events.next()).value;
  await job.fs.writeFile('/output/first', '1');
  expect(await next()).toMatchObject({
    seq: 1,
    type: 'output.finished',
    data: { workspace: 'job', path: '/output/first' },
  });
  await running.close();
  await testGateway({ data: running.data, port: Number(new URL(running.url).port) });
  await job.fs.writeFile('/output/second', '22');
  expect(await next()).toMatchObject({ seq: 2, data: { path: '/output/second', size: 2 } });
  stop.abort();
  expect(await events.next()).toEqual({ done: true, value: undefined });

  const { token } = await job.createToken({ agent: 'coder' });
  await expect(collect(new Gateway(running.url, { token }).events())).rejects.toMatchObject({ code: 'EACCES' });
});

test('a webhook is made, disabled by its receiver, retried and deleted', async () => {
  const { gateway, job } = await setUp({ settings: { webhookNetworks: ['127.0.0.0/8'] } });
  const deliveries = [];
  const receiver = createServer(async (request, response) => {
    deliveries.push([await text(request), request.headers]);
    response.writeHead(deliveries.length === 1 ? 410 : 204).end();
  });
  onTestFinished(() => void receiver.close());
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  const { id, secret } = await gateway.webhooks.create({
    url: `http://127.0.0.1:${receiver.address().port}/`,
    types: ['output.finished'],
  });
  const becomes = (state) =>
    vi.waitFor(async () => expect(await gateway.webhooks.list()).toMatchObject([{ id, ...state }]), 30_000);

  await job.fs.writeFile('/output/report', 'done');
  await becomes({ disabled: true, pending: 1 });
  await gateway.webhooks.retry(id);
  await becomes({ disabled: false, pending: 0 });
  expect(new Webhook(secret).verify(...deliveries[1])).toMatchObject({ data: { path: '/output/report' } });
  await gateway.webhooks.delete(id);
  expect(await gateway.webhooks.list()).toEqual([]);
});

test('an admin makes, limits, bills, audits and deletes a tenant', async () => {
  const { running, gateway } = await setUp();
  const admin = await running.tenant(ADMIN);
  const { tenants } = new Gateway(running.url, admin);
  await expect(gateway.tenants.get('acme')).rejects.toMatchObject({ code: 'EACCES' });
  await tenants.create({ name: 'globex', maxWorkspaces: 1 });
  expect((await collect(tenants.list())).map(({ name, workspaces }) => [name, workspaces])).toEqual([
    ['acme', 1],
    ['globex', 0],
  ]);

  const granted = await tenants.createToken('globex', { ttl: '1h' });
  const globex = new Gateway(running.url, granted);
  await (await globex.createWorkspace({ id: 'one' })).fs.writeFile('/input/é', 'x'.repeat(50_000));
  await expect(globex.createWorkspace({ id: 'two' })).rejects.toMatchObject({ code: 'EDQUOT' });
  expect(await tenants.update('globex', { maxWorkspaces: null })).toMatchObject({
    maxWorkspaces: null,
    suspended: false,
  });
  await globex.createWorkspace({ id: 'two' });

  for (const { storedBytes, receivedBytes } of [await globex.usage(), await tenants.usage('globex')])
    expect([storedBytes, receivedBytes].map((bytes) => bytes >= 50_000 && bytes < 60_000)).toEqual([true, true]);
  expect(await globex.usage({ until: '2020-01-01' })).toMatchObject({ requests: 0, workspaces: 2 });
  expect(await collect(tenants.audit('globex'))).toContainEqual(
    expect.objectContaining({ workspace: 'one', op: 'write', path: '/input/é' }),
  );
  await expect(
    collect(new Gateway(running.url, { ...admin, fetch: breaking }).tenants.audit('globex')),
  ).rejects.toThrow('reset');

  // As a URL's last part, this id would name the tenant itself.
  await expect(tenants.revokeToken('globex', '..')).rejects.toThrow('is no id');
  await tenants.revokeToken('globex', granted.id);
  expect(await tenants.tokens('globex')).toEqual([
    { id: granted.id, expiresAt: granted.expiresAt, revokedAt: expect.any(String) },
  ]);
  await tenants.delete('globex');
  await expect(tenants.get('globex')).rejects.toMatchObject({ code: 'ENOENT' });
});
