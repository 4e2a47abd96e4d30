import { mkdtempSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { AwsV4Signer } from 'aws4fetch';
import { startMinio } from '../../scripts/minio.js';
import { startPostgres } from '../../scripts/postgres.js';
import { installWheel } from '../../scripts/python.js';
import { contentOf, piecesOf, put, startBareHono, startGateway } from '../gateways.js';
import { atLeast, atMost, both, serverUnder, under } from '../goals.js';
import { load } from '../http-load.js';
import { besideNoisyTenant } from '../noisy-tenant.js';
import { ENV, meter, program, run, timed } from '../processes.js';

const CLIENTS = 64;
const FILE = 'x'.repeat(1000);
const SLOW_PIECE_BYTES = 2048;
const once = { targets: ['sluice'], rounds: () => 1, isAlone: true };

/** What a job gives to `keep` is stopped when the visit ends. */
function open(_name, { scratch }) {
  const stops = [];
  async function keep(starting) {
    const server = await starting;
    stops.unshift(server.close ?? server.stop);
    return server;
  }
  async function close() {
    for (const stop of stops) await stop();
  }
  return { keep, gateway: (parts) => keep(startGateway(scratch, parts)), close };
}

async function serverFor({ keep, gateway }, { name, scratch }) {
  if (name === 'hono') return keep(startBareHono(scratch));
  return gateway(name === 'postgres' ? { postgres: await keep(startPostgres()) } : {});
}

const rate = (method, share) => ({
  targets: ['hono', 'sluice', 'postgres'],
  rounds: () => 1,
  unit: 'a second',
  goal: atLeast(share, 'hono'),
  async measure(visit, _, context) {
    visit.server ??= serverFor(visit, context);
    const { url, token, pid, statements } = await visit.server;
    const urls = Array.from({ length: CLIENTS }, (_, i) => `${url}/v1/workspaces/bench/files/artifacts/${i}`);
    const write = { method: 'PUT', token, body: FILE };
    const call = method === 'PUT' ? write : { method, token };
    const { loadMs } = context.sizes;
    visit.written ??= load(urls, write, 100);
    await visit.written;
    await load(urls, call, loadMs / 2);
    const [before, usage] = [await statements?.(), meter(pid)];
    const { requests, rate: value, p99Ms } = await load(urls, call, loadMs);
    const statementsPerRequest = statements && ((await statements()) - before) / requests;
    return { value, p99Ms, statementsPerRequest, peakBytes: usage().peakBytes };
  },
});

/** With the same checksum that the gateway's URLs demand, or for `minio-unchecked` with none. */
async function putDirectly({ env }, { size, sha256 }, isChecked) {
  const checksum = isChecked && { 'x-amz-checksum-sha256': Buffer.from(sha256, 'hex').toString('base64') };
  const headers = { 'content-length': String(size), ...checksum };
  const { url } = await new AwsV4Signer({
    ...{ accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY, service: 's3' },
    ...{ url: `${env.AWS_ENDPOINT_URL}/sluice/${size}`, method: 'PUT', headers, signQuery: true, allHeaders: true },
  }).sign();
  await put({ url, headers }, piecesOf(size));
}

async function transferSlowly(scratch, ms) {
  const gateway = await startGateway(scratch);
  const content = contentOf(130_000);
  async function* trickle() {
    for (const piece of piecesOf(content.size, SLOW_PIECE_BYTES)) {
      await sleep((ms * piece.length) / content.size);
      yield piece;
    }
  }
  try {
    const usage = meter(gateway.pid);
    await gateway.upload('/artifacts/slow', content, trickle());
    await gateway.check('/artifacts/slow', content);
    return { value: usage().peakBytes / 1e6 };
  } finally {
    await gateway.close();
  }
}

export const gateway = {
  open,
  jobs: {
    'http-write': rate('PUT', 0.25),
    'http-read': rate('GET', 0.5),
    'large-upload': {
      targets: ['minio', 'minio-unchecked', 'sluice'],
      rounds: (rounds) => Math.min(rounds, 2),
      isAlone: true,
      goal: atMost(1.2, 'minio'),
      setUp: (_, { mebibytes }) => contentOf(Math.ceil(mebibytes / 4) * 2 ** 20),
      async measure(visit, content, { name, scratch }) {
        const minio = await visit.keep(startMinio(scratch));
        const server = name === 'sluice' && (await visit.gateway({ minio }));
        const upload = (what) =>
          server ? server.upload(`/artifacts/${what.size}`, what) : putDirectly(minio, what, name === 'minio');
        await upload(contentOf(130_000));
        return { value: (await timed(() => upload(content))).value };
      },
    },
    'transfer-memory': {
      ...once,
      unit: 'MB',
      goal: under(200, 'MB'),
      async measure(visit, _, { sizes }) {
        const server = await visit.gateway();
        const usage = meter(server.pid);
        for (const [i, size] of [0, 130_000, 33 * 2 ** 20, sizes.mebibytes * 2 ** 20].entries()) {
          const content = contentOf(size);
          await server.upload(`/artifacts/${i}`, content);
          for (const query of ['', '?redirect=false']) await server.check(`/artifacts/${i}`, content, query);
        }
        return { value: usage().peakBytes / 1e6 };
      },
    },
    'python-memory': {
      ...once,
      unit: 'MB',
      goal: under(150, 'MB'),
      async measure(visit, _, { scratch, sizes }) {
        const [{ url, token }, python] = [await visit.gateway(), await installWheel(join(scratch, 'python'))];
        const options = { cwd: scratch, env: { ...ENV, SLUICE_URL: url, SLUICE_TOKEN: token } };
        return { value: (await run([python, program('python-transfer.py'), String(sizes.mebibytes)], options)) / 1e6 };
      },
    },
    'many-workspaces': {
      ...once,
      unit: 'open files',
      goal: both(under(1024, 'open files'), serverUnder(500)),
      async measure(visit, _, { sizes }) {
        const server = await visit.gateway();
        const usage = meter(server.pid);
        let [made, most] = [0, 0];
        async function lane() {
          while (made < sizes.workspaces) {
            const id = `w${made++}`;
            await server.post('', { id });
            await (await server.send('PUT', `/${id}/files/artifacts/note`, FILE)).arrayBuffer();
            most = Math.max(most, readdirSync(`/proc/${server.pid}/fd`).length);
          }
        }
        await Promise.all(Array.from({ length: 8 }, lane));
        return { value: most, ...usage() };
      },
    },
    'noisy-tenant': {
      ...once,
      goal: both(under(100, 'ms'), serverUnder(400)),
      measure: async (visit, _, { sizes }) => besideNoisyTenant(await visit.gateway(), sizes),
    },
    'slow-transfer': {
      ...once,
      unit: 'MB',
      goal: under(200, 'MB'),
      // It does little but wait, so it runs on a gateway of its own while the other jobs do.
      setUp(fixtures, { slowMs }) {
        const ending = transferSlowly(mkdtempSync(join(fixtures.root, 'slow-')), slowMs);
        ending.catch(() => {});
        return { ending };
      },
      measure: (_, { ending }) => ending,
    },
  },
};
