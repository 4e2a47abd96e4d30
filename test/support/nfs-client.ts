// A client that sends single calls, for what real clients can't be made to do on cue.
import { once } from 'node:events';
import { connect } from 'node:net';
import { MOUNT_PROGRAM, Mount, NFS_PROGRAM, Nfs, Status } from '../../src/mount/nfs/protocol.js';
import { RecordReader } from '../../src/mount/nfs/records.js';
import { seal } from '../../src/mount/nfs/rpc.js';
import { XdrReader, XdrWriter } from '../../src/mount/nfs/xdr.js';

let lastXid = 0;

/** Numbers are words, bigints are two, strings and buffers are opaque, and arrays are their members. */
export function put(xdr, value) {
  if (Array.isArray(value)) for (const member of value) put(xdr, member);
  else if (typeof value === 'number') xdr.u32(value);
  else if (typeof value === 'bigint') xdr.u64(Number(value));
  else xdr.opaque(Buffer.from(value));
  return xdr;
}

export function callRecord(procedure, args, options = {}) {
  const { xid = ++lastXid, program = NFS_PROGRAM, version = 3, flavor = 1, uid = 0, gid = uid, groups = [] } = options;
  const credentials = put(new XdrWriter(), [0, 'client', uid, gid, groups.length, groups]).bytes;
  return seal(put(new XdrWriter(), [0, xid, 0, 2, program, version, procedure, flavor, credentials, 0, '', args]));
}

const optional = (value) => (value === undefined ? 0 : [1, value]);
export const sattr = ({ mode, uid, gid, size, mtime } = {}) => [
  [mode, uid, gid, size].map(optional),
  0,
  mtime === undefined ? 0 : [2, mtime, 0],
];

const time = (xdr) => `${xdr.u32()}.${xdr.u32()}`;
export function readAttr(xdr) {
  const [type, mode, nlink, uid, gid] = Array.from({ length: 5 }, () => xdr.u32());
  const [size, _used, rdev, _fsid, ino] = [xdr.u64(), xdr.u64(), [xdr.u32(), xdr.u32()], xdr.u64(), xdr.u64()];
  return { type, mode, nlink, uid, gid, size, rdev, ino, atime: time(xdr), mtime: time(xdr), ctime: time(xdr) };
}
export const postOp = (xdr) => xdr.optional(() => readAttr(xdr));
export const wcc = (xdr) => ({
  before: xdr.optional(() => ({ size: xdr.u64(), mtime: time(xdr), ctime: time(xdr) })),
  after: postOp(xdr),
});
const made = (xdr) => ({ handle: xdr.optional(() => xdr.opaque()), attr: postOp(xdr), directory: wcc(xdr) });

function page(xdr, isPlus) {
  postOp(xdr);
  xdr.u64();
  const entries = [];
  while (xdr.u32()) {
    const entry = { ino: xdr.u64(), name: String(xdr.opaque()), cookie: xdr.u64() };
    entries.push(isPlus ? { ...entry, attr: postOp(xdr), handle: xdr.optional(() => xdr.opaque()) } : entry);
  }
  return { entries, isLast: xdr.u32() === 1 };
}

export async function connectNfs(port, socketOptions = {}) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true, ...socketOptions });
  const [reader, pending] = [new RecordReader(), new Map()];
  socket.on('data', (piece) => {
    for (const record of reader.take(piece)) pending.get(record.readUInt32BE(0))?.(new XdrReader(record.subarray(8)));
  });
  socket.on('error', () => {});
  const closed = new Promise((resolve) => socket.on('close', resolve));
  await once(socket, 'connect');

  /** Resolves to the reply from its `reply_stat` on. */
  const send = (record) =>
    new Promise((resolve, reject) => {
      pending.set(record.readUInt32BE(4), resolve);
      closed.then(() => reject(new Error('closed')));
      socket.write(record);
    });

  function as(options) {
    /** Rejects with the status's name as the error's `code`. */
    async function call(procedure, args, parse = () => {}, more = {}) {
      const xdr = await send(callRecord(procedure, args, { ...options, ...more }));
      const [denied, , , refusal] = [xdr.u32(), xdr.u32(), xdr.u32(), xdr.u32()];
      if (denied || refusal) throw new Error(`RPC refused the call: ${denied} ${refusal}`);
      const status = more.hasNoStatus ? 0 : xdr.u32();
      const code = Object.keys(Status).find((name) => Status[name] === status);
      if (code !== 'OK') throw Object.assign(new Error(code), { code });
      return parse(xdr);
    }
    const lookup = (directory, name) => call(Nfs.LOOKUP, [directory, name], (xdr) => xdr.opaque());
    return {
      socket,
      closed,
      send,
      call,
      as,
      lookup,
      mount: (path = '/') => call(Mount.MNT, [path], (xdr) => xdr.opaque(), { program: MOUNT_PROGRAM }),
      async walk(root, path) {
        let handle = root;
        for (const name of path.split('/')) handle = await lookup(handle, name);
        return handle;
      },
      getattr: (file) => call(Nfs.GETATTR, [file], readAttr),
      setattr: (file, wanted, guard = 0) => call(Nfs.SETATTR, [file, sattr(wanted), guard], wcc),
      access: (file) => call(Nfs.ACCESS, [file, 0x3f], (xdr) => postOp(xdr) && xdr.u32()),
      readlink: (file) => call(Nfs.READLINK, [file], (xdr) => postOp(xdr) && String(xdr.opaque())),
      read: (file, offset = 0, count = 2 ** 20) =>
        call(Nfs.READ, [file, BigInt(offset), count], (xdr) => String([postOp(xdr), xdr.u64(), xdr.opaque()][2])),
      write: (file, text, offset = 0, how = 0) =>
        call(Nfs.WRITE, [file, BigInt(offset), text.length, how, text], (xdr) => ({
          ...wcc(xdr),
          count: xdr.u32(),
          how: xdr.u32(),
          verifier: xdr.u64(),
        })),
      commit: (file) => call(Nfs.COMMIT, [file, 0n, 0], (xdr) => wcc(xdr) && xdr.u64()),
      create: (directory, name, wanted, how = 1) => call(Nfs.CREATE, [directory, name, how, sattr(wanted)], made),
      createExclusive: (directory, name, verifier) => call(Nfs.CREATE, [directory, name, 2, verifier], made),
      mkdir: (directory, name, wanted) => call(Nfs.MKDIR, [directory, name, sattr(wanted)], made),
      symlink: (directory, name, target) => call(Nfs.SYMLINK, [directory, name, sattr(), target], made),
      mknod: (directory, name, type, device = []) => call(Nfs.MKNOD, [directory, name, type, sattr(), device], made),
      remove: (directory, name) => call(Nfs.REMOVE, [directory, name], wcc),
      rmdir: (directory, name) => call(Nfs.RMDIR, [directory, name], wcc),
      rename: (...places) => call(Nfs.RENAME, places, wcc),
      link: (file, directory, name) => call(Nfs.LINK, [file, directory, name], postOp),
      readdir: (directory, cookie = 0, count = 4096) =>
        call(Nfs.READDIR, [directory, BigInt(cookie), 0n, count], (xdr) => page(xdr, false)),
      readdirplus: (directory, cookie = 0, count = 4096) =>
        call(Nfs.READDIRPLUS, [directory, BigInt(cookie), 0n, count, count], (xdr) => page(xdr, true)),
    };
  }
  return as({});
}
