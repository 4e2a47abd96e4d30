// Requests to the kernel's network configuration, as netlink(7) frames them.
import { getSystemErrorName } from 'node:util';
import { libcFunction } from './libc.js';
import { checked } from './sockets.js';

export const AF_NETLINK = 16;

const NLM_F_REQUEST = 0x1;
const NLM_F_CREATE = 0x400;
const NLM_F_APPEND = 0x800;
const NLA_F_NESTED = 0x8000;
const MSG_DONTWAIT = 0x40;
const HEADER_SIZE = 16;

const sendto = libcFunction('intptr_t sendto(int fd, void *data, size_t size, int flags, void *to, uint32_t length)');
const recv = libcFunction('intptr_t recv(int fd, void *data, size_t size, int flags)');

export function attribute(type: number, value: Buffer): Buffer {
  const bytes = Buffer.alloc(4 + Math.ceil(value.length / 4) * 4);
  bytes.writeUInt16LE(4 + value.length);
  bytes.writeUInt16LE(type, 2);
  bytes.set(value, 4);
  return bytes;
}

export const nested = (type: number, ...parts: Buffer[]): Buffer =>
  attribute(type | NLA_F_NESTED, Buffer.concat(parts));

/** A request to create something, after all others of its kind. */
export function message(type: number, ...parts: Buffer[]): Buffer {
  const bytes = Buffer.concat([Buffer.alloc(HEADER_SIZE), ...parts]);
  bytes.writeUInt32LE(bytes.length);
  bytes.writeUInt16LE(type, 4);
  bytes.writeUInt16LE(NLM_F_REQUEST | NLM_F_CREATE | NLM_F_APPEND, 6);
  return bytes;
}

/** Throws the kernel's first refusal. It handles the messages within the call, and answers only those that fail. */
export function request(socket: number, ...messages: Buffer[]): void {
  const bytes = Buffer.concat(messages);
  // With the kernel's address given, it judges by this process's rights, and not by those of the socket's maker.
  const kernel = Buffer.alloc(12);
  kernel.writeUInt16LE(AF_NETLINK);
  checked(sendto(socket, bytes, bytes.length, 0, kernel, kernel.length), 'sendto');
  const answer = Buffer.alloc(HEADER_SIZE + 4);
  if (recv(socket, answer, answer.length, MSG_DONTWAIT) < 0) return;
  throw new Error(`netlink ${getSystemErrorName(answer.readInt32LE(HEADER_SIZE))}`);
}
