import { FsError } from '../../base/errors.js';
import { encodeName } from '../../base/names.js';
import { FIRST_COOKIE } from '../../fs/directory-pager.js';
import { PERMISSIONS, S_IFDIR, S_IFLNK } from '../../fs/mode.js';
import type { Attr, Caller, NewNode, RenameMode } from '../../fs/vfs.js';
import {
  ENTRY_OUT_SIZE,
  FOPEN_CACHE_DIR,
  FOPEN_KEEP_CACHE,
  FUSE_NAME_MAX,
  MAX_WRITE,
  Opcode,
  RENAME_EXCHANGE,
  RENAME_NOREPLACE,
} from './protocol.js';
import { type Handler, type Session, SHORT_CACHE_SECONDS } from './session.js';
import { direntSize, type Reply, type Request } from './wire.js';

const ATTR_SIZE = 88;
const DOTS = [encodeName('.'), encodeName('..')] as const;
const RENAME_MODES: Record<number, RenameMode> = {
  0: 'replace',
  [RENAME_NOREPLACE]: 'noreplace',
  [RENAME_EXCHANGE]: 'exchange',
};

const lookup: Handler = async (session, request, reply) => {
  const name = request.name(0);
  const attr = await session.read(request, (vfs, caller) => vfs.lookup(caller, request.node, name));
  if (attr) session.replyEntry(reply, request.node, name, attr);
  else reply.entryHead(0, session.volume.flush ? 0 : SHORT_CACHE_SECONDS).zeros(ATTR_SIZE);
};

async function makeNode(session: Session, request: Request, reply: Reply, name: string, node: NewNode): Promise<void> {
  const attr = await session.write(request, async (vfs, caller) => {
    const made = await vfs.mknod(caller, request.node, name, node);
    session.known?.made({ parent: request.node, name }, made);
    return made;
  });
  session.replyEntry(reply, request.node, name, attr);
}

const link: Handler = async (session, request, reply) => {
  const name = request.name(8);
  const attr = await session.write(request, async (vfs, caller) => {
    const entry = { parent: request.node, name };
    const linked = await session.tmpfiles.link(vfs, caller, request.u64(0), entry);
    session.known?.set(entry, linked);
    return linked;
  });
  session.replyEntry(reply, request.node, name, attr);
};

function remove(session: Session, request: Request, call: 'unlink' | 'rmdir'): Promise<void> {
  const name = request.name(0);
  return session.write(request, async (vfs, caller) => {
    await vfs[call](caller, request.node, name);
    session.known?.set({ parent: request.node, name }, undefined);
  });
}

async function rename(session: Session, request: Request, flags: number, namesAt: number): Promise<void> {
  const mode = RENAME_MODES[flags];
  if (!mode) throw new FsError('EINVAL');
  const from = { parent: request.node, name: request.name(namesAt) };
  const to = { parent: request.u64(0), name: request.name(request.afterName(namesAt)) };
  await session.write(request, async (vfs, caller) => {
    await vfs.rename(caller, from, to, mode);
    session.known?.set(from, undefined);
    for (const entry of mode === 'exchange' ? [to, from] : [to]) {
      const attr = await vfs.lookup(caller, entry.parent, entry.name);
      if (attr) session.cache.moved(attr, entry);
      session.known?.set(entry, attr);
    }
  });
}

const readdir: Handler = async (session, request, reply) => {
  const [directory, cookie] = [request.node, request.u64(8)];
  const entrySize = request.opcode === Opcode.READDIRPLUS ? ENTRY_OUT_SIZE : 0;
  let room = Math.min(request.u32(16), MAX_WRITE);
  for (let dot = cookie; dot < FIRST_COOKIE - 1; dot++) {
    const ino = dot === 0 ? directory : session.cache.parentOf(directory);
    reply.zeros(entrySize).dirent(ino, dot + 1, S_IFDIR, DOTS[dot] as Uint8Array);
  }
  room -= reply.bodyLength;
  if (room < 0) throw new FsError('EINVAL');
  const reader = (caller: Caller): string | undefined =>
    session.volume.tellsProcessesApart ? caller.maker?.() : undefined;
  const page = await session.read(request, async (vfs, caller) => {
    const found: { name: string; bytes: Uint8Array; cookie: number; attr: Attr }[] = [];
    for (const listed of await session.pager.after(vfs, caller, directory, cookie, reader(caller))) {
      const bytes = encodeName(listed.name);
      // AgentFS stores names of any length, and for one such the kernel would fail the whole listing.
      if (bytes.length > FUSE_NAME_MAX) continue;
      if (entrySize + direntSize(bytes) > room) break;
      const attr = await vfs.lookup(caller, directory, listed.name);
      if (!attr) continue;
      room -= entrySize + direntSize(bytes);
      found.push({ name: listed.name, bytes, cookie: listed.cookie, attr });
    }
    return found;
  });
  for (const { name, bytes, cookie: next, attr } of page) {
    if (entrySize > 0) session.replyEntry(reply, directory, name, attr);
    reply.dirent(attr.ino, next, attr.mode, bytes);
  }
  // A cached listing has no timeout of its own.
  if (cookie === 0 && !session.volume.reportsAllChanges) {
    setTimeout(
      () => session.cache.invalidate({ inodes: [directory], entries: [] }),
      SHORT_CACHE_SECONDS * 1000,
    ).unref();
  }
};

/** The requests that find, make, move and remove names. */
export const NAME_HANDLERS: Record<number, Handler> = {
  [Opcode.LOOKUP]: lookup,
  [Opcode.MKNOD]: (session, request, reply) =>
    makeNode(session, request, reply, request.name(16), { mode: request.u32(0), rdev: request.u32(4) }),
  [Opcode.MKDIR]: (session, request, reply) =>
    makeNode(session, request, reply, request.name(8), { mode: S_IFDIR | (request.u32(0) & PERMISSIONS) }),
  [Opcode.SYMLINK]: (session, request, reply) =>
    makeNode(session, request, reply, request.name(0), {
      mode: S_IFLNK | 0o777,
      target: request.name(request.afterName(0)),
    }),
  [Opcode.LINK]: link,
  [Opcode.UNLINK]: (session, request) => remove(session, request, 'unlink'),
  [Opcode.RMDIR]: (session, request) => remove(session, request, 'rmdir'),
  [Opcode.RENAME]: (session, request) => rename(session, request, 0, 8),
  [Opcode.RENAME2]: (session, request) => rename(session, request, request.u32(8), 16),
  [Opcode.OPENDIR]: async ({ volume }, _request, reply) =>
    void reply
      .u64(0)
      .u32(volume.tellsProcessesApart ? 0 : FOPEN_KEEP_CACHE | FOPEN_CACHE_DIR)
      .u32(0),
  [Opcode.RELEASEDIR]: async () => {},
  [Opcode.READDIR]: readdir,
  [Opcode.READDIRPLUS]: readdir,
};
