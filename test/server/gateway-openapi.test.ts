import { createHash, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import SwaggerParser from '@apidevtools/swagger-parser';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { build } from 'esbuild';
import { generateSource } from 'oazapfts';
import { describe, expect, test } from 'vitest';
import { caller, listen, onEachStore, testGateway } from '../support/gateway.js';
import { temporaryDirectory } from '../support/temporary.js';

const PNG = Buffer.from([0x89, 0x50, 0x4e, 0x47, 13, 10, 26, 10, ...Array(256).keys()]);
const documentOf = async ({ url }, version = '3.1') => (await caller(url).get(`/openapi.json?version=${version}`)).json;
const operationsOf = ({ paths }) =>
  Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, it]) => ({ path, method, ...it })),
  );
const objectsIn = (value) =>
  value && typeof value === 'object' ? [value, ...Object.values(value).flatMap(objectsIn)] : [];

async function generatedClient(gateway, token) {
  const [document, outfile] = ['openapi.json', 'client.mjs'].map((name) => join(temporaryDirectory(), name));
  writeFileSync(document, JSON.stringify(await documentOf(gateway)));
  const contents = await generateSource(document);
  await build({
    stdin: { contents, loader: 'ts', resolveDir: import.meta.dirname },
    bundle: true,
    format: 'esm',
    outfile,
  });
  const client = await import(outfile);
  Object.assign(client.defaults, { baseUrl: gateway.url, headers: { Authorization: `Bearer ${token}` } });
  return client;
}

onEachStore((start) => {
  test('a generated client writes and reads a chart, and follows the redirect to a large file', async () => {
    const gateway = await start();
    const tenant = await gateway.tenant();
    const client = await generatedClient(gateway, tenant.token);
    const read = async (...args) => Buffer.from(await (await client.readFile('task', ...args)).data.arrayBuffer());
    await client.createWorkspace({ id: 'task', ttl: '1h' });

    for (const path of ['output/charts/a.png', 'output/charts/é 100%?#.png']) {
      expect((await client.writeFile('task', path, new Blob([PNG]))).data).toMatchObject({
        type: 'file',
        size: PNG.length,
      });
      expect(await read(path)).toEqual(PNG);
    }
    expect((await tenant.get('/v1/workspaces/task/files/output/charts/a.png')).bytes).toEqual(PNG);
    const { entries } = (await client.listDirectory('task', 'output/charts')).data;
    expect(entries.map(({ name }) => name)).toEqual(['a.png', 'é 100%?#.png']);
    expect(await client.statFile('task', 'output/none')).toMatchObject({ status: 404, data: { code: 'ENOENT' } });

    const [path, large] = ['output/model.bin', randomBytes(9 * 2 ** 20)];
    const sha256 = createHash('sha256').update(large).digest('hex');
    const { id, url, headers } = (await client.requestUpload('task', { path, size: large.length, sha256 })).data;
    expect((await fetch(url, { method: 'PUT', headers, body: large })).status).toBe(200);
    await client.commitUpload('task', id);
    expect((await client.readFile('task', path, {}, { redirect: 'manual' })).status).toBe(307);
    // MinIO refuses a signed URL that comes with a token too.
    expect((await read(path)).equals(large)).toBe(true);
    expect(await read(path, { range: 'bytes=5-9' })).toEqual(large.subarray(5, 10));
    expect((await read(path, { redirect: false })).equals(large)).toBe(true);
  });
});

describe.each(['3.1', '3.0'])('the document in OpenAPI %s', (version) => {
  test('is valid, and gives typed languages what they need', async () => {
    const document = await documentOf(await testGateway(), version);
    expect(document.openapi.slice(0, 3)).toBe(version);
    await SwaggerParser.validate(structuredClone(document));

    const ids = operationsOf(document).map(({ operationId }) => operationId);
    expect(ids.filter((id, i) => !/^[a-z][A-Za-z]+$/.test(id) || ids.indexOf(id) !== i)).toEqual([]);
    const ungrouped = operationsOf(document).filter(
      ({ path, tags }) => path.startsWith('/v1') && tags[0] === 'service',
    );
    expect(ungrouped).toEqual([]);
    const numbers = objectsIn(document).filter(({ type }) =>
      [type].flat().some((it) => it === 'integer' || it === 'number'),
    );
    expect(new Set(numbers.map(({ format }) => format))).toEqual(new Set(['int64', 'double']));
    expect(document.components.schemas.UpdateWorkspaceBody.properties.ttl).toMatchObject(
      version === '3.0' ? { type: 'string', nullable: true } : { type: ['string', 'null'] },
    );
  });
});

test('real answers and events match their schemas', async () => {
  const gateway = await testGateway({ settings: { webhookNetworks: ['127.0.0.0/8'] } });
  const document = await SwaggerParser.dereference(await documentOf(gateway));
  const ajv = new Ajv2020({ strict: false, validateFormats: false });
  const check = (schema, value, name) =>
    expect(ajv.validate(schema, value) || ajv.errors, `${name} ${JSON.stringify(value)}`).toBe(true);
  const [admin, tenant] = [await gateway.admin(), await gateway.tenant()];
  const params = { id: 'task', path: 'output/a', key: 'k', name: 'acme' };

  async function call(id, body = undefined, more = {}) {
    const {
      method,
      path,
      requestBody,
      responses,
      'x-access': access,
    } = operationsOf(document).find((it) => it.operationId === id);
    if (body?.constructor === Object) check(requestBody.content['application/json'].schema, body, id);
    const url = path.replace(/\{(\w+)\}/g, (_, name) => ({ ...params, ...more })[name]);
    const { status, headers, json, text } = await (access === 'admin' ? admin : tenant).send(
      method.toUpperCase(),
      url,
      body,
    );
    expect(status, `${id} ${text}`).toBe(more.status ?? Number(Object.keys(responses)[0]));
    if (json)
      check(
        (responses[status] ?? responses.default).content[headers.get('content-type').split(';')[0]].schema,
        json,
        id,
      );
    return json;
  }

  const events = await listen(tenant, '/v1/events');
  const rules = [{ prefix: '/workspace/artifacts', ops: ['list'], ask: ['create', 'write'] }];
  await call('createWorkspace', {
    id: 'task',
    labels: { a: 'b' },
    policy: { extends: 'defaults', rules, quotas: [{ bytes: 1000 }] },
  });
  await call('updateWorkspace', { ttl: null, labels: { a: null } });
  const agent = caller(
    `${gateway.url}/v1/workspaces/task`,
    (await call('createAgentToken', { agent: 'coder', ttl: '90s' })).token,
  );
  const waiting = agent.put('/files/artifacts/plan', 'x');
  const heard = [await events.next()];
  await call('listApprovals');
  await call('answerApproval', { answer: 'deny' }, { request: heard[0].data.request });
  await waiting;
  await call('writeFile', Buffer.alloc(900));
  await call('changeTree', { op: 'symlink', path: 'output/link', target: 'a' });
  await call('injectFile', 'x', { path: 'input/brief' });
  await call('statFile', undefined, { path: 'none', status: 404 });
  await call('listDirectory', undefined, { path: 'output' });
  await call('setKey', { any: ['json'] });
  await call('addToolCall', { name: 'started' });
  await call('addToolCall', { name: 'ended', startedAt: 1.5, completedAt: 2.25, result: 1 });
  await call('createSnapshot', { name: 'first' });
  await call('lockFile', { ttl: '1m' });
  await call('createLink', { path: 'output/a', method: 'GET' });
  await call('createWebhook', { url: `${gateway.url}/healthz`, types: ['anomaly.detected'] });
  await call('createTenant', { name: 'other', maxBytes: 2 ** 40 });
  await call('createTenantToken', {});
  const upload = (await call('requestUpload', { path: 'output/b', size: 1, sha256: '0'.repeat(64) })).id;
  await call('abortUpload', undefined, { upload });
  const run = (await call('beginRun', { command: ['job'] })).id;
  const isReadable = ({ path, method, responses }) =>
    method === 'get' &&
    responses[200]?.content?.['application/json'] &&
    !/\{(call|upload)\}|\/list\/|openapi/.test(path);
  for (const { operationId } of operationsOf(document).filter(isReadable)) await call(operationId);
  await call('endRun', { exitCode: 0 }, { run });
  await call('recordExtract', { end: true, force: true });

  while (heard.at(-1).type !== 'task.ended') heard.push(await events.next());
  const { TenantEvent, TenantEventData, EventType } = document.components.schemas;
  for (const event of heard) {
    check(TenantEvent, event, event.type);
    check({ ...TenantEventData, additionalProperties: false }, event.data, event.type);
  }
  expect(EventType.enum.filter((type) => !heard.some((event) => event.type === type))).toEqual(['anomaly.detected']);
});
