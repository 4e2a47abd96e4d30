import { isIP } from 'node:net';
import { SluiceError } from '../../base/errors.js';
import { canonicalAddress, isLoopback, isPublic, whyInward } from './addresses.js';

const MAX_HOSTS = 1000;
const MAX_NAME_LENGTH = 253;
const AUTHORITY = /^(\[[\da-f:.]+\]|[^\s:/\\?#@%*[\]]+)(?::(\d{1,5}))?$/i;
const NAME = /^[\w-]{1,63}(?:\.[\w-]{1,63})*$/;
const EXAMPLES = 'Write example.com, *.example.com or an address, each with :PORT if you like.';

/** `host` is a lower-case ASCII name or an address without brackets, in the one spelling that is compared and dialled. */
interface Authority {
  host: string;
  port: number | undefined;
}

/** Reads `host` or `host:port`. */
export function parseAuthority(text: string): Authority | undefined {
  const [, written, digits] = AUTHORITY.exec(text) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  if (!written || port === 0 || (port ?? 0) > 65535 || !URL.canParse(`http://${written}`)) return undefined;
  const host = new URL(`http://${written}`).hostname.replace(/^\[|[\].]$/g, '');
  if (isIP(host)) return { host: canonicalAddress(host), port };
  return host.length <= MAX_NAME_LENGTH && NAME.test(host) ? { host, port } : undefined;
}

export const authorityOf = (host: string, port: number): string => `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;

/** The hosts that a sandbox may reach: those that are named and, if it is open, all that lie outside this machine. */
export class HostRules {
  readonly #entries: readonly Authority[];

  constructor(
    hosts: readonly string[],
    private readonly isOpen: boolean,
  ) {
    if (hosts.length > MAX_HOSTS) {
      throw new SluiceError('usage', `At most ${MAX_HOSTS} hosts can be allowed.`, 'Group them: *.example.com');
    }
    this.#entries = hosts.map(parseEntry);
  }

  /** What is named of the host's loopback. */
  get onLoopback(): Authority[] {
    return this.#entries.filter(({ host }) => isLoopback(host));
  }

  /** With no port, whether any port of the host is named. */
  names(host: string, port?: number): boolean {
    return this.#entries.some(
      (entry) =>
        (port === undefined || (entry.port ?? port) === port) &&
        (entry.host.startsWith('*.') ? !isIP(host) && host.endsWith(entry.host.slice(1)) : entry.host === host),
    );
  }

  /** Why a host is refused before it is even looked up. */
  whyNotNamed(host: string, port?: number): string | undefined {
    const isNamed = this.names(host, port) || (isLoopback(host) && this.#namesLoopback(host, port));
    return this.isOpen || isNamed ? undefined : 'it is not an allowed host';
  }

  /** Why a host may not lead to this address. Whoever runs a name's DNS could point it at this machine or its network. */
  async whyClosed(host: string, address: string, port: number): Promise<string | undefined> {
    if (this.names(canonicalAddress(address), port) || (isLoopback(address) && this.#namesLoopback(address, port)))
      return undefined;
    const inward = await whyInward(address);
    if (inward) return host === address ? `it is ${inward}` : `it resolves to ${address}, ${inward}`;
    if (this.isOpen || isPublic(address)) return undefined;
    return `it resolves to ${address}, which is neither public nor allowed`;
  }

  /** `localhost` stands for every loopback address, and either of the usual two for `localhost`. */
  #namesLoopback(host: string, port: number | undefined): boolean {
    const others = host === 'localhost' ? ['127.0.0.1', '::1'] : ['localhost'];
    return others.some((name) => this.names(name, port));
  }
}

function parseEntry(written: string): Authority {
  const text = written.trim();
  const refuse = (why: string, cure: string): SluiceError =>
    new SluiceError('usage', `Cannot allow the host ${JSON.stringify(text.slice(0, MAX_NAME_LENGTH))}: ${why}.`, cure);
  if (text.includes('://')) {
    const cure = URL.canParse(text) && new URL(text).host ? `Name the host alone: ${new URL(text).host}` : EXAMPLES;
    throw refuse('it is a URL, and only whole hosts can be allowed', cure);
  }
  if (text === '*') throw refuse('it names every host', 'To leave outside hosts open, use --net proxy.');
  if (text.includes(',')) throw refuse('it is a list', 'Give --allow-host once for each host.');
  if (text.includes('/')) throw refuse('paths and address ranges cannot be allowed', EXAMPLES);
  const wildcard = text.startsWith('*.') ? '*.' : '';
  const entry = parseAuthority(isIP(text) === 6 ? `[${text}]` : text.slice(wildcard.length));
  if (!entry || (wildcard && isIP(entry.host))) throw refuse('it is not a name or address with a valid port', EXAMPLES);
  // To a URL parser, 10.1 is 10.0.0.1 and 010.0.0.1 is 8.0.0.1.
  if (isIP(entry.host) === 4 && !/^\[|:.*:/.test(text) && text.replace(/\.?(:\d+)?$/, '') !== entry.host) {
    throw refuse('it is an ambiguous address', 'Write four decimal numbers with no leading zeros.');
  }
  return { host: wildcard + entry.host, port: entry.port };
}
