import { BlockList, isIP } from 'node:net';
import { SluiceError } from '../../base/errors.js';

const LOOPBACK = ['127.0.0.0/8', '::1'];

/** The addresses that may connect. */
export class Clients {
  private readonly ranges = new BlockList();

  constructor(ranges: readonly string[]) {
    for (const range of ranges) this.add(range);
  }

  /** Without a list, only a loopback address may be served. */
  static of(bind: string, allow: readonly string[] = []): Clients {
    if (!isIP(bind))
      throw new SluiceError('usage', `"${bind}" is not an IP address.`, 'Bind to one, such as 127.0.0.1.');
    if (allow.length > 0) return new Clients(allow);
    if (isLoopback(bind)) return new Clients(LOOPBACK);
    throw new SluiceError(
      'usage',
      `On ${bind}, whoever can reach this machine could use the workspace: NFS has no passwords.`,
      'Name the clients that may, as in: --allow-client 172.16.0.2',
    );
  }

  has(address: string): boolean {
    return isIP(address) !== 0 && this.ranges.check(address, familyOf(address));
  }

  private add(range: string): void {
    const [, address = '', prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
    const bits = familyOf(address) === 'ipv4' ? 32 : 128;
    if (!isIP(address) || Number(prefix ?? bits) > bits) {
      const cure = 'Write it like 172.16.0.2, or like 172.16.0.0/24.';
      throw new SluiceError('usage', `The client "${range}" is neither an IP address nor a range.`, cure);
    }
    this.ranges.addSubnet(address, Number(prefix ?? bits), familyOf(address));
  }
}

export const isLoopback = (address: string): boolean => new Clients(LOOPBACK).has(address);

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');
