import { FsError } from '../../../base/errors.js';
import { READ_BACK_LIMIT } from '../../../fs/gate/write-digest.js';
import { isFile, withoutSetId } from '../../../fs/mode.js';
import type { Attr, TransactionMode } from '../../../fs/vfs.js';
import * as decode from '../arguments.js';
import { MustRelease } from '../open-files.js';
import { isRoot, R_OK, requireData, W_OK } from '../permissions.js';
import { FILE_SYNC, Nfs, Status, UNSTABLE } from '../protocol.js';
import { type Changed, putChanged, putOptionalAttr } from '../results.js';
import { ATTR, type Handler, type Procedure, procedure, WCC } from './procedure.js';

type Range = ReturnType<typeof decode.range>;

/** RFC 1813 has no EISDIR for these calls. */
function requireFile(attr: Attr): void {
  if (!isFile(attr)) throw new FsError('EINVAL');
}

const read: Handler<Range> = async ({ session, caller }, { file, offset, count }, reply) => {
  const { files } = session;
  const reference = session.handles.decode(file);
  let wasOpen = false;
  // Opening writes to the log, but reading on needs no write lock.
  const mode = (): TransactionMode => {
    wasOpen = files.isReadable(reference.ino);
    return wasOpen ? 'grouped-read' : 'grouped-write';
  };
  const { attr, data } = await session.transact(caller, mode, async (operation) => {
    if (wasOpen && !files.isReadable(reference.ino)) throw new MustRelease([]);
    const attr = await operation.resolve(reference);
    requireFile(attr);
    requireData(caller, attr, R_OK);
    const handle = await files.get(operation.vfs, caller, attr.ino, 'read');
    const into = Buffer.allocUnsafe(Math.max(0, Math.min(count, attr.size - offset)));
    return { attr, data: into.subarray(0, into.length > 0 ? await operation.vfs.read(handle, offset, into) : 0) };
  });
  putOptionalAttr(reply.u32(Status.OK), attr);
  reply.u32(data.length).bool(data.length < count || offset + count >= attr.size);
  reply.opaque(data);
};

const write: Handler<ReturnType<typeof decode.write>> = async ({ session, caller }, given, reply) => {
  const { durability, files } = session;
  const { file, offset, isStable, data } = given;
  const { verifier } = durability;
  const store = (): Promise<Changed> =>
    session.write(caller, async (operation) => {
      const { vfs } = operation;
      const attr = await operation.resolve(file);
      requireFile(attr);
      requireData(caller, attr, W_OK);
      const handle = await files.get(vfs, caller, attr.ino, 'write');
      const mode = isRoot(caller) ? attr.mode : withoutSetId(attr);
      if (mode !== attr.mode) await vfs.setattr(caller, attr.ino, { mode }, handle);
      await vfs.write(handle, offset, data);
      if (!isStable) files.setAwaitsCommit(attr.ino, true);
      return operation.changed(attr);
    });
  putChanged(reply.u32(Status.OK), await (isStable ? durability.durably('sync', store) : store()));
  reply.u32(data.length).u32(isStable ? FILE_SYNC : UNSTABLE);
  reply.u64(verifier);
};

const commit: Handler<Range> = async ({ session, caller }, { file }, reply) => {
  const attr = await session.read(caller, async (operation) => {
    const attr = await operation.resolve(file);
    session.files.setAwaitsCommit(attr.ino, false);
    // A client also commits in the middle of a large file, whose hash a release there would lose.
    if (attr.size <= READ_BACK_LIMIT) session.files.requireWritten(attr.ino);
    return attr;
  });
  await session.durability.flush('sync');
  putChanged(reply.u32(Status.OK), { before: attr, after: attr });
  reply.u64(session.durability.verifier);
};

/** The calls on a file's contents. */
export const FILE_PROCEDURES: Record<number, Procedure> = {
  [Nfs.READ]: procedure(decode.range, read, ATTR),
  [Nfs.WRITE]: procedure(decode.write, write, WCC),
  [Nfs.COMMIT]: procedure(decode.range, commit, WCC),
};
