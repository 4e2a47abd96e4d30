import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startGateway } from '../../dist/server/gateway/server.js';
import { SLUICE } from '../../scripts/commands.js';
import { startPostgres } from '../../scripts/postgres.js';
import { seeded } from '../random.js';
import { expectOneOf, perform, workload } from '../workload.js';
import { withGateway } from './upload.js';

const GRANT = { tenant: 'acme', workspace: null, agent: null, home: null, expiresAt: null };
const AREA = '/artifacts';

/** A tenant's requests. None is tried again, so each answer is to one attempt. */
function tenant(url, token) {
  const send = (method, path, body) =>
    fetch(`${url}/v1${path}`, {
      method,
      headers: { Authorization: `Bearer ${token}` },
      body: Buffer.isBuffer(body) ? body : JSON.stringify(body),
    });
  async function call(method, path, body) {
    const response = await send(method, path, body);
    const bytes = Buffer.from(await response.arrayBuffer());
    assert(response.ok, `${method} ${path}: ${bytes}`);
    return bytes;
  }
  const file = (path) => `/workspaces/task/files${AREA}${path}`;
  const op = (op, path, rest) => call('POST', '/workspaces/task/ops', { op, path: AREA + path, ...rest });
  const fs = {
    writeFile: (path, data) => call('PUT', file(path), data),
    appendFile: (path, data) => call('PUT', `${file(path)}?append`, data),
    truncate: (path, size) => op('truncate', path, { size }),
    unlink: (path) => call('DELETE', file(path)),
    rename: (path, to) => op('rename', path, { to: AREA + to }),
  };
  async function create(files) {
    await call('POST', '/workspaces', { id: 'task' });
    for (const [path, data] of files) await fs.writeFile(path, data);
  }
  /** Those that are there, of all the files in `states`. */
  async function read(states) {
    const files = new Map();
    for (const path of new Set(states.flatMap((state) => [...state.keys()]))) {
      const response = await send('GET', file(path));
      const bytes = Buffer.from(await response.arrayBuffer());
      assert(response.ok || response.status === 404, `${path}: ${bytes}`);
      if (response.ok) files.set(path, bytes);
    }
    return files;
  }
  return { send, call, fs, create, read };
}

/** Changes to the registry and the blobs. Each returns the check that it has lasted. */
const ERRANDS = [
  async (acme) => {
    await acme.call('POST', '/workspaces', { id: 'new' });
    return (later) => later.call('GET', '/workspaces/new');
  },
  async (acme) => {
    const { id, token } = JSON.parse(await acme.call('POST', '/workspaces/task/tokens', { agent: 'revoked' }));
    await acme.call('DELETE', `/workspaces/task/tokens/${id}`);
    return async (_later, url) =>
      assert.equal((await tenant(url, token).send('GET', '/workspaces/task')).status, 401, 'A revoked token works');
  },
  async (acme) => {
    const bytes = Buffer.alloc(1_000_000, 'large');
    const sha256 = createHash('sha256').update(bytes).digest('hex');
    const wanted = { path: `${AREA}/large`, size: bytes.length, sha256 };
    const offer = JSON.parse(await acme.call('POST', '/workspaces/task/uploads', wanted));
    assert((await fetch(offer.url, { method: 'PUT', headers: offer.headers, body: bytes })).ok);
    await acme.call('POST', `/workspaces/task/uploads/${offer.id}/commit`);
    return async (later) =>
      assert((await later.call('GET', `/workspaces/task/files${wanted.path}`)).equals(bytes), 'An upload is lost');
  },
];

export async function gatewayWrites(place, trial) {
  const data = join(place.disk, 'gateway');
  const { steps, states } = workload(place.seed, 8 * ERRANDS.length);
  const token = await withGateway(data, async ({ url, gateway }) => {
    const made = await gateway.registry.tokens.create(GRANT);
    await tenant(url, made.token).create(states[0]);
    return made.token;
  });

  const server = trial.start([SLUICE, 'serve', 'http', '--port', '0', '--data', data, '--log-level', 'silent']);
  await Promise.race([once(server.reader, 'line'), server.ended]);
  const acme = tenant(server.lines[0], token);
  await acme.call('GET', '/workspaces/task');
  const checks = [];
  let done = 0;
  trial.begin();
  try {
    for (const step of steps) {
      await perform(acme.fs, step);
      if (++done % 8 === 4) checks.push(await ERRANDS[checks.length](acme));
    }
    trial.finish();
  } catch (error) {
    if (!server.child.killed) throw error;
  }
  server.child.kill('SIGKILL');
  await server.ended;

  await place.sluice('fsck', 'task', '--tenant', 'acme', '--data', data);
  await withGateway(data, async ({ url }) => {
    const later = tenant(url, token);
    expectOneOf(await later.read(states), states.slice(done, done + 2), `After ${done} answers the workspace`);
    for (const check of checks) await check(later, url);
  });
}

/** One gateway's latest commits are lost, and the other then makes as many, to other files. */
export async function failover(place) {
  const { below } = seeded(`failover ${place.seed}`);
  const { steps, states } = workload(place.seed, 12);
  const [kept, lostCount] = [below(8), 1 + below(3)];
  const postgres = await startPostgres();
  const options = { store: postgres.url, data: place.disk, logTo: { write() {} } };
  const gateways = [await startGateway(options), await startGateway(options)];
  try {
    const { token } = await gateways[0].gateway.registry.tokens.create(GRANT);
    const [one, other] = gateways.map(({ url }) => tenant(url, token));
    await one.create(states[0]);
    for (const step of steps.slice(0, kept)) await perform(one.fs, step);
    const failOver = await postgres.makeStandby();
    const named = (name) =>
      new Map(Array.from({ length: lostCount }, (_, i) => [`/${name}${i}`, Buffer.from(`${name} ${i}`)]));
    const [lost, made] = [named('lost'), named('made')];
    for (const [path, data] of lost) await one.fs.writeFile(path, data);
    await failOver();
    for (const { url } of gateways) while (!(await fetch(`${url}/readyz`)).ok) await sleep(20);
    for (const [path, data] of made) await other.fs.writeFile(path, data);

    const all = [...states, lost, made];
    expectOneOf(await one.read(all), [new Map([...states[kept], ...made])], 'After the failover the workspace');
    for (const [path, data] of lost) await one.fs.appendFile(path, data);
    for (const step of steps.slice(kept)) await perform(one.fs, step);
    expectOneOf(await other.read(all), [new Map([...states.at(-1), ...made, ...lost])], 'In the end the workspace');
    await place.sluice('fsck', 'task', '--tenant', 'acme', '--store', postgres.url, '--data', place.disk);
  } finally {
    await Promise.all(gateways.map((gateway) => gateway.close())).finally(postgres.stop);
  }
}
