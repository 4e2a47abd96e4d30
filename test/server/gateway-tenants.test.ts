import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { caller, makeWorkspace, testGateway } from '../support/gateway.js';

/** Every other route is the owner's. A new one fails the test below until it is behind the owner's guard, or here. */
const FOR_AGENTS =
  /^\/v1\/workspaces\/\{id\}($|\/(files|stat|list|ops|kv|tools|locks|events|mcp|uploads|runs|links|archive)\b)/;
/** A blob's URL and a link carry a signature in place of a token. */
const FOR_ANYBODY = ['/healthz', '/readyz', '/metrics', '/openapi.json', '/v1/blobs', '/v1/links/{name}'];
const SMALL = { policy: { quotas: [{ bytes: 900 }, { prefix: '/workspace/scratch', bytes: 100 }] } };

test('every route is closed to strangers, to other tenants, and to agents beyond their own doors', async () => {
  const gateway = await testGateway();
  const [acme, rival] = [await gateway.tenant('acme'), await gateway.tenant('rival')];
  const admin = await gateway.admin();
  const owner = await makeWorkspace(acme, 'task');
  await owner.put('/files/output/secret', 'the secret');
  const agent = await owner.agent();
  const neighbour = await (await makeWorkspace(acme, 'other')).agent();
  const rivalsAgent = await (await makeWorkspace(rival, 'theirs')).agent();
  const before = (await owner.get('/audit')).json.events.length;

  const { paths } = (await caller(gateway.url).get('/openapi.json')).json;
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [method.toUpperCase(), path]),
  );
  expect(routes.length).toBeGreaterThan(35);
  const send = ([method, path], token, id = 'task') =>
    caller(gateway.url, token).send(
      method,
      path
        .replace('{id}', id)
        .replace('{path}', 'output/secret')
        .replace(/\{\w+\}/g, '1'),
    );
  const guarded = routes.filter(([, path]) => !FOR_ANYBODY.includes(path));
  const isOwners = ([method, path]) =>
    !FOR_AGENTS.test(path) ||
    (method !== 'GET' && path.endsWith('{id}')) ||
    (method === 'GET' && path.endsWith('/runs'));

  for (const route of guarded) {
    const name = route.join(' ');
    for (const token of [undefined, 'sluice_guess']) expect((await send(route, token)).status, name).toBe(401);
    if (isOwners(route)) expect((await send(route, agent.token)).status, name).toBe(403);
    if (route[1].startsWith('/v1/tenants')) expect((await send(route, acme.token)).status, name).toBe(403);
    else expect((await send(route, admin.token)).status, name).toBe(403);
    if (!route[1].includes('{id}')) continue;
    const none = await send(route, rival.token, 'nothing');
    for (const { token } of [rival, rivalsAgent, neighbour]) {
      const answer = await send(route, token);
      expect([answer.status, answer.text], name).toEqual([404, none.text]);
    }
  }
  expect((await owner.get('/audit')).json.events).toHaveLength(before);
  expect((await rival.get('/v1/workspaces')).json.workspaces.map(({ id }) => id)).toEqual(['theirs']);

  // An agent may write output/, and neither read nor delete it. A subscription would never end.
  for (const route of guarded.filter(
    (route) => !isOwners(route) && route[0] !== 'PUT' && !route[1].endsWith('/events'),
  )) {
    const { status, text } = await send(route, agent.token);
    expect([status === 401, status >= 500, text.includes('the secret')], route.join(' ')).toEqual([
      false,
      false,
      false,
    ]);
  }
  expect((await owner.get('/files/output/secret')).text).toBe('the secret');
});

test("an agent's requests pass the gate, and the log shows those that it refused", async () => {
  const owner = await (await testGateway()).workspace();
  const agent = await owner.agent('coder');
  await owner.put('/files/input/task', 'do it');
  expect((await agent.get('/files/input/task')).text).toBe('do it');
  expect((await agent.put('/files/input/task', 'no')).json).toMatchObject({ status: 403, code: 'EACCES' });
  expect((await agent.put('/files/output/big', Buffer.alloc(2 ** 21))).status).toBe(200);
  expect((await agent.get('/files/output/big')).status).toBe(403);
  expect(JSON.parse((await agent.get('/files/.meta/workspace.json')).text).id).toBe('task');
  expect((await agent.get()).json).toMatchObject({ agent: 'coder', environment: { WORKSPACE_ID: 'task' } });
  expect((await owner.get('/audit?denied')).json.events).toMatchObject([
    { agent: 'coder', path: '/input/task' },
    { agent: 'coder', path: '/output/big' },
  ]);
});

test('tenants may use the same id, and a token does not outlive its workspace', async () => {
  const gateway = await testGateway();
  const acme = await gateway.tenant('acme');
  const [ours, theirs] = [await makeWorkspace(acme), await makeWorkspace(await gateway.tenant('rival'))];
  await ours.put('/files/output/f', 'ours');
  expect((await theirs.get('/files/output/f')).status).toBe(404);
  expect((await acme.post('/v1/workspaces', { id: 'task' })).json).toMatchObject({ status: 409, code: 'EEXIST' });
  const agent = await ours.agent();
  expect((await ours.delete()).json).toMatchObject({ status: 409, code: 'ENOTEMPTY' });
  expect((await ours.delete('?force')).status).toBe(204);
  expect((await (await makeWorkspace(acme)).get('/files/output/f')).status).toBe(404);
  expect((await agent.get()).status).toBe(401);
});

test('a token ends when it expires or is revoked, and is stored and logged nowhere', async () => {
  const gateway = await testGateway();
  const acme = await gateway.tenant();
  const [owner, other] = [await makeWorkspace(acme), await makeWorkspace(acme, 'other')];
  const { id, token } = (await owner.post('/tokens', { agent: 'a' })).json;
  expect((await other.delete(`/tokens/${id}`)).status).toBe(404);
  expect((await caller(owner.url, token).put('/files/scratch/private-name', '')).status).toBe(200);
  await owner.delete(`/tokens/${id}`);
  expect((await caller(owner.url, token).get()).status).toBe(401);
  expect((await owner.get('/tokens')).json.tokens).toMatchObject([{ id, revokedAt: expect.any(String) }]);
  const brief = await owner.agent('b', { ttl: '50ms' });
  await vi.waitFor(async () => expect((await brief.get()).status).toBe(401), 30_000);

  const told = gateway.log.join('') + (await acme.get('/metrics')).text;
  expect(told).toContain('"route":"/v1/workspaces/{id}/files/{path}"');
  expect(told).not.toContain('private-name');
  await gateway.close();
  const stored = readdirSync(gateway.data, { recursive: true })
    .filter((name) => name.includes('.db'))
    .map((name) => readFileSync(join(gateway.data, name), 'latin1'));
  expect(stored.join()).toContain(id);
  for (const secret of [token, acme.token]) expect((told + stored.join()).includes(secret)).toBe(false);
});

test('making a workspace or a token can be retried', async () => {
  const gateway = await testGateway();
  const acme = await gateway.tenant();
  for (const [path, body, other] of [
    ['/v1/workspaces', { id: 'task' }, { id: 'task', ttl: '1h' }],
    ['/v1/workspaces/task/tokens', { agent: 'a' }, { agent: 'b' }],
  ]) {
    const key = { 'Idempotency-Key': path };
    const [first, second] = await Promise.all([acme.post(path, body, key), acme.post(path, body, key)]);
    expect([first.status, second.text]).toEqual([201, first.text]);
    expect((await acme.post(path, other, key)).status).toBe(422);
  }
  expect((await acme.get('/v1/workspaces/task/tokens')).json.tokens).toHaveLength(1);
  expect(await gateway.gateway.registry.tenants.list()).toMatchObject([{ workspaces: 1 }]);
});

test("the quotas of a tenant's workspaces add up to no more than its own, and its rate holds for it alone", async () => {
  const { tenant, gateway } = await testGateway();
  const [acme, rival] = [await tenant('acme'), await tenant('rival')];
  await gateway.registry.tenants.set('acme', { maxBytes: 2500 });
  const make = (id, terms = SMALL) => acme.post('/v1/workspaces', { id, ...terms });
  expect((await make('bad', { policy: { rulez: [] } })).json.detail).toContain('policy.rulez');
  expect((await Promise.all(['a', 'b', 'c', 'd'].map((id) => make(id)))).map(({ status }) => status).sort()).toEqual([
    201, 201, 507, 507,
  ]);
  const { workspaces, next } = (await acme.get('/v1/workspaces?limit=1')).json;
  expect((await acme.get(`/v1/workspaces?after=${next}`)).json).toMatchObject({ workspaces: [{}], next: null });
  await acme.delete(`/v1/workspaces/${workspaces[0].id}`);
  expect((await make('e')).status).toBe(201);
  await gateway.registry.tenants.set('acme', { maxBytes: null, maxWorkspaces: 2 });
  expect((await make('f')).json.detail).toContain('2 workspaces');

  await gateway.registry.tenants.set('acme', { rate: 1 });
  const burst = (who) => Promise.all(Array.from({ length: 30 }, () => who.get('/v1/workspaces')));
  expect((await burst(acme)).find(({ status }) => status === 429).headers.get('retry-after')).toBe('1');
  expect((await burst(rival)).every(({ status }) => status === 200)).toBe(true);
});
