// The floor of FUSE: Sluice's transport with a tree in memory that checks, records and stores nothing.
import { Channel } from '../dist/mount/fuse/channel.js';
import { attach } from '../dist/mount/fuse/fusermount.js';
import { negotiate } from '../dist/mount/fuse/handshake.js';
import * as fuse from '../dist/mount/fuse/protocol.js';
import { direntSize } from '../dist/mount/fuse/wire.js';

const { Opcode: Op } = fuse;
const [ENOENT, ENODATA, ENOSYS, HOUR] = [2, 61, 38, 3600];
const nodes = [undefined];

function make(mode, target) {
  const [time, size] = [Math.floor(Date.now() / 1000), Buffer.byteLength(target ?? '')];
  const times = { atime: time, atimeNsec: 0, mtime: time, mtimeNsec: 0, ctime: time, ctimeNsec: 0 };
  const node = {
    ino: nodes.length,
    mode,
    nlink: 1,
    uid: process.getuid(),
    gid: process.getgid(),
    size,
    rdev: 0,
    ...times,
  };
  nodes.push(Object.assign(node, { target, children: new Map(), listing: [], data: Buffer.alloc(0) }));
  return node;
}
make(0o40755);

const entry = (reply, node) => reply.entryHead(node.ino, HOUR).attr(node);
const O_WRONLY = 1;
const opened = (reply, flags = 0) =>
  reply
    .u64(0)
    .u32(fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH | (flags & O_WRONLY ? fuse.FOPEN_DIRECT_IO : 0))
    .u32(0);

function add(parent, name, reply, node) {
  parent.children.set(name, node);
  return entry(reply, node);
}

function resize(node, size) {
  if (size > node.data.length)
    node.data = Buffer.concat([node.data.subarray(0, node.size)], Math.max(size, 2 * node.data.length));
  else if (size < node.size) node.data.fill(0, size, node.size);
  node.size = size;
}

function rename(parent, request, at) {
  const moved = parent.children.get(request.name(at));
  parent.children.delete(request.name(at));
  nodes[request.u64(0)].children.set(request.name(request.afterName(at)), moved);
}

/** A handler that returns a number fails with that errno. */
const HANDLERS = {
  [Op.INIT]: (_, request, reply) => void negotiate({ cache: {} }, request, reply),
  [Op.LOOKUP]: (node, request, reply) => {
    const child = node.children.get(request.name(0));
    return child ? entry(reply, child) : reply.entryHead(0, HOUR).zeros(88);
  },
  [Op.GETATTR]: (node, _, reply) => reply.u64(HOUR).u64(0).attr(node),
  [Op.SETATTR]: (node, request, reply) => {
    const valid = request.u32(0);
    if (valid & fuse.FATTR_SIZE) resize(node, request.u64(16));
    if (valid & fuse.FATTR_MODE) node.mode = request.u32(68);
    if (valid & fuse.FATTR_MTIME) node.mtime = request.i64(40);
    reply.u64(HOUR).u64(0).attr(node);
  },
  [Op.READLINK]: (node, _, reply) => reply.bytes(Buffer.from(node.target)),
  [Op.SYMLINK]: (node, request, reply) =>
    add(node, request.name(0), reply, make(0o120777, request.name(request.afterName(0)))),
  [Op.MKDIR]: (node, request, reply) => add(node, request.name(8), reply, make(0o40000 | request.u32(0))),
  [Op.CREATE]: (node, request, reply) =>
    opened(add(node, request.name(16), reply, make(request.u32(4))), request.u32(0)),
  [Op.LINK]: (node, request, reply) => {
    nodes[request.u64(0)].nlink++;
    add(node, request.name(8), reply, nodes[request.u64(0)]);
  },
  [Op.UNLINK]: (node, request) => (node.children.delete(request.name(0)) ? 0 : ENOENT),
  [Op.RMDIR]: (node, request) =>
    node.children.get(request.name(0))?.children.size ? 39 : node.children.delete(request.name(0)),
  [Op.RENAME]: (node, request) => rename(node, request, 8),
  [Op.RENAME2]: (node, request) => rename(node, request, 16),
  [Op.OPEN]: (node, request, reply) => {
    if (request.u32(0) & 0o1000) resize(node, 0);
    opened(reply);
  },
  [Op.READ]: (node, request, reply) =>
    reply.bytes(node.data.subarray(request.u64(8), Math.min(node.size, request.u64(8) + request.u32(16)))),
  [Op.WRITE]: (node, request, reply) => {
    resize(node, Math.max(node.size, request.u64(8) + request.u32(16)));
    node.data.set(request.bytes(40, request.u32(16)), request.u64(8));
    reply.u32(request.u32(16)).u32(0);
  },
  [Op.READDIRPLUS]: (node, request, reply) => {
    if (request.u64(8) === 0) node.listing = [...node.children];
    for (let i = request.u64(8); i < node.listing.length; i++) {
      const [name, child] = [Buffer.from(node.listing[i][0]), node.listing[i][1]];
      if (reply.bodyLength + fuse.ENTRY_OUT_SIZE + direntSize(name) > request.u32(16)) break;
      entry(reply, child).dirent(child.ino, i + 1, child.mode, name);
    }
  },
  [Op.STATFS]: (_, __, reply) =>
    reply.statfs({ bytes: 2 ** 40, freeBytes: 2 ** 40, inodes: 1e9, freeInodes: 1e9 }, 255),
  [Op.GETXATTR]: () => ENODATA,
  [Op.RELEASE]: () => {},
  [Op.FSYNC]: () => {},
  [Op.DESTROY]: () => {},
};

const { fd, release } = await attach(process.argv[2], {});
const channel = new Channel(fd, async (request, reply) => {
  if ([Op.FORGET, Op.BATCH_FORGET, Op.INTERRUPT].includes(request.opcode)) return undefined;
  const result = (HANDLERS[request.opcode] ?? (() => ENOSYS))(nodes[request.node], request, reply);
  return typeof result === 'number' ? result : 0;
});
await channel.drained;
channel.close();
release();
