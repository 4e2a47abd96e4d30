import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createServer as createHttpServer, request } from 'node:http';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { Dialler, MAX_CONNECTIONS } from '../../src/run/network/dialler.js';
import { HostRules } from '../../src/run/network/hosts.js';
import { Listeners } from '../../src/run/network/listeners.js';
import { createProxy } from '../../src/run/network/proxy.js';

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}

const echo = () => listen(createServer({ allowHalfOpen: true }, (socket) => socket.on('error', () => {}).pipe(socket)));

/** Every name resolves to loopback, where the test's own servers are. */
async function proxyFor(...hosts: string[]) {
  const directory = mkdtempSync(join(tmpdir(), 'sluice-proxy-'));
  const socketPath = join(directory, 'socket');
  const refusals = [];
  const lookups = [];
  const dialler = new Dialler({
    rules: new HostRules(hosts, false),
    record: ({ outcome, detail }) => outcome === 'denied' && refusals.push(detail),
    async resolve(name) {
      lookups.push(name);
      return [{ address: '127.0.0.1', family: 4 }];
    },
  });
  const [proxy, listeners] = [createProxy(dialler), new Listeners()];
  await listeners.listen({ path: socketPath }, async (client) => proxy.emit('connection', client.resume()));
  const close = () => {
    listeners.close();
    dialler.close();
  };
  onTestFinished(() => {
    close();
    rmSync(directory, { recursive: true });
  });
  const send = (bytes: string) => {
    const socket = connect(socketPath).on('error', () => {});
    socket.write(bytes);
    return socket;
  };
  return { directory, socketPath, refusals, lookups, close, send };
}

const tunnelTo = (authority: string) => `CONNECT ${authority} HTTP/1.1\r\n\r\n`;
const get = (url: string) => `GET ${url} HTTP/1.1\r\nConnection: close\r\n\r\n`;

test('a tunnel carries early bytes, and the whole answer after the client has stopped sending', async () => {
  const port = await echo();
  const { send, lookups } = await proxyFor('app.test', 'localhost');
  const body = 'x'.repeat(3_000_000);
  const answer = await text(send(`${tunnelTo(`App.Test.:${port}`)}early`).end(body));
  expect(answer === `HTTP/1.1 200 Connection Established\r\n\r\nearly${body}`).toBe(true);
  expect(lookups).toEqual(['app.test']);
});

test('a plain request keeps its path and body, and names the host that was judged', async () => {
  const port = await listen(
    createHttpServer(async (incoming, response) => {
      response.writeHead(201, { 'set-cookie': ['a=1', 'b=2'] });
      response.end(JSON.stringify({ url: incoming.url, headers: incoming.headers, body: await text(incoming) }));
    }),
  );
  const { socketPath } = await proxyFor('app.test', '127.0.0.1');
  const headers = { host: 'other.test', 'proxy-authorization': 'secret' };
  const outgoing = request({ socketPath, method: 'POST', path: `http://app.test:${port}/a%2Fb/../c?d`, headers });
  outgoing.write('one ');
  const [answer] = await once(outgoing.end('two'), 'response');
  expect([answer.statusCode, answer.headers['set-cookie']]).toEqual([201, ['a=1', 'b=2']]);
  expect(JSON.parse(await text(answer))).toEqual({
    url: '/a%2Fb/../c?d',
    headers: { host: `app.test:${port}`, connection: 'close', 'transfer-encoding': 'chunked' },
    body: 'one two',
  });
});

test('a host that is not allowed is refused and reported without being looked up', async () => {
  const port = await echo();
  const { send, refusals, lookups } = await proxyFor('app.test', 'localhost');
  expect(await text(send(tunnelTo(`other.test:${port}`)))).toMatch(/^HTTP\/1.1 403/);
  expect(await text(send(get(`http://other.test:${port}/`)))).toMatch(/^HTTP\/1.1 403/);
  const refusal = { host: 'other.test', port, reason: 'it is not an allowed host' };
  expect({ refusals, lookups }).toEqual({ refusals: [refusal, refusal], lookups: [] });
});

test('an allowed name that resolves to loopback is refused', async () => {
  const port = await echo();
  const { send, refusals } = await proxyFor('app.test');
  expect(await text(send(tunnelTo(`app.test:${port}`)))).toMatch(/^HTTP\/1.1 403/);
  expect(refusals).toEqual([{ host: 'app.test', port, reason: expect.stringContaining('resolves to 127.0.0.1') }]);
});

test('a malformed or oversized request gets an error status', async () => {
  const { send } = await proxyFor();
  for (const bytes of ['nonsense\r\n\r\n', get('/'), get('ftp://app.test/'), tunnelTo('app.test')]) {
    expect(await text(send(bytes))).toMatch(/^HTTP\/1.1 400/);
  }
  expect(await text(send(get(`http://app.test/${'x'.repeat(33_000)}`)))).toMatch(/^HTTP\/1.1 431/);
});

test.each(['', 'nonsense', 'HTTP/1.1 099 Low\r\n\r\n', 'HTTP/1.1 101 Up\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n'])(
  'a host that answers %j gives a 502',
  async (answer) => {
    const port = await listen(
      createServer((socket) => socket.on('error', () => {}).once('data', () => socket.end(answer))),
    );
    const { send } = await proxyFor('127.0.0.1');
    expect(await text(send(get(`http://127.0.0.1:${port}/`)))).toMatch(/^HTTP\/1.1 502/);
  },
);

test('connections are bounded, and closing cuts them all and removes the socket', async () => {
  const port = await echo();
  const { send, close, directory } = await proxyFor('127.0.0.1');
  const closed = [];
  for (let count = 0; count < MAX_CONNECTIONS; count++) {
    const socket = send(tunnelTo(`127.0.0.1:${port}`));
    await once(socket, 'data');
    closed.push(once(socket, 'close'));
  }
  expect(await text(send(tunnelTo(`127.0.0.1:${port}`)))).toMatch(/^HTTP\/1.1 503/);
  close();
  await Promise.all(closed);
  expect(readdirSync(directory)).toEqual([]);
});

test('clients that hang up on a silent host give their connections back', async () => {
  const server = createServer((socket) => socket.on('error', () => {}).resume());
  const port = await listen(server);
  const { send } = await proxyFor('127.0.0.1');
  for (const bytes of [get(`http://127.0.0.1:${port}/`), tunnelTo(`127.0.0.1:${port}`)]) {
    const client = send(bytes);
    const [upstream] = await once(server, 'connection');
    client.destroy();
    await new Promise((resolve) => upstream.once('close', resolve));
    expect(upstream.destroyed).toBe(true);
  }
});

test('an answer says that its connection closes, even if the host does not', async () => {
  const answer = 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok';
  const port = await listen(createServer((socket) => socket.once('data', () => socket.end(answer))));
  const { send } = await proxyFor('127.0.0.1');
  const request = `GET http://127.0.0.1:${port}/ HTTP/1.1\r\n\r\n`;
  expect(await text(send(request))).toBe(answer.replace('OK', 'OK\r\nConnection: close'));
});
