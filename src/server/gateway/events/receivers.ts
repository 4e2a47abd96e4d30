// Where a webhook may go. A tenant chooses the URL, and the request leaves from inside the operator's network.
import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { request as http, type IncomingMessage } from 'node:http';
import { request as https } from 'node:https';
import type { LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { SluiceError } from '../../../base/errors.js';
import { mutex } from '../../../base/mutex.js';
import { isPublic, whyInward } from '../../../run/network/addresses.js';

export class Receivers {
  private readonly allowed;
  /** Node looks up only two names at a time, also for the database, so a tenant gets one turn. */
  private readonly lookups = new Map<string, ReturnType<typeof mutex>>();

  /** `networks` are in CIDR notation, and are open although they aren't public. */
  constructor(networks: readonly string[]) {
    this.allowed = networks.map((network) => ipaddr.parseCIDR(network));
  }

  /** All addresses of the URL's host. It rejects with EACCES if any is closed. */
  async resolve(tenant: string, url: URL): Promise<LookupAddress[]> {
    const inTurn = this.lookups.get(tenant) ?? mutex();
    this.lookups.set(tenant, inTurn);
    const addresses = await inTurn(() => lookup(url.hostname.replace(/^\[|\]$/g, ''), { all: true }));
    for (const { address } of addresses) {
      if (this.isAllowed(address) || (isPublic(address) && !(await whyInward(address)))) continue;
      throw new SluiceError(
        'EACCES',
        "A webhook can't go to the gateway's own machine or network.",
        'Give a public address, or have the gateway started with --webhook-network for this one.',
      );
    }
    return addresses;
  }

  /** Connects only to addresses that were just checked, and follows no redirect. The answer's body is not read. */
  async post(
    tenant: string,
    url: URL,
    { body, ...options }: { headers: Record<string, string>; body: string; signal: AbortSignal },
  ): Promise<IncomingMessage> {
    const addresses = await this.resolve(tenant, url);
    const checked: LookupFunction = (_host, _options, found) => found(null, addresses);
    const connection = { agent: false, lookup: checked, autoSelectFamily: true };
    return new Promise((resolve, reject) => {
      const request = (url.protocol === 'https:' ? https : http)(url, { ...options, ...connection, method: 'POST' });
      request.on('error', reject).on('close', () => reject(new Error('it closed the connection')));
      request.on('response', (response) => resolve(response.destroy())).end(body);
    });
  }

  private isAllowed(address: string): boolean {
    const parsed = ipaddr.process(address);
    return this.allowed.some((network) => network[0].kind() === parsed.kind() && parsed.match(network));
  }
}
