import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { startGateway } from '../../dist/server/gateway/server.js';
import { SLUICE } from '../../scripts/commands.js';

const FILE = '/task/files/artifacts/result';
const OLD = Buffer.from('the version before');

export async function withGateway(data, work) {
  const running = await startGateway({ data, logTo: { write() {} } });
  return work(running).finally(() => running.close());
}

export async function uploadCommit(place, trial) {
  const data = join(place.disk, 'gateway');
  const bytes = Buffer.alloc(3_000_000, place.seed);
  let token;
  const call = (url, method, path, body) =>
    fetch(`${url}/v1/workspaces${path}`, {
      method,
      headers: { Authorization: `Bearer ${token}`, ...(path.endsWith('commit') && { 'Idempotency-Key': 'once' }) },
      body: Buffer.isBuffer(body) ? body : JSON.stringify(body),
    });
  const offer = await withGateway(data, async ({ url, gateway }) => {
    const grant = { tenant: 'acme', workspace: null, agent: null, home: null, expiresAt: null };
    ({ token } = await gateway.registry.tokens.create(grant));
    await call(url, 'POST', '', { id: 'task' });
    await call(url, 'PUT', FILE, OLD);
    const wanted = {
      path: '/artifacts/result',
      size: bytes.length,
      sha256: createHash('sha256').update(bytes).digest('hex'),
    };
    const offered = await (await call(url, 'POST', '/task/uploads', wanted)).json();
    assert((await fetch(offered.url, { method: 'PUT', headers: offered.headers, body: bytes })).ok);
    return offered;
  });
  const commit = (url) => call(url, 'POST', `/task/uploads/${offer.id}/commit`);

  const server = trial.start([SLUICE, 'serve', 'http', '--port', '0', '--data', data, '--log-level', 'silent']);
  await Promise.race([once(server.reader, 'line'), server.ended]);
  trial.begin();
  const isCommitted = await commit(server.lines[0]).then(
    ({ ok }) => ok,
    () => false,
  );
  if (isCommitted) trial.finish();
  server.child.kill('SIGTERM');
  await server.ended;

  const fsck = () => place.sluice('fsck', 'task', '--tenant', 'acme', '--data', data);
  await fsck();
  await withGateway(data, async ({ url }) => {
    const download = async () => Buffer.from(await (await call(url, 'GET', FILE)).arrayBuffer());
    const found = await download();
    assert(found.equals(bytes) || (!isCommitted && found.equals(OLD)), 'The file is neither version');
    const again = await commit(url);
    assert(again.ok, `A second commit failed: ${await again.text()}`);
    assert((await download()).equals(bytes), 'The file is not what was committed');
  });
  await fsck();
}
