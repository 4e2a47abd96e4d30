import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { beforeAll, beforeEach, describe, onTestFinished, vi } from 'vitest';
import { startMinio } from '../../scripts/minio.js';
import { postgresProgram } from '../../scripts/system-packages.js';
import { startGateway } from '../../src/server/gateway/server.js';
import { ADMIN } from '../../src/server/gateway/tenants/tokens.js';
import { startPostgres } from './postgres.js';
import { temporaryDirectory } from './temporary.js';

/** Requests with one token, below one URL. A plain object is sent as JSON. */
export function caller(url, token) {
  async function send(method, path, body, headers = {}) {
    const isJson = body?.constructor === Object;
    const response = await fetch(url + path, {
      method,
      headers: { ...(token && { Authorization: `Bearer ${token}` }), ...headers },
      body: isJson ? JSON.stringify(body) : body,
      duplex: 'half',
      redirect: 'manual',
    });
    const bytes = Buffer.from(await response.arrayBuffer());
    const json =
      bytes.length > 0 && /[/+]json/.test(response.headers.get('content-type')) ? JSON.parse(bytes) : undefined;
    return { status: response.status, headers: response.headers, bytes, text: bytes.toString(), json };
  }
  return {
    url,
    token,
    send,
    get: (path = '', headers = {}) => send('GET', path, undefined, headers),
    put: (path, body, headers) => send('PUT', path, body, headers),
    post: (path, body, headers) => send('POST', path, body, headers),
    patch: (path, body, headers) => send('PATCH', path, body, headers),
    delete: (path = '', headers = {}) => send('DELETE', path, undefined, headers),
  };
}

function created({ status, json, text }) {
  if (status !== 201) throw new Error(`${status}: ${text}`);
  return json;
}

/** Makes a workspace, and resolves to its owner's caller. Its `agent(name)` resolves to an agent's. */
export async function makeWorkspace(tenant, id = 'task', terms = {}) {
  created(await tenant.post('/v1/workspaces', { id, ...terms }));
  const owner = caller(`${tenant.url}/v1/workspaces/${id}`, tenant.token);
  const agent = async (name = 'agent', more = {}) =>
    caller(owner.url, created(await owner.post('/tokens', { agent: name, ...more })).token);
  return { ...owner, agent };
}

/** A gateway in this process until the test ends, on a directory of its own. It takes `startGateway`'s options. */
export async function testGateway(options = {}) {
  const data = options.data ?? temporaryDirectory();
  const log = [];
  const running = await startGateway({ data, logTo: { write: (line) => log.push(line) }, ...options });
  onTestFinished(() => running.close());
  async function tenant(name = 'acme') {
    const grant = { tenant: name, workspace: null, agent: null, home: null, expiresAt: null };
    return caller(running.url, (await running.gateway.registry.tokens.create(grant)).token);
  }
  const workspace = async (id = 'task', terms = {}) => makeWorkspace(await tenant(), id, terms);
  return { ...running, data, log, tenant, workspace, admin: () => tenant(ADMIN) };
}

/** Resolves once it is subscribed. `next()` resolves to the next change, or to nothing when the stream ends. */
export const subscribe = (who, prefix = '/', headers = {}) => listen(who, `/events?prefix=${prefix}`, headers);

/** The same for any stream of events. */
export async function listen({ url, token }, path, headers = {}) {
  const response = await fetch(url + path, {
    headers: { Authorization: `Bearer ${token}`, ...headers },
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = '';
  async function next() {
    while (!/^data: .*\n\n/m.test(text)) {
      const { done, value } = await reader.read();
      if (done) return undefined;
      text += value;
    }
    const { 0: whole, 1: data, index } = /^data: (.*)\n\n/m.exec(text);
    text = text.slice(index + whole.length);
    return JSON.parse(data);
  }
  await next();
  return { next, cancel: () => reader.cancel() };
}

/** The built command, for a project of `makeProject`. Resolves once it listens. */
export async function spawnGateway(project, args) {
  const running = project.start(['serve', 'http', '--port', '0', ...args], { timeout: 110_000 });
  const failed = running.finished.then(({ stderr }) => Promise.reject(new Error(`The gateway ended:\n${stderr}`)));
  const [line] = await Promise.race([once(running.child.stdout, 'data'), failed]);
  return { ...running, url: String(line).trim() };
}

/** The same caller, through another gateway. */
export const through = (gateway, { url, token }) =>
  caller(gateway.url + new URL(url).pathname.replace(/^\/$/, ''), token);

/**
 * Runs a file's tests on both set-ups. `start` takes `testGateway`'s options. Each test has a database and a blob store
 * of its own, which all gateways that it starts share.
 */
export function onEachStore(define) {
  describe('on SQLite', () => {
    let data: string | undefined;
    beforeEach(() => {
      data = undefined;
    });
    define((options = {}) => {
      data ??= temporaryDirectory();
      return testGateway({ data, ...options });
    });
  });

  describe('on PostgreSQL and MinIO', () => {
    let [postgres, minio, name] = [undefined, undefined, ''];
    beforeAll(async () => {
      [postgres, minio] = await Promise.all([startPostgres(), startMinio()]);
      for (const [variable, value] of Object.entries(minio.env)) vi.stubEnv(variable, value);
      return async () => {
        vi.unstubAllEnvs();
        await Promise.all([postgres.stop(), minio.stop()]);
      };
    });
    beforeEach(() => {
      name = `test_${randomBytes(4).toString('hex')}`;
      execFileSync(postgresProgram('psql'), ['-qc', `CREATE DATABASE ${name}`, postgres.url]);
    });
    define((options = {}) => {
      const store = postgres.url.replace('/postgres?', `/${name}?`);
      return testGateway({ store, blobs: `${minio.bucket}/${name}`, ...options });
    });
  });
}

/** Moves the clock on until the test ends. */
export function later(ms) {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + ms, shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
}
