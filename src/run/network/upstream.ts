// The person's own proxy, as their HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY name it.
import { request } from 'node:http';
import { isIP, type Socket } from 'node:net';
import ipaddr from 'ipaddr.js';
import { getProxyForUrl } from 'proxy-from-env';
import { authorityOf } from './hosts.js';

export function upstreamFor(scheme: 'http' | 'https', host: string, port: number): URL | undefined {
  const written = getProxyForUrl(`${scheme}://${authorityOf(host, port)}`);
  if (!written || isExempt(host)) return undefined;
  // The library would give a proxy without a scheme that of the request, where curl and git take http.
  const isBare = !Object.entries(process.env).some(([name, value]) => /_proxy$/i.test(name) && value === written);
  if (URL.canParse(written)) return new URL(isBare ? written.replace(/^https:/, 'http:') : written);
  throw new Error("the host's proxy variable is not a URL");
}

/** The forms of NO_PROXY that curl and Go know beyond the library's: ranges, and a domain for all below it. */
function isExempt(host: string): boolean {
  return (process.env.no_proxy || process.env.NO_PROXY || '').split(/[,\s]+/).some((entry) => {
    if (!isIP(host)) return entry !== '' && host.endsWith(`.${entry.toLowerCase()}`);
    if (!ipaddr.isValidCIDR(entry)) return false;
    const [address, range] = [ipaddr.parse(host), ipaddr.parseCIDR(entry)];
    return address.kind() === range[0].kind() && address.match(range);
  });
}

export const isSocks = (proxy: URL): boolean => proxy.protocol.startsWith('socks');

export function endpointOf(url: URL): { host: string; port: number } {
  const usualPort = isSocks(url) ? 1080 : url.protocol === 'https:' ? 443 : 80;
  return { host: url.hostname.replace(/^\[|\]$/g, ''), port: Number(url.port) || usualPort };
}

/** The header for the name and password in a URL, if it has them. */
export function basicAuthorization(header: string, { username, password }: URL): Record<string, string> {
  const pair = `${decodeURIComponent(username)}:${decodeURIComponent(password)}`;
  return username || password ? { [header]: `Basic ${Buffer.from(pair).toString('base64')}` } : {};
}

/** Has the proxy at the other end of `socket` connect it to a host. */
export async function tunnelThrough(socket: Socket, proxy: URL, host: string, port: number): Promise<Socket> {
  if (isSocks(proxy)) {
    const { SocksClient } = await import('socks');
    const [userId, password] = [decodeURIComponent(proxy.username), decodeURIComponent(proxy.password)];
    await SocksClient.createConnection({
      existing_socket: socket,
      proxy: { ...endpointOf(proxy), type: proxy.protocol.startsWith('socks4') ? 4 : 5, userId, password },
      command: 'connect',
      destination: { host, port },
    });
    return socket;
  }
  const path = authorityOf(host, port);
  const headers = { host: path, ...basicAuthorization('proxy-authorization', proxy) };
  return new Promise((resolve, reject) => {
    request({ createConnection: () => socket, method: 'CONNECT', path, headers })
      .on('error', reject)
      .on('connect', ({ statusCode }, _, head) => {
        if (statusCode !== 200) return reject(new Error(`the host's proxy answered ${statusCode}`));
        socket.unshift(head);
        resolve(socket);
      })
      .end();
  });
}
