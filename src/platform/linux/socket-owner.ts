import { readFile } from 'node:fs/promises';
import { BlockList, isIPv6, type Socket } from 'node:net';
import { endianness } from 'node:os';
import { errorCode } from '../../base/errors.js';

/** An IPv6 socket can reach an IPv4 one, by a mapped address. */
const TABLES = ['/proc/self/net/tcp', '/proc/self/net/tcp6'];
/** The kernel prints a table in pieces, and can skip a row when others come and go between two of them. */
const ATTEMPTS = 3;

/** The user whose socket is the other end of a TCP connection. Nothing if that socket is closed, or is elsewhere. */
export async function ownerOfPeer(socket: Socket): Promise<number | undefined> {
  const { remoteAddress, remotePort, localAddress, localPort } = socket;
  if (!remoteAddress || !remotePort || !localAddress || !localPort) return undefined;
  const [isPeer, isOwn] = [matcherOf(remoteAddress, remotePort), matcherOf(localAddress, localPort)];
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    for (const table of TABLES) {
      for (const row of await rowsOf(table)) {
        const [, from = '', to = '', , , , , uid, , inode] = row.trim().split(/ +/);
        // A closed socket lingers without an inode, and is listed as root's whoever had it.
        if (inode !== '0' && isPeer(from) && isOwn(to)) return Number(uid);
      }
    }
  }
  return undefined;
}

async function rowsOf(table: string): Promise<string[]> {
  try {
    return (await readFile(table, 'latin1')).split('\n');
  } catch (error) {
    // A kernel without IPv6 has no table for it.
    if (errorCode(error) === 'ENOENT') return [];
    throw error;
  }
}

/** Tests a table's `ADDRESS:PORT`. A `BlockList` takes an IPv4 address and its mapped form for the same. */
function matcherOf(address: string, port: number): (field: string) => boolean {
  const wanted = new BlockList();
  wanted.addAddress(address, isIPv6(address) ? 'ipv6' : 'ipv4');
  return (field) => {
    const [hex = '', hexPort = ''] = field.split(':');
    if (Number.parseInt(hexPort, 16) !== port) return false;
    const bytes = Buffer.from(hex, 'hex');
    if (endianness() === 'LE') bytes.swap32();
    return bytes.length === 4
      ? wanted.check(bytes.join('.'), 'ipv4')
      : wanted.check(bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:'), 'ipv6');
  };
}
