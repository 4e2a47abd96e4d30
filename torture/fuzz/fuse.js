// A case is a new workspace and a series of requests, some of them damaged.
import assert from 'node:assert/strict';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { Opcode } from '../../dist/mount/fuse/protocol.js';
import { checkStore } from '../../dist/workspace/fsck/store.js';
import { LocalWorkspace } from '../../dist/workspace/local.js';
import { damage, damaged } from './damage.js';
import { FakeKernel, MAX_TRANSFER, pack } from './fuse-kernel.js';

const { EIO, ENOSYS } = constants.errno;
const NAMES = Object.fromEntries(Object.entries(Opcode).map(([name, opcode]) => [opcode, name]));
const [S_IFREG, O_RDWR] = [0o100000, 2];
const POLICY = {
  rules: [
    { glob: 'c', ops: ['read'] },
    { glob: 'd/**/b', ops: [] },
  ],
  quotas: [
    { bytes: 500_000, inodes: 12 },
    { prefix: '/workspace/d', bytes: 70_000, inodes: 4 },
  ],
  openFiles: 8,
};

const mostly = (common, rare) => fc.oneof({ weight: 9, arbitrary: common }, rare);
const among = (pool) => fc.nat(30).map((index) => ({ pool, index }));
const word = mostly(fc.nat(8), fc.constantFrom(2 ** 20 + 1, 2 ** 31, 2 ** 32 - 1));
const long = mostly(
  fc.constantFrom(0n, 0n, 1n, 2n, 5n, 4096n, 65_535n, 65_536n, 200_000n),
  fc.constantFrom(2n ** 32n, 2n ** 44n - 1n, 2n ** 44n, 2n ** 53n + 1n, 2n ** 63n - 1n, 2n ** 63n, 2n ** 64n - 1n),
);
const size = fc.constantFrom(0, 1, 31, 200, 4096, 4096, 65_536, MAX_TRANSFER);
const [node, handle] = [mostly(among('nodes'), long), mostly(among('handles'), long)];
const directory = mostly(among('directories'), node);
const name = mostly(
  fc.constantFrom('a', 'a', 'b', 'c', 'd', 'd', 'f', 'l'),
  fc.oneof(
    fc.constantFrom('', '.', '..', 'a/b', '\ufffd', 'n'.repeat(255), 'n'.repeat(256), 'n'.repeat(5000)),
    fc.uint8Array({ maxLength: 5 }).map((bytes) => pack(bytes, '')),
  ),
);
const xattr = mostly(fc.constantFrom('user.a', 'user.a', 'user.a', 'user.b', 'user.', 'security.capability'), name);
const mode = fc
  .tuple(mostly(fc.constantFrom(1, 2, 4, 8, 8, 10, 12), word), fc.nat(0o7777))
  .map(([t, p]) => t * 4096 + p);
const flags = fc.subarray([1, 2, 0o200, 0o1000, 0o2000, 0o40000]).map((bits) => bits.reduce((a, b) => a | b, 0));
const data = fc.tuple(size, fc.nat(127)).map(([length, byte]) => Buffer.alloc(length, byte));
const rarely = (bits) => mostly(fc.constant(0), bits);

/** Each is a node and the fields of <linux/fuse.h>. `LENGTH` is that of the data. */
const LENGTH = { isLength: true };
const SHAPES = {
  INIT: [0n, word, fc.nat(50), word, word],
  DESTROY: [0n],
  LOOKUP: [directory, name],
  FORGET: [node, long],
  BATCH_FORGET: [0n, word, 0, node, long, node, long],
  INTERRUPT: [0n, long],
  GETATTR: [node, 0, 0, handle],
  SETATTR: [node, fc.nat(4095), 0, handle, long, 0n, long, long, long, word, word, word, mode, 0, word, word, 0],
  READLINK: [node],
  SYMLINK: [directory, name, name],
  MKNOD: [directory, mode, word, 0, 0, name],
  MKDIR: [directory, mode, 0, name],
  UNLINK: [directory, name],
  RMDIR: [directory, name],
  RENAME: [directory, directory, name, name],
  RENAME2: [directory, directory, mostly(fc.nat(2), word), 0, name, name],
  LINK: [directory, node, name],
  OPEN: [node, flags, rarely(word)],
  OPENDIR: [directory, flags, 0],
  CREATE: [directory, flags, mode, 0, 0, name],
  READ: [node, handle, long, mostly(size, word), 0, 0n, flags, 0],
  WRITE: [node, handle, long, LENGTH, rarely(word), 0n, rarely(flags), 0, data],
  FALLOCATE: [node, handle, long, long, rarely(word), 0],
  FLUSH: [node, handle, 0, 0, 0n],
  FSYNC: [node, handle, word, 0],
  FSYNCDIR: [directory, 0n, word, 0],
  RELEASE: [node, handle, flags, 0, 0n],
  READDIR: [directory, 0n, long, mostly(size, word), 0, 0n, 0, 0],
  READDIRPLUS: [directory, 0n, long, mostly(size, word), 0, 0n, 0, 0],
  STATFS: [node],
  SETXATTR: [node, LENGTH, fc.nat(3), xattr, data],
  GETXATTR: [node, size, 0, xattr],
  LISTXATTR: [node, size, 0],
  REMOVEXATTR: [node, xattr],
};

const CHANGING = /WRITE|CREATE|OPEN$|MK|LINK$|RENAME|RMDIR|SET/;
const request = fc.record({
  shape: fc.oneof(
    ...Object.entries(SHAPES).map(([kind, fields]) => ({
      weight: CHANGING.test(kind) ? 5 : 1,
      arbitrary: fc.tuple(...[kind, ...fields].map((field) => (field.generate ? field : fc.constant(field)))),
    })),
  ),
  opcode: fc.oneof({ weight: 30, arbitrary: fc.constant(undefined) }, fc.nat(60)),
  damage: fc.oneof({ weight: 4, arbitrary: fc.constant([]) }, damage),
  uid: fc.constantFrom(0, 1000),
});

function build(kernel, directories, { shape: [kind, ...fields], opcode = Opcode[kind], damage }) {
  const pools = { nodes: [1n, ...kernel.lookups.keys()], handles: [...kernel.handles], directories };
  const [node, ...rest] = fields.map((field) => {
    if (field.isLength) return fields.at(-1).length;
    return field.pool ? (pools[field.pool][field.index % pools[field.pool].length] ?? 0n) : field;
  });
  const body = damaged(pack(rest), damage);
  const count = opcode === Opcode.READ && body.length >= 20 && body.readUInt32LE(16);
  if (count > MAX_TRANSFER && count <= 2 ** 20) body.writeUInt32LE(MAX_TRANSFER, 16);
  return [opcode, node, body];
}

async function serve(kernel, requests, note) {
  const directories = [1n];
  const prelude = [
    ['INIT', 0n, 7, 38, 131_072, 2 ** 32 - 1],
    ['MKDIR', 1n, 0o755, 0, 'd'],
    ['CREATE', 1n, O_RDWR, S_IFREG | 0o644, 0, 0, 'a'],
    ...['d', 'f', 'l'].map((name) => ['LOOKUP', 1n, name]),
  ].map((shape) => ({ shape, damage: [] }));
  for (const each of [...prelude, ...requests]) {
    const [opcode, node, body] = build(kernel, directories, each);
    const reply = await kernel.send(opcode, node, body, each.uid);
    assert.ifError(kernel.faults[0]);
    assert.notEqual(reply?.errno, EIO);
    const isEntry = [Opcode.MKDIR, Opcode.LOOKUP].includes(opcode) && reply.errno === 0;
    if (isEntry && reply.body.readUInt32LE(100) >>> 12 === 4) directories.push(reply.body.readBigUInt64LE(0));
    if (opcode === Opcode.RELEASE && reply.errno === 0)
      kernel.handles.splice(kernel.handles.indexOf(body.readBigUInt64LE(0)), 1);
    if (!prelude.includes(each)) note(!reply?.errno ? NAMES[opcode] : reply.errno === ENOSYS ? 'unknown' : 'refused');
  }
  for (const [node, count] of kernel.lookups) await kernel.send(Opcode.FORGET, node, pack(count));
  assert.equal(kernel.server.session.cache.nodes.size, 0, 'the server counts lookups that the kernel never got');
}

export function property(base, note) {
  mkdirSync(join(base, 'd/c'), { recursive: true });
  writeFileSync(join(base, 'd/a'), 'text');
  writeFileSync(join(base, 'f'), Buffer.alloc(70_000, 'f'));
  symlinkSync('f', join(base, 'l'));
  const requests = fc.array(request, { minLength: 1, maxLength: 120, size: 'max' });
  return fc.asyncProperty(fc.boolean(), fc.boolean(), requests, async (hasProject, hasPolicy, requests) => {
    const options = { path: ':memory:', ...(hasProject && { base }), ...(hasPolicy && { policy: POLICY }) };
    const local = await LocalWorkspace.open(options);
    try {
      const kernel = new FakeKernel(local.volume({ agent: 'fuzz' }));
      await serve(kernel, requests, note).finally(() => kernel.close());
      assert.deepEqual((await checkStore(local.store, {})).problems, []);
    } finally {
      await local.close();
    }
  });
}
