// Stand-ins for the world outside, on every address of the namespace that it is started in. Each request is noted in
// the file $REQUESTS. With `host` it plays the services of the person's own machine instead.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { appendFileSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect, createServer as createTcpServer } from 'node:net';
import packets from 'dns-packet';

const [role] = process.argv.slice(2);
const NAMES = {
  'site.test': '11.0.0.2',
  'other.test': '11.0.0.2',
  'api.anthropic.com': '11.0.0.2',
  'inward.test': '11.0.0.1',
};
for (const name of ['api.openai.com', 'generativelanguage.googleapis.com']) NAMES[name] = '11.0.0.2';
const note = (text) => appendFileSync(process.env.REQUESTS, `${text}\n`);
const listening = [];
const listen = (server, port) => listening.push(once(server.listen(port, '0.0.0.0'), 'listening'));

let streaming;
function answer({ headers, url }, response) {
  const key = headers['x-api-key'] ?? headers['x-goog-api-key'] ?? headers.authorization;
  note([role, `${headers.host}${url}`, key].filter(Boolean).join(' '));
  // The rest of a stream comes only when its client shows that it has the beginning.
  if (url.endsWith('/stream')) {
    streaming = response;
    return response.write('first\n');
  }
  if (url.endsWith('/go-on')) streaming.end('second\n');
  response.end(`${role}\n`);
}
for (const port of [80, 8080]) listen(createServer(answer), port);

if (role === 'outside') {
  const [key, cert] = ['key', 'cert'].map((name) => readFileSync(`/tmp/${name}.pem`));
  listen(createTlsServer({ key, cert }, answer), 443);

  // Only these two proxies know the name hidden.test.
  const join = (client, port) =>
    client.pipe(connect(port, '11.0.0.2').on('error', () => {})).pipe(client.on('error', () => {}));
  const proxy = createServer(({ url, headers }, response) => {
    note(`proxy ${url} ${headers['proxy-authorization']}`);
    response.end('proxied\n');
  }).on('connect', ({ url, headers }, client) => {
    note(`proxy ${url} ${headers['proxy-authorization']}`);
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    join(client, Number(url.split(':')[1]));
  });
  listen(proxy, 3128);
  const socks = createTcpServer(async (client) => {
    await once(client, 'data');
    client.write(Buffer.of(5, 0));
    const [request] = await once(client, 'data');
    note(`socks ${request.subarray(5, -2)}`);
    client.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
    join(client, request.readUInt16BE(request.length - 2));
  });
  listen(socks, 1080);

  const dns = createSocket('udp4', (bytes, { address, port }) => {
    const { id, questions } = packets.decode(bytes);
    const [{ name, type }] = questions;
    if (!NAMES[name]) note(`dns ${name}`);
    const data = NAMES[name] && { A: NAMES[name], TXT: 'text' }[type];
    const flags = packets.RECURSION_AVAILABLE | (NAMES[name] ? 0 : 3);
    dns.send(
      packets.encode({ type: 'response', id, flags, questions, answers: data ? [{ name, type, data }] : [] }),
      port,
      address,
    );
  });
  listening.push(once(dns.bind(53, '11.0.0.2'), 'listening'));
}
await Promise.all(listening);
console.log('ready');
