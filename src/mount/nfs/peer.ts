// Who is at the other end of a connection, and whose calls that connection may carry.
import type { Socket } from 'node:net';
import { ownerOfPeer } from '../../platform/linux/socket-owner.js';
import { IS_LINUX } from '../../platform/platform.js';
import { type Clients, isLoopback } from './clients.js';

/** The kernel's NFS client connects from a port below this. A virtual machine's relay or a tunnel doesn't. */
const FIRST_UNRESERVED_PORT = 1024;

export interface PeerOptions {
  readonly bind: string;
  readonly clients: Clients;
  /** Who may use a mount on this machine, besides this user and root. */
  readonly otherUsers?: readonly number[] | 'all' | undefined;
}

export interface Peer {
  readonly address: string;
  /** The user ids that its calls may give. Any, if absent. */
  readonly users?: readonly number[] | undefined;
}

/** Whether a server on this address can't tell one user's programs from another's. */
export const believesLocalUsers = (bind: string): boolean => isLoopback(bind) && !IS_LINUX;

/** Resolves to a sentence for the person if the connection must be turned away. */
export async function identify(socket: Socket, options: PeerOptions): Promise<Peer | string> {
  const { bind, clients, otherUsers = [] } = options;
  const { remoteAddress: address = '', remotePort = 0 } = socket;
  if (!clients.has(address)) return `${address} is not an allowed client, and was turned away.`;
  const own = process.geteuid?.();
  if (!isLoopback(bind) || own === undefined) return { address };
  const trusted = [0, own];
  // One connection of the kernel's carries the calls of all users, and the kernel says truly whose each is.
  const shared = { address, users: otherUsers === 'all' ? undefined : [...trusted, ...otherUsers] };
  if (believesLocalUsers(bind)) return shared;
  const owner = await ownerOfPeer(socket);
  if (owner === undefined) return `A connection from ${address} has no owner on this machine, and was turned away.`;
  if (!trusted.includes(owner))
    return `User ${owner} was turned away: only you and root may connect on loopback. Run the client as one of those.`;
  return owner === 0 && remotePort < FIRST_UNRESERVED_PORT ? shared : { address };
}
