// Clients on bare sockets. Node's own client costs more than a bare handler does, and would flatter every ratio to it.
import { connect } from 'node:net';

function client(url, request, until, latencies) {
  return new Promise((resolve, reject) => {
    const socket = connect({ host: url.hostname, port: url.port, noDelay: true }).setEncoding('latin1');
    let [answer, sentAt] = ['', 0];
    function send() {
      [answer, sentAt] = ['', performance.now()];
      if (sentAt < until) socket.write(request);
      else socket.end(resolve);
    }
    socket.on('connect', send).on('error', reject);
    socket.on('close', () => reject(new Error('The server closed a connection.')));
    socket.on('data', (piece) => {
      answer += piece;
      const bodyAt = answer.indexOf('\r\n\r\n') + 4;
      if (bodyAt < 4) return;
      const length = /^content-length: (\d+)/im.exec(answer)?.[1];
      if (length !== undefined && answer.length < bodyAt + Number(length)) return;
      if (length === undefined || !answer.startsWith('HTTP/1.1 200')) {
        socket.destroy(new Error(`Not a 200 with a length: ${answer.slice(0, 500)}`));
        return;
      }
      latencies.push(performance.now() - sentAt);
      send();
    });
  });
}

/** One client for each URL repeats its request for `ms`, each time as soon as the last is answered. */
export async function load(urls, { method, token, body = '' }, ms) {
  const latencies = [];
  const start = performance.now();
  await Promise.all(
    urls.map((text) => {
      const url = new URL(text);
      const head = `${method} ${url.pathname} HTTP/1.1\r\nHost: ${url.host}\r\nAuthorization: Bearer ${token}`;
      const request = Buffer.from(`${head}\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
      return client(url, request, start + ms, latencies);
    }),
  );
  const requests = latencies.length;
  const rate = (1000 * requests) / (performance.now() - start);
  return { requests, rate, p99Ms: Float64Array.from(latencies).sort()[Math.floor(0.99 * requests)] };
}
