// Which addresses lead back to this machine, or to what only it should reach.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import ipaddr from 'ipaddr.js';

/** Clouds' metadata services outside the link-local ranges: Amazon's, Google's, Alibaba's and Azure's. */
const METADATA = ['fd00:ec2::254', 'fd20:ce::254', '100.100.100.200', '168.63.129.16'];
const ANY_PORT = 9;

export const canonicalAddress = (address: string): string => ipaddr.process(address).toString();

export const isPublic = (address: string): boolean => ipaddr.process(address).range() === 'unicast';

export const isLoopback = (host: string): boolean =>
  isIP(host) ? ipaddr.process(host).range() === 'loopback' : host === 'localhost';

/** Why an address is closed unless it is allowed by itself. Nothing for an outside one. */
export async function whyInward(address: string): Promise<string | undefined> {
  const range = ipaddr.process(address).range();
  if (range === 'loopback' || range === 'unspecified') return "the host's loopback";
  if (range === 'linkLocal' || range === 'multicast' || range === 'broadcast') return 'a link-local address';
  if (METADATA.includes(canonicalAddress(address))) return "a cloud's metadata service";
  return (await isOwn(canonicalAddress(address))) ? "one of the host's own addresses" : undefined;
}

async function isOwn(address: string): Promise<boolean> {
  const listed = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  if (listed.some((own) => canonicalAddress(own.address) === address)) return true;
  // That list lacks a device without a carrier, such as an idle docker0. Choosing a route sends nothing.
  const socket = createSocket(isIP(address) === 6 ? 'udp6' : 'udp4');
  try {
    socket.connect(ANY_PORT, address);
    await once(socket, 'connect');
    return canonicalAddress(socket.address().address) === address;
  } catch {
    return false;
  } finally {
    socket.close();
  }
}
