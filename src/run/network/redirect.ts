// Turns the TCP connections that would leave a network namespace to one of its loopback ports. It is what these do,
// without needing either program:
//
//   ip address add 192.0.0.2 dev lo; ip route add default dev lo src 192.0.0.2
//   nft add chain sluice out '{ type nat hook output priority 0; }'
//   nft add rule sluice out ip daddr 127.0.0.0/8 accept
//   nft add rule sluice out ip daddr 192.0.0.2 accept
//   nft add rule sluice out ip protocol tcp redirect to :PORT
//
// The numbers are those of <linux/rtnetlink.h> and <linux/netfilter/nf_tables.h>.
import { attribute, message, nested, request } from '../../platform/linux/netlink.js';
import { AF_INET, ipv4Bytes } from '../../platform/linux/sockets.js';

export const NETLINK_ROUTE = 0;
export const NETLINK_NETFILTER = 12;

/** Reserved for a machine's own use (RFC 7335). Without an address, the C library would take IPv4 for absent. */
export const OWN_ADDRESS = '192.0.0.2';
const OWN = ipv4Bytes(OWN_ADDRESS);
const LOOPBACK_DEVICE = Buffer.from(Uint32Array.of(1).buffer);
const TCP = 6;

const RTM = { newAddress: 20, newRoute: 24 };
const IFA_LOCAL = 2;
const RTA = { device: 4, source: 7 };
const ROUTE = { mainTable: 254, atBoot: 3, linkScope: 253, unicast: 1 };

const NFT = { beginBatch: 0x10, endBatch: 0x11, newTable: 0xa00, newChain: 0xa03, newRule: 0xa06, subsystem: 10 };
const OUTPUT_HOOK = 3;
const REGISTER = { verdict: 0, first: 1 };
const ACCEPT = 1;
const HEADER = { network: 1, transport: 2 };

export function addDefaultRoute(socket: number): void {
  const { mainTable, atBoot, linkScope, unicast } = ROUTE;
  request(
    socket,
    message(RTM.newAddress, Buffer.of(AF_INET, 32, 0, 0), LOOPBACK_DEVICE, attribute(IFA_LOCAL, OWN)),
    message(
      RTM.newRoute,
      Buffer.of(AF_INET, 0, 0, 0, mainTable, atBoot, linkScope, unicast, 0, 0, 0, 0),
      attribute(RTA.device, LOOPBACK_DEVICE),
      attribute(RTA.source, OWN),
    ),
  );
}

/** With `onlyPortsKept`, loopback is redirected too, but for these ports. */
export function addRedirect(socket: number, port: number, onlyPortsKept: readonly number[] | undefined): void {
  const [table, chain, ipv4] = [text(1, 'sluice'), 'out', Buffer.of(AF_INET, 0, 0, 0)];
  const batch = Buffer.of(0, 0, 0, NFT.subsystem);
  const rule = (...expressions: Buffer[]): Buffer =>
    message(NFT.newRule, ipv4, table, text(2, chain), nested(4, ...expressions));
  const accept = immediate(REGISTER.verdict, nested(2, number(1, ACCEPT)));
  const toAddress = (prefix: Buffer): Buffer[] => holds(HEADER.network, 16, prefix);
  const kept = onlyPortsKept?.map((own) => holds(HEADER.transport, 2, portBytes(own))) ?? [[]];
  request(
    socket,
    message(NFT.beginBatch, batch),
    message(NFT.newTable, ipv4, table),
    message(NFT.newChain, ipv4, table, text(3, chain), nested(4, number(1, OUTPUT_HOOK), number(2, 0)), text(7, 'nat')),
    ...kept.map((toPort) => rule(...toAddress(Buffer.of(127)), ...toPort, accept)),
    rule(...toAddress(OWN), accept),
    rule(
      ...holds(HEADER.network, 9, Buffer.of(TCP)),
      immediate(REGISTER.first, attribute(1, portBytes(port))),
      expression('redir', number(1, REGISTER.first)),
    ),
    message(NFT.endBatch, batch),
  );
}

const text = (type: number, value: string): Buffer => attribute(type, Buffer.from(`${value}\0`));
const number = (type: number, value: number): Buffer => attribute(type, Buffer.of(0, 0, 0, value));
const portBytes = (port: number): Buffer => Buffer.of(port >> 8, port);
const expression = (name: string, ...data: Buffer[]): Buffer => nested(1, text(1, name), nested(2, ...data));
const immediate = (register: number, value: Buffer): Buffer =>
  expression('immediate', number(1, register), nested(2, value));

/** Matches a packet that has these bytes at this offset of one of its headers. */
const holds = (header: number, offset: number, bytes: Buffer): Buffer[] => [
  expression('payload', number(1, REGISTER.first), number(2, header), number(3, offset), number(4, bytes.length)),
  expression('cmp', number(1, REGISTER.first), number(2, 0), nested(3, attribute(1, bytes))),
];
