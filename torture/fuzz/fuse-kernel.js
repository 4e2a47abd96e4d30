// Stands where the kernel would, on a socket that keeps messages apart as /dev/fuse does, and judges replies as it does.
import assert from 'node:assert/strict';
import { closeSync, writeSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { Opcode } from '../../dist/mount/fuse/protocol.js';
import { FuseServer } from '../../dist/mount/fuse/server.js';
import { libcFunction } from '../../dist/platform/linux/libc.js';

const [AF_UNIX, SOCK_SEQPACKET, SOCK_NONBLOCK] = [1, 5, 0o4000];
const socketpair = libcFunction('int socketpair(int domain, int type, int protocol, void *pair)');
const read = libcFunction('intptr_t read(int fd, void *buffer, size_t size)');
const PATIENCE_MS = 60_000;
/** A socket takes smaller messages than the device does. */
export const MAX_TRANSFER = 140_000;
/** Fills the server's buffers between requests, so that it shows wherever old bytes are used. */
const STALE = Buffer.alloc(4, 0xa5);
const [IN_HEADER, OUT_HEADER, ENTRY, DIRENT] = [40, 16, 128, 24];
const FILE_TYPES = [0o01, 0o02, 0o04, 0o06, 0o10, 0o12, 0o14];

const each = (names, value) => names.split(' ').map((name) => [Opcode[name], value]);
const UNANSWERED = [Opcode.FORGET, Opcode.BATCH_FORGET, Opcode.INTERRUPT];
const GIVE_ENTRIES = new Map(each('LOOKUP SYMLINK MKNOD MKDIR LINK CREATE'));
const REPLY_SIZES = new Map([
  ...each('LOOKUP SYMLINK MKNOD MKDIR LINK', ENTRY),
  ...each('CREATE', ENTRY + 16),
  ...each('GETATTR SETATTR', 104),
  ...each('OPEN OPENDIR', 16),
  ...each('WRITE', 8),
  ...each('STATFS', 80),
  ...each('INIT', 64),
]);

/** Numbers are 32 bits, bigints are 64, strings end in a NUL, and bytes are themselves. */
export function pack(...fields) {
  return Buffer.concat(
    fields.flat().map((field) => {
      if (typeof field === 'number') return Buffer.from(Uint32Array.of(field).buffer);
      if (typeof field === 'bigint') return Buffer.from(BigUint64Array.of(field).buffer);
      return typeof field === 'string' ? Buffer.from(`${field}\0`) : field;
    }),
  );
}

export class FakeKernel {
  /** How often each node was handed out. */
  lookups = new Map();
  handles = [];
  notifications = [];
  faults = [];
  #socket;
  #requests = 0n;
  #buffer = Buffer.allocUnsafeSlow(2 * MAX_TRANSFER);

  constructor(volume, options) {
    const pair = new Int32Array(2);
    assert.equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair), 0);
    this.#socket = pair[0];
    this.server = new FuseServer(pair[1], volume, { agent: 'fuzz', onFault: (e) => this.faults.push(e), ...options });
  }

  /** Resolves to the errno and the body of the reply, if the request takes one. */
  async send(opcode, node, body = pack(), uid = 0) {
    const { spare } = this.server.channel;
    for (const message of spare ? [spare.request, spare.reply] : []) message.buffer.fill(STALE[0], 0, 2 * MAX_TRANSFER);
    const unique = 2n * ++this.#requests;
    writeSync(this.#socket, pack(IN_HEADER + body.length, opcode, unique, node, uid, uid, 0, 0, body));
    if (UNANSWERED.includes(opcode)) return void (await this.send(Opcode.STATFS, 1n));
    const message = await this.#reply();
    assert.equal(message.readBigUInt64LE(8), unique, 'the reply is to another request');
    const reply = { errno: Math.abs(message.readInt32LE(4)), body: message.subarray(OUT_HEADER) };
    assert.ok(message.readInt32LE(4) <= 0 && reply.errno < 512, 'the errno is out of range');
    if (reply.errno === 0) this.#judge(opcode, body, reply.body);
    else assert.equal(reply.body.length, 0, 'a failure has a body');
    return reply;
  }

  async close() {
    await this.server.stop().finally(() => closeSync(this.#socket));
  }

  async #reply() {
    for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; ) {
      const length = read(this.#socket, this.#buffer, this.#buffer.length);
      if (length < 0) {
        await setImmediate();
        continue;
      }
      const message = Buffer.from(this.#buffer.subarray(0, length));
      assert.equal(message.readUInt32LE(0), length, 'the length is wrong');
      assert.ok(!message.includes(STALE), 'a message holds stale bytes');
      if (message.readBigUInt64LE(8) !== 0n) return message;
      this.notifications.push({ code: message.readInt32LE(4), body: message.subarray(OUT_HEADER) });
    }
    throw new Error('A request is never answered.');
  }

  #judge(opcode, request, reply) {
    if (opcode === Opcode.READDIR || opcode === Opcode.READDIRPLUS) this.#takeListing(reply, opcode !== Opcode.READDIR);
    if ([Opcode.READ, Opcode.READDIR, Opcode.READDIRPLUS].includes(opcode)) {
      assert.ok(reply.length <= request.readUInt32LE(16), 'the reply is longer than was asked');
    } else if (opcode === Opcode.GETXATTR || opcode === Opcode.LISTXATTR) {
      const size = request.readUInt32LE(0);
      assert.ok(size === 0 ? reply.length === 8 : reply.length <= size, 'the reply is longer than was asked');
    } else if (opcode === Opcode.READLINK) {
      assert.ok(reply.length > 0 && reply.length < 4096 && !reply.includes(0), 'no link has this target');
    } else {
      assert.equal(reply.length, REPLY_SIZES.get(opcode) ?? 0, 'the reply has the wrong size');
    }
    if (GIVE_ENTRIES.has(opcode)) this.#takeEntry(reply);
    if (opcode === Opcode.GETATTR || opcode === Opcode.SETATTR) checkAttr(reply.subarray(16));
    if (opcode === Opcode.OPEN || opcode === Opcode.CREATE) this.handles.push(reply.readBigUInt64LE(reply.length - 16));
  }

  #takeEntry(entry) {
    const node = entry.readBigUInt64LE(0);
    if (node === 0n) return;
    checkAttr(entry.subarray(40));
    this.lookups.set(node, (this.lookups.get(node) ?? 0n) + 1n);
  }

  #takeListing(listing, isPlus) {
    let lastCookie = 0n;
    for (const { entry, cookie, name, padding } of entriesOf(listing, isPlus)) {
      assert.ok(name.length > 0 && name.length <= 1024 && !name.includes('/') && !name.includes(0), 'a bad name');
      assert.ok(cookie > lastCookie && padding.every((byte) => byte === 0), 'a bad entry');
      lastCookie = cookie;
      if (isPlus) this.#takeEntry(entry);
    }
  }
}

export function* entriesOf(listing, isPlus) {
  for (let at = 0; at < listing.length; ) {
    const dirent = at + (isPlus ? ENTRY : 0);
    const nameEnd = dirent + DIRENT + listing.readUInt32LE(dirent + 16);
    const end = Math.ceil(nameEnd / 8) * 8;
    assert.ok(end <= listing.length, 'an entry is cut short');
    const [name, padding] = [listing.subarray(dirent + DIRENT, nameEnd), listing.subarray(nameEnd, end)];
    yield { entry: listing.subarray(at, dirent), cookie: listing.readBigUInt64LE(dirent + 8), name, padding };
    at = end;
  }
}

function checkAttr(attr) {
  assert.ok(attr.readBigInt64LE(8) >= 0n, 'a size is negative');
  assert.ok(FILE_TYPES.includes(attr.readUInt32LE(60) >>> 12), 'a mode has no type');
  for (const at of [24, 32, 40]) new Date(Number(attr.readBigInt64LE(at)) * 1000).toISOString();
  for (const at of [48, 52, 56]) assert.ok(attr.readUInt32LE(at) < 1e9, 'a time has too many nanoseconds');
}
