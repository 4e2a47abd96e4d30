import { now } from '../../base/clock.js';
import { errorCode, FsError } from '../../base/errors.js';
import { encodeName, NAME_MAX } from '../../base/names.js';
import { withoutSetId } from '../../fs/mode.js';
import { isUserXattr } from '../../fs/store/tree/xattrs.js';
import type { AttrChange } from '../../fs/vfs.js';
import * as fuse from './protocol.js';
import type { Handler } from './session.js';
import type { Reply, Request } from './wire.js';

const { Opcode } = fuse;

const getattr: Handler = async (session, request, reply) => {
  const { node } = request;
  try {
    session.replyAttr(reply, await session.read(request, (vfs, caller) => vfs.getattr(caller, node)));
  } catch (error) {
    const last = errorCode(error) === 'ESTALE' && session.cache.lastAttr(node);
    if (!last) throw error;
    session.replyAttr(reply, { ...last, nlink: 0 });
  }
};

function changeIn(request: Request): AttrChange {
  const valid = request.u32(0);
  const change: AttrChange = {};
  if (valid & fuse.FATTR_SIZE) change.size = request.u64(16);
  if (valid & fuse.FATTR_MODE) change.mode = request.u32(68);
  if (valid & fuse.FATTR_UID) change.uid = request.u32(76);
  if (valid & fuse.FATTR_GID) change.gid = request.u32(80);
  if (valid & fuse.FATTR_ATIME) {
    change.atime = valid & fuse.FATTR_ATIME_NOW ? now() : { sec: request.i64(32), nsec: request.u32(56) };
  }
  if (valid & fuse.FATTR_MTIME) {
    change.mtime = valid & fuse.FATTR_MTIME_NOW ? now() : { sec: request.i64(40), nsec: request.u32(60) };
  }
  return change;
}

const setattr: Handler = async (session, request, reply) => {
  const [valid, change] = [request.u32(0), changeIn(request)];
  const handle = valid & fuse.FATTR_FH ? session.handles.get(request.u64(8)) : undefined;
  const attr = await session.write(request, async (vfs, caller) => {
    if (valid & fuse.FATTR_KILL_SUIDGID) change.mode ??= withoutSetId(await vfs.getattr(caller, request.node));
    const changed = await vfs.setattr(caller, request.node, change, handle);
    session.known?.changed(changed);
    return changed;
  });
  session.replyAttr(reply, attr);
};

const readlink: Handler = async (session, request, reply) => {
  reply.bytes(encodeName(await session.read(request, (vfs, caller) => vfs.readlink(caller, request.node))));
};

const statfs: Handler = async (session, request, reply) => {
  reply.statfs(await session.read(request, (vfs, caller) => vfs.statfs(caller, request.node)), NAME_MAX);
};

/** A size of 0 asks only how large the value is. */
function replySized(request: Request, reply: Reply, value: Uint8Array): void {
  const size = request.u32(0);
  if (size === 0) reply.u32(value.length).u32(0);
  else if (value.length > size) throw new FsError('ERANGE');
  else reply.bytes(value);
}

// The kernel asks for security.capability before it writes a file, and an error is slow to make.
const NO_SUCH_XATTR = new FsError('ENODATA');

const getxattr: Handler = async (session, request, reply) => {
  const name = request.name(8);
  const value =
    isUserXattr(name) && (await session.read(request, (vfs, caller) => vfs.getxattr(caller, request.node, name)));
  if (!value) return Promise.reject(NO_SUCH_XATTR);
  replySized(request, reply, value);
};

const listxattr: Handler = async (session, request, reply) => {
  const names = await session.read(request, (vfs, caller) => vfs.listxattr(caller, request.node));
  replySized(request, reply, encodeName(names.map((name) => `${name}\0`).join('')));
};

const setxattr: Handler = async (session, request) => {
  const [name, flags] = [request.name(8), request.u32(4)];
  if (!isUserXattr(name)) throw new FsError('ENOTSUP');
  const value = request.bytes(request.afterName(8), request.u32(0));
  const mode = flags & fuse.XATTR_CREATE ? 'create' : flags & fuse.XATTR_REPLACE ? 'replace' : 'any';
  await session.write(request, (vfs, caller) => vfs.setxattr(caller, request.node, name, value, mode));
};

const removexattr: Handler = (session, request) =>
  session.write(request, (vfs, caller) => vfs.removexattr(caller, request.node, request.name(0)));

/** The requests about an inode itself. */
export const ATTRIBUTE_HANDLERS: Record<number, Handler> = {
  [Opcode.GETATTR]: getattr,
  [Opcode.SETATTR]: setattr,
  [Opcode.READLINK]: readlink,
  [Opcode.STATFS]: statfs,
  [Opcode.GETXATTR]: getxattr,
  [Opcode.LISTXATTR]: listxattr,
  [Opcode.SETXATTR]: setxattr,
  [Opcode.REMOVEXATTR]: removexattr,
};
