import { createSocket } from 'node:dgram';
import { getServers } from 'node:dns';
import { once } from 'node:events';
import { isIP } from 'node:net';
import packets, { type Answer } from 'dns-packet';
import { errorCode } from '../../base/errors.js';
import type { Destination, Dialler } from './dialler.js';
import { parseAuthority } from './hosts.js';
import { upstreamFor } from './upstream.js';

const CODES = { ok: 0, failed: 2, unknownName: 3 };
/** More would not fit into a plain datagram. */
const MAX_ADDRESSES = 4;
const MAX_REMEMBERED = 65_536;
const MAX_PENDING = 256;
const TTL_SECONDS = 60;
const RELAY_TIMEOUT_MS = 5000;

/** The sandbox's DNS server. It remembers its answers, so that a connection to an address is judged and logged by name. */
export class Resolver {
  readonly #names = new Map<string, { host: string; isMadeUp: boolean }>();
  #madeUp = 0;
  #pending = 0;

  constructor(private readonly dialler: Dialler) {}

  meaningOf(address: string): Pick<Destination, 'host' | 'address'> {
    const { host = address, isMadeUp = false } = this.#names.get(address) ?? {};
    return { host, address: isMadeUp ? undefined : address };
  }

  /** Rejects for a query that deserves no answer. */
  async answer(bytes: Buffer): Promise<Buffer> {
    const { id, questions: [question] = [] } = packets.decode(bytes);
    if (!question || this.#pending >= MAX_PENDING) throw new Error('dropped');
    const reply = (code: number, answers: Answer[] = []): Buffer => {
      const flags = packets.RECURSION_DESIRED | packets.RECURSION_AVAILABLE | code;
      return packets.encode({ type: 'response', id, flags, questions: [question], answers });
    };
    const { host } = parseAuthority(question.name) ?? {};
    if (host === undefined || isIP(host)) return reply(CODES.unknownName);
    // Only IPv4 has a route out of the sandbox.
    if (question.type === 'AAAA') return reply(CODES.ok);
    this.#pending++;
    try {
      if (question.type !== 'A') {
        this.dialler.admitLookup(host);
        // Made anew, so that nothing leaves but the question that was logged.
        return await relay(packets.encode({ id, flags: packets.RECURSION_DESIRED, questions: [question] }));
      }
      const addresses = await this.#addressesOf(host);
      return reply(
        CODES.ok,
        addresses.map((data) => ({ type: 'A', name: question.name, ttl: TTL_SECONDS, data })),
      );
    } catch (error) {
      return reply(errorCode(error) === 'EAI_AGAIN' ? CODES.failed : CODES.unknownName);
    } finally {
      this.#pending--;
    }
  }

  async #addressesOf(host: string): Promise<string[]> {
    let isMadeUp = false;
    const found = await this.dialler.lookUp(host).catch((error) => {
      if (errorCode(error) === undefined || !upstreamFor('https', host, 443)) throw error;
      // Behind a proxy, often only the proxy can resolve outside names. 198.18.0.0/15 is in use nowhere.
      isMadeUp = true;
      const number = ++this.#madeUp % MAX_REMEMBERED;
      return [`198.18.${number >> 8}.${number & 0xff}`];
    });
    const addresses = found.slice(0, MAX_ADDRESSES);
    if (this.#names.size >= MAX_REMEMBERED) this.#names.clear();
    for (const address of addresses) this.#names.set(address, { host, isMadeUp });
    return addresses;
  }
}

/** Asks the host's own DNS server, for records such as SRV and TXT. */
async function relay(query: Buffer): Promise<Buffer> {
  const [server = '127.0.0.1'] = getServers();
  const { host = server, port = 53 } = parseAuthority(server) ?? {};
  const socket = createSocket(isIP(host) === 6 ? 'udp6' : 'udp4').unref();
  try {
    socket.connect(port, host, () => socket.send(query, () => {}));
    return (await once(socket, 'message', { signal: AbortSignal.timeout(RELAY_TIMEOUT_MS) }))[0];
  } finally {
    socket.close();
  }
}
