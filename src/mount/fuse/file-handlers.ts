import { constants } from 'node:fs';
import { errorCode, FsError } from '../../base/errors.js';
import { withoutSetId } from '../../fs/mode.js';
import type { Access, Caller, Handle, Vfs } from '../../fs/vfs.js';
import * as fuse from './protocol.js';
import type { Handler } from './session.js';

const { Opcode } = fuse;
const { O_APPEND, O_EXCL, O_RDONLY, O_TRUNC, O_WRONLY } = constants;
const O_ACCMODE = 3;

function accessIn(flags: number): Access {
  const mode = flags & O_ACCMODE;
  return { read: mode !== O_WRONLY, write: mode !== O_RDONLY, truncate: (flags & O_TRUNC) !== 0 };
}

/** Resolves to whether there was anything to drop. */
async function dropSetId(vfs: Vfs, caller: Caller, handle: Handle): Promise<boolean> {
  const attr = await vfs.getattr(caller, handle.ino);
  const mode = withoutSetId(attr);
  if (mode !== attr.mode) await vfs.setattr(caller, handle.ino, { mode }, handle);
  return mode !== attr.mode;
}

const open: Handler = async (session, request, reply) => {
  const handle = await session.write(request, async (vfs, caller) => {
    const opened = await vfs.open(caller, request.node, accessIn(request.u32(0)));
    const dropped = request.u32(4) & fuse.FUSE_OPEN_KILL_SUIDGID && (await dropSetId(vfs, caller, opened));
    if (dropped) session.cache.expireAttributes(opened.ino);
    const { ino, access, outdated } = opened;
    if (!access.write && !outdated && session.cache.wantsPages(ino)) {
      await session.cache.givePages(ino, (await vfs.getattr(caller, ino)).size, (into) => vfs.read(opened, 0, into));
    }
    return opened;
  });
  session.tmpfiles.reopened(handle.ino);
  if (session.hearsCloses && handle.access.truncate) session.writers.note(handle, request.pid);
  session.replyOpen(reply, request.pid, handle);
};

const create: Handler = async (session, request, reply) => {
  const [flags, name] = [request.u32(0), request.name(16)];
  try {
    const { attr, handle } = await session.write(request, async (vfs, caller) => {
      const access = { ...accessIn(flags), exclusive: (flags & O_EXCL) !== 0 };
      const created = await vfs.create(caller, request.node, name, request.u32(4), access);
      session.known?.made({ parent: request.node, name }, created.attr);
      return created;
    });
    session.replyEntry(reply, request.node, name, attr);
    session.replyOpen(reply, request.pid, handle, true);
    if (session.hearsCloses) session.writers.note(handle, request.pid);
  } catch (error) {
    // Somebody else made the name after the kernel noted its absence. ESTALE has the kernel look again.
    throw errorCode(error) === 'EEXIST' && !(flags & O_EXCL) ? new FsError('ESTALE') : error;
  }
};

const tmpfile: Handler = async (session, request, reply) => {
  const { attr, handle } = await session.write(request, (vfs, caller) =>
    session.tmpfiles.create(vfs, caller, request.node, request.u32(4)),
  );
  session.replyEntry(reply, request.node, request.name(16), attr);
  session.replyOpen(reply, request.pid, handle);
};

const read: Handler = async (session, request, reply) => {
  const [handle, into] = [session.handleFor('read', request.u64(0)), reply.space(request.u32(16))];
  const count = await session.read(request, (vfs) => vfs.read(handle, request.u64(8), into));
  reply.length += count;
};

const write: Handler = async (session, request, reply) => {
  const handle = session.handleFor('write', request.u64(0));
  const [offset, size, flags] = [request.u64(8), request.u32(16), request.u32(20)];
  // The kernel's idea of the end can be out of date. A write from the page cache has a true offset, though.
  const appends = request.u32(32) & O_APPEND && !(flags & fuse.FUSE_WRITE_CACHE);
  if (session.hearsCloses) session.writers.note(handle, request.pid);
  const start = await session.write(request, async (vfs, caller) => {
    const dropped = flags & fuse.FUSE_WRITE_KILL_SUIDGID && (await dropSetId(vfs, caller, handle));
    if (dropped) session.cache.expireAttributes(handle.ino);
    return vfs.write(handle, appends ? 'end' : offset, request.bytes(40, size));
  });
  session.cache.noteWritten(handle.ino, true);
  if (start !== offset) session.cache.invalidate({ inodes: [handle.ino], entries: [] });
  reply.u32(size).u32(0);
};

const release: Handler = async (session, request) => {
  const handle = session.handle(request.u64(0));
  const { known, tmpfiles, cache } = session;
  cache.released(handle);
  for (const closed of tmpfiles.closed(handle)) {
    await session.write(request, async (vfs, caller) => {
      const { ino, access } = closed;
      const attr =
        (access.write && !session.hearsCloses) || known?.isBeingWritten(ino)
          ? await vfs.getattr(caller, ino).catch(() => undefined)
          : undefined;
      if (attr) known?.changed(attr);
      // What was just written is still in memory, and likely to be read.
      if (attr?.nlink && !session.hearsCloses && cache.wantsPages(ino))
        await cache.givePages(ino, attr.size, (into) => vfs.read(closed, 0, into));
      await vfs.release(closed);
    });
  }
  known?.countWriter(handle, -1);
  session.handles.delete(request.u64(0));
};

const flush: Handler = async (session, request) => {
  const handle = session.handle(request.u64(0));
  session.writers.closing(handle, request.pid);
  if (handle.access.write) await session.volume.flush?.(handle);
};

const fsync: Handler = (session, request) =>
  session.volume.flush ? session.volume.flush(session.handle(request.u64(0))) : session.volume.sync();

/** Holes take no room and nothing can be set aside, so only the size is left to change. */
const fallocate: Handler = async (session, request) => {
  const [handle, mode] = [session.handleFor('write', request.u64(0)), request.u32(24)];
  if (mode !== 0 && mode !== fuse.FALLOC_FL_KEEP_SIZE) throw new FsError('ENOTSUP');
  const size = mode === 0 ? request.u64(8) + request.u64(16) : 0;
  await session.write(request, async (vfs, caller) => {
    // The kernel leaves this to us as for a write, but here has no flag to say when.
    if (caller.uid !== 0 && (await dropSetId(vfs, caller, handle))) session.cache.expireAttributes(handle.ino);
    if ((await vfs.getattr(caller, handle.ino)).size < size) await vfs.setattr(caller, handle.ino, { size }, handle);
  });
};

/** The requests on open files. Locks are absent because the kernel keeps them itself. */
export const FILE_HANDLERS: Record<number, Handler> = {
  [Opcode.OPEN]: open,
  [Opcode.CREATE]: create,
  [Opcode.TMPFILE]: tmpfile,
  [Opcode.READ]: read,
  [Opcode.WRITE]: write,
  [Opcode.RELEASE]: release,
  [Opcode.FALLOCATE]: fallocate,
  [Opcode.FLUSH]: flush,
  [Opcode.FSYNC]: fsync,
  [Opcode.FSYNCDIR]: (session) => session.volume.sync(),
};
