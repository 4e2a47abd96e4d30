// What a tenant's small requests take while another copies a large tree and leaves large bodies unfinished.
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { interrupted, meter } from './processes.js';

const FILES_IN_A_DIRECTORY = 99;
const BODY_BYTES = 8_000_000;
const REQUEST_EVERY_MS = 20;
/** The bodies are held by the time that the copy begins. Their connections' arrival is not measured. */
const CONNECTING_MS = 1000;
const FILE = 'x'.repeat(1000);

function callerAt(url, token) {
  return async (method, route, body) => {
    const headers = { authorization: `Bearer ${token}` };
    const response = await fetch(`${url}/v1/workspaces${route}`, { method, headers, body, signal: interrupted });
    const answer = await response.text();
    if (!response.ok) throw new Error(`${method} ${route}: ${answer}`);
  };
}

const copy = (path, to) => ({ op: 'copy', path, to, recursive: true });

async function makeTree(server, entries) {
  for (let i = 0; i < FILES_IN_A_DIRECTORY; i++)
    await (await server.send('PUT', `/bench/files/scratch/tree/0/${i}`, 'x')).arrayBuffer();
  for (let i = 1; i < entries / (FILES_IN_A_DIRECTORY + 1); i++)
    await server.post('/bench/ops', copy('/scratch/tree/0', `/scratch/tree/${i}`));
}

/** Sends all but the end of each body, and begins again when the gateway gives one up. Returns how to stop. */
function holdBodies(url, token, count) {
  const { hostname, port, host } = new URL(url);
  const almostAll = Buffer.alloc(BODY_BYTES - 1, '1');
  const sockets = new Set();
  function hold(key) {
    const socket = connect(port, hostname).on('error', () => {});
    sockets.add(socket);
    socket.once('data', () => socket.destroy()).once('close', () => sockets.delete(socket) && hold(key));
    const head = `PUT /v1/workspaces/bench/kv/${key} HTTP/1.1\r\nHost: ${host}\r\nAuthorization: Bearer ${token}`;
    socket.write(`${head}\r\nContent-Length: ${BODY_BYTES}\r\n\r\n`);
    socket.write(almostAll);
  }
  for (let key = 0; key < count; key++) hold(key);
  return () => {
    for (const socket of sockets) socket.destroy();
    sockets.clear();
  };
}

/** Requests go out by the clock. A client that waited for each answer would count a long stall only once. */
async function latenciesDuring(work, request) {
  let isWorking = true;
  const ending = work.finally(() => {
    isWorking = false;
  });
  const requests = [];
  ending.catch(() => {});
  for (let i = 0; isWorking; i++) {
    const start = performance.now();
    const latency = request(i).then(() => performance.now() - start);
    latency.catch(() => {});
    requests.push(latency);
    await sleep(REQUEST_EVERY_MS);
  }
  await ending;
  return Float64Array.from(await Promise.all(requests)).sort();
}

export async function besideNoisyTenant(server, { copiedEntries, slowBodies }) {
  const quiet = callerAt(server.url, await server.tokenFor('quiet'));
  await quiet('POST', '', '{"id":"quiet"}');
  const file = '/quiet/files/artifacts/note';
  await quiet('PUT', file, FILE);
  await makeTree(server, copiedEntries);
  const { token } = await server.post('/bench/tokens', { agent: 'noisy' });
  const usage = meter(server.pid);
  const letGo = holdBodies(server.url, token, slowBodies);
  try {
    await sleep(CONNECTING_MS);
    const noisy = callerAt(server.url, token);
    const copying = noisy('POST', '/bench/ops', JSON.stringify(copy('/scratch/tree', '/scratch/copy')));
    const latencies = await latenciesDuring(copying, (i) => (i % 2 ? quiet('PUT', file, FILE) : quiet('GET', file)));
    return { value: latencies[Math.floor(0.99 * latencies.length)], peakBytes: usage().peakBytes };
  } finally {
    letGo();
  }
}
