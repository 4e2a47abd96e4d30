// The socket calls that Node lacks. Layouts are those of 64-bit Linux.
import { getSystemErrorName } from 'node:util';
import { ffi, lastErrno, libcFunction } from './libc.js';

export const AF_INET = 2;
export const AF_INET6 = 10;
export const SOCK_STREAM = 1;
export const SOCK_DGRAM = 2;

const AF_UNIX = 1;
const SOCK_CLOEXEC = 0o2000000;
const F_SETFL = 4;
const O_NONBLOCK = 0o4000;
const SOL_IP = 0;
const SO_ORIGINAL_DST = 80;
const MSG_DONTWAIT = 0x40;
const MSG_CMSG_CLOEXEC = 0x40000000;
/** sizeof(struct cmsghdr); the descriptor follows it. */
const CMSG_HEADER_SIZE = 16;

const socketpair = libcFunction('int socketpair(int domain, int type, int protocol, void *pair)');
const recvmsg = libcFunction('intptr_t recvmsg(int fd, void *message, int flags)');
const bind = libcFunction('int bind(int fd, void *address, uint32_t length)');
const connect = libcFunction('int connect(int fd, void *address, uint32_t length)');
const listen = libcFunction('int listen(int fd, int backlog)');
const accept4 = libcFunction('int accept4(int fd, void *address, void *length, int flags)');
const getsockopt = libcFunction('int getsockopt(int fd, int level, int name, void *value, void *length)');
const fcntl = libcFunction('int fcntl(int fd, int command, int argument)');

export interface Endpoint {
  readonly address: string;
  readonly port: number;
}

/** Throws as Node does if a call has returned -1. */
export function checked(result: number, call: string): number {
  if (result >= 0) return result;
  const code = getSystemErrorName(-lastErrno());
  throw Object.assign(new Error(`${call} ${code}`), { code });
}

export function socketPair(): [number, number] {
  const pair = new Int32Array(2);
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 'socketpair');
  return [...pair] as [number, number];
}

/** Resolves to nothing if the other end closes first, or sends a byte without one. */
export async function receiveDescriptor(socket: number): Promise<number | undefined> {
  await whenReady(socket, { readable: true });
  const address = (view: ArrayBufferView): bigint => ffi().address(view);
  const [byte, control] = [Buffer.allocUnsafeSlow(1), Buffer.allocUnsafeSlow(CMSG_HEADER_SIZE + 8).fill(0)];
  const iovec = new BigUint64Array(new ArrayBuffer(128));
  iovec.set([address(byte), 1n]);
  const msghdr = BigUint64Array.of(0n, 0n, address(iovec), 1n, address(control), BigInt(control.length), 0n);
  const received = recvmsg(socket, msghdr, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  return received === byte.length && iovec[1] && control.readUInt32LE(0) > 0
    ? control.readInt32LE(CMSG_HEADER_SIZE)
    : undefined;
}

export function bindTo(fd: number, endpoint: Endpoint): void {
  const address = encode(endpoint);
  checked(bind(fd, address, address.length), 'bind');
}

/** Resolves to whether the endpoint took the connection. */
export async function connectTo(fd: number, endpoint: Endpoint): Promise<boolean> {
  const address = encode(endpoint);
  fcntl(fd, F_SETFL, O_NONBLOCK);
  if (connect(fd, address, address.length) === 0) return true;
  await whenReady(fd, { writable: true });
  // Asked again, the kernel tells how the first attempt ended.
  return connect(fd, address, address.length) === 0;
}

/** Accepts the connections that netfilter has turned to a bound socket, each with where it was meant to go. */
export function acceptRedirected(listener: number, take: (fd: number, meant: Endpoint) => void): { close(): void } {
  fcntl(listener, F_SETFL, O_NONBLOCK);
  checked(listen(listener, 511), 'listen');
  return ffi().node.poll(listener, { readable: true }, () => {
    const fd = accept4(listener, null, null, SOCK_CLOEXEC);
    if (fd < 0) return;
    const meant = Buffer.alloc(16);
    getsockopt(fd, SOL_IP, SO_ORIGINAL_DST, meant, Uint32Array.of(meant.length));
    take(fd, { address: meant.subarray(4, 8).join('.'), port: meant.readUInt16BE(2) });
  });
}

export const ipv4Bytes = (address: string): Buffer => Buffer.from(address.split('.').map(Number));

/** An IPv4 address, or `::1`. */
function encode({ address, port }: Endpoint): Buffer {
  const isSix = address === '::1';
  const bytes = Buffer.alloc(isSix ? 28 : 16);
  bytes.writeUInt16LE(isSix ? AF_INET6 : AF_INET);
  bytes.writeUInt16BE(port, 2);
  if (isSix) bytes[23] = 1;
  else bytes.set(ipv4Bytes(address), 4);
  return bytes;
}

function whenReady(fd: number, events: { readable: true } | { writable: true }): Promise<void> {
  return new Promise((resolve) => {
    const watcher = ffi().node.poll(fd, events, () => {
      watcher.close();
      resolve();
    });
  });
}
