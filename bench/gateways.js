// The servers of the gateway suite, each in a process of its own, and the calls that it makes on them.
import { spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../scripts/minio.js';
import { ENV, interrupted, node, run, sluice } from './processes.js';

const START_WITHIN_MS = 30_000;
const BLOCK = randomBytes(2 ** 20);

async function startServer(commandFor, scratch, env) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const [file, ...args] = commandFor(String(port));
  const logFile = join(scratch, 'server.log');
  const log = openSync(logFile, 'w');
  const server = spawn(file, args, { env: { ...ENV, ...env }, stdio: ['ignore', log, log] });
  closeSync(log);
  const close = async () => server.kill('SIGKILL') && once(server, 'exit');
  const answers = () => fetch(`${url}/healthz`).then(Boolean, () => false);
  for (const until = Date.now() + START_WITHIN_MS; !(await answers()); await sleep(50)) {
    if (server.exitCode === null && Date.now() < until) continue;
    await close();
    throw new Error(`${args.join(' ')} did not start.\n${readFileSync(logFile, 'utf8')}`);
  }
  return { url, pid: server.pid, close };
}

export const startBareHono = (scratch) => startServer((port) => node('bare-hono.js', port), scratch);

/** `postgres` and `minio` are servers that the caller has started. */
export async function startGateway(scratch, { postgres, minio } = {}) {
  const data = ['--data', join(scratch, 'data')];
  const store = postgres ? ['--store', postgres.url] : [];
  const tokenFor = async (tenant) =>
    (await run(sluice('token', 'create', '--tenant', tenant, ...(postgres ? store : data)))).trim();
  const token = await tokenFor('bench');
  const options = [...data, ...store, ...(minio ? ['--blobs', minio.bucket] : [])];
  const server = await startServer((port) => sluice('serve', 'http', '--port', port, ...options), scratch, minio?.env);
  const headers = { authorization: `Bearer ${token}` };

  async function send(method, route, body) {
    const url = `${server.url}/v1/workspaces${route}`;
    const response = await fetch(url, { method, headers, body, signal: interrupted });
    if (response.ok) return response;
    throw new Error(`${method} ${route}: ${await response.text()}`);
  }
  const post = async (route, value) => (await send('POST', route, JSON.stringify(value))).json();

  async function upload(path, { size, sha256 }, pieces = piecesOf(size)) {
    const offer = await post('/bench/uploads', { path, size, sha256 });
    await put(offer, pieces);
    await post(`/bench/uploads/${offer.id}/commit`, {});
  }

  async function check(path, { sha256 }, query = '') {
    const hash = createHash('sha256');
    for await (const piece of (await send('GET', `/bench/files${path}${query}`)).body) hash.update(piece);
    if (hash.digest('hex') !== sha256) throw new Error(`${path} came back with other contents.`);
  }

  async function statements() {
    const metrics = await (await fetch(`${server.url}/metrics`)).text();
    return Number(/^sluice_postgres_statements_total (\S+)/m.exec(metrics)[1]);
  }

  await post('', { id: 'bench', policy: { quotas: [{ prefix: '/workspace', bytes: '50GiB' }] } }).catch((error) =>
    server.close().then(() => Promise.reject(error)),
  );
  return { ...server, token, tokenFor, send, post, upload, check, ...(postgres && { statements }) };
}

/** The same bytes each time, from memory, so that no disk is read while a transfer is timed. */
export function* piecesOf(size, pieceBytes = BLOCK.length) {
  for (let offset = 0; offset < size; offset += pieceBytes)
    yield BLOCK.subarray(offset % BLOCK.length).subarray(0, Math.min(pieceBytes, size - offset));
}

export function contentOf(size) {
  const hash = createHash('sha256');
  for (const piece of piecesOf(size)) hash.update(piece);
  return { size, sha256: hash.digest('hex') };
}

export async function put({ url, headers }, pieces) {
  const sending = request(url, { method: 'PUT', headers, signal: interrupted });
  const [[response]] = await Promise.all([once(sending, 'response'), pipeline(pieces, sending)]);
  const answer = await text(response);
  if (response.statusCode !== 200) throw new Error(`A PUT got ${response.statusCode}: ${answer}`);
}
