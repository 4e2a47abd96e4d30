import type { Server } from 'node:http';
import { isWithin } from '../../base/paths.js';
import { type Dialler, Rejection, secure } from '../network/dialler.js';
import { createRelay } from '../network/relay.js';
import { basicAuthorization, endpointOf } from '../network/upstream.js';
import type { ModelKeys } from './keys.js';

/** A server may echo any other part of a request, and with it the key. */
const KEY_HEADERS = ['authorization', 'x-api-key', 'x-goog-api-key', 'api-key'];

/** Passes requests on to a model's base URL, with the real key for its stand-in. No redirect is followed. */
export function createBroker(dialler: Dialler, keys: ModelKeys): Server {
  return createRelay(async ({ url = '', method, headers: given }) => {
    const [, id = '', rest = ''] = /^\/(\w+)(.*)$/.exec(url) ?? [];
    const { base, provider } = keys.routeNamed(id) ?? {};
    const target = base && new URL(`${base.origin}/${rest.replace(/^\//, '')}`);
    if (!target || !isWithin(target.pathname, base.pathname.replace(/(.)\/$/, '$1')) || method === 'TRACE')
      throw new Rejection(404, "This is not under a model's base URL.");

    const headers: Record<string, string> = { host: base.host, ...basicAuthorization('authorization', base) };
    for (const name of KEY_HEADERS) if (given[name]) headers[name] = keys.reveal(String(given[name]), provider);
    // Google takes a key in the query too, where an error page or a redirect would repeat it.
    const inQuery = target.searchParams.get('key');
    if (inQuery && keys.reveal(inQuery, provider) !== inQuery) {
      target.searchParams.delete('key');
      headers['x-goog-api-key'] = keys.reveal(inQuery, provider);
    }

    const [path, endpoint] = [target.pathname + target.search, { ...endpointOf(base), isModel: true }];
    if (base.protocol === 'https:')
      return {
        socket: await secure(await dialler.dial({ ...endpoint, scheme: 'https' }), endpoint.host),
        path,
        headers,
      };
    const { socket, proxy } = await dialler.dialHttp({ ...endpoint, scheme: 'http' });
    if (!proxy) return { socket, path, headers };
    return { socket, path: target.href, headers: { ...headers, ...basicAuthorization('proxy-authorization', proxy) } };
  });
}
