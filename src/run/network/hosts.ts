import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { SluiceError } from '../../base/errors.js';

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
  if (isIP(host)) return { host: ipaddr.process(host).toString(), port };
  return host.length <= MAX_NAME_LENGTH && NAME.test(host) ? { host, port } : undefined;
}

/** The hosts that a sandbox may reach. */
export class AllowedHosts {
  readonly #entries: readonly Authority[];

  constructor(hosts: readonly string[]) {
    if (hosts.length > MAX_HOSTS) {
      throw new SluiceError('usage', `At most ${MAX_HOSTS} hosts can be allowed.`, 'Group them: *.example.com');
    }
    this.#entries = hosts.map(parseEntry);
  }

  /** With no port, whether any port of the host is allowed. */
  allows(host: string, port?: number): boolean {
    return this.#entries.some(
      (entry) =>
        (port === undefined || (entry.port ?? port) === port) &&
        (entry.host.startsWith('*.') ? !isIP(host) && host.endsWith(entry.host.slice(1)) : entry.host === host),
    );
  }

  /** Whether an allowed name may lead to this address. Whoever runs the name's DNS could point it at this network. */
  allowsResolved(address: string, port: number): boolean {
    const parsed = ipaddr.process(address);
    const range = parsed.range();
    if (range === 'unicast' || this.allows(parsed.toString(), port)) return true;
    return range === 'loopback' && this.allows('localhost', port);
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
  if (text === '*') throw refuse('it names every host', 'To leave the network open, use --net host.');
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
