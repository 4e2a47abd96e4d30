import { encodeName, NAME_MAX } from '../../../base/names.js';
import { isDirectory, isFile } from '../../../fs/mode.js';
import { MAX_FILE_SIZE } from '../../../fs/store/tree/content.js';
import { MAX_LINKS } from '../../../fs/store/tree/tree.js';
import type { Attr } from '../../../fs/vfs.js';
import * as decode from '../arguments.js';
import type { Operation } from '../operation.js';
import { may, permittedChange, R_OK, W_OK, X_OK } from '../permissions.js';
import { Access3, Fsf3, MAX_TRANSFER, Nfs, NfsError, Status } from '../protocol.js';
import { clamped, putAttr, putChanged, putOptionalAttr } from '../results.js';
import type { Session } from '../session.js';
import { ATTR, BARE, type Handler, type Procedure, procedure, RUNS_ONCE, WCC } from './procedure.js';

const PAGE_SIZE = 4096;
const PREFERRED_LISTING = 65_536;

const getattr: Handler<Buffer> = async ({ session, caller }, file, reply) => {
  putAttr(reply.u32(Status.OK), await session.read(caller, (operation) => operation.resolve(file)));
};

/** Emptying a file is how a client opens it with O_TRUNC. */
export async function setAttributes(
  { files }: Session,
  { vfs, caller }: Operation,
  attr: Attr,
  wanted: decode.Wanted,
): Promise<void> {
  const change = permittedChange(caller, attr, wanted);
  let handle = await files.current(attr.ino, 'write');
  if (change.size === 0 && isFile(attr) && !(handle && attr.size === 0)) {
    handle = await files.empty(vfs, caller, attr.ino);
    delete change.size;
  }
  if (Object.keys(change).length > 0) await vfs.setattr(caller, attr.ino, change, handle);
}

const setattr: Handler<ReturnType<typeof decode.setattr>> = async ({ session, caller }, given, reply) => {
  const changed = await session.change(caller, async (operation) => {
    const attr = await operation.resolve(given.file);
    const guard = given.ifChangedAt;
    if (guard && (guard.sec !== clamped(attr.ctime) || guard.nsec !== attr.ctimeNsec)) throw new NfsError('NOT_SYNC');
    await setAttributes(session, operation, attr, given.wanted);
    return operation.changed(attr);
  });
  putChanged(reply.u32(Status.OK), changed);
};

/**
 * Mode bits alone. A client asks for every right at once and keeps the answer, so what the rules withheld here would be
 * refused on the client, and never logged.
 */
const access: Handler<ReturnType<typeof decode.access>> = async ({ session, caller }, { file, asked }, reply) => {
  const attr = await session.read(caller, (operation) => operation.resolve(file));
  const { READ, LOOKUP, MODIFY, EXTEND, DELETE, EXECUTE } = Access3;
  const granting = (bits: number, rights: number): number => (may(caller, attr, bits) ? rights : 0);
  const granted = isDirectory(attr)
    ? granting(X_OK, LOOKUP) | granting(W_OK | X_OK, MODIFY | EXTEND | DELETE)
    : granting(X_OK, EXECUTE) | granting(W_OK, MODIFY | EXTEND);
  putOptionalAttr(reply.u32(Status.OK), attr);
  reply.u32((granted | granting(R_OK, READ)) & asked);
};

const readlink: Handler<Buffer> = async ({ session, caller }, file, reply) => {
  const { attr, target } = await session.read(caller, async (operation) => {
    const attr = await operation.resolve(file);
    return { attr, target: await operation.vfs.readlink(caller, attr.ino) };
  });
  putOptionalAttr(reply.u32(Status.OK), attr);
  reply.opaque(encodeName(target));
};

const fsstat: Handler<Buffer> = async ({ session, caller }, file, reply) => {
  const { attr, space } = await session.read(caller, async (operation) => {
    const attr = await operation.resolve(file);
    return { attr, space: await operation.vfs.statfs(caller, attr.ino) };
  });
  putOptionalAttr(reply.u32(Status.OK), attr);
  reply.u64(space.bytes).u64(space.freeBytes).u64(space.freeBytes);
  reply.u64(space.inodes).u64(space.freeInodes).u64(space.freeInodes).u32(0);
};

const fsinfo: Handler<Buffer> = async ({ session, caller }, file, reply) => {
  putOptionalAttr(reply.u32(Status.OK), await session.read(caller, (operation) => operation.resolve(file)));
  for (const _side of ['read', 'write']) reply.u32(MAX_TRANSFER).u32(MAX_TRANSFER).u32(PAGE_SIZE);
  // Times are kept to the nanosecond.
  reply.u32(PREFERRED_LISTING).u64(MAX_FILE_SIZE).u32(0).u32(1);
  reply.u32(Fsf3.LINK | Fsf3.SYMLINK | Fsf3.HOMOGENEOUS | Fsf3.CANSETTIME);
};

const pathconf: Handler<Buffer> = async ({ session, caller }, file, reply) => {
  putOptionalAttr(reply.u32(Status.OK), await session.read(caller, (operation) => operation.resolve(file)));
  const flags = { no_trunc: true, chown_restricted: true, case_insensitive: false, case_preserving: true };
  reply.u32(MAX_LINKS).u32(NAME_MAX);
  for (const flag of Object.values(flags)) reply.bool(flag);
};

/** The calls about an inode itself, or the whole export. */
export const ATTRIBUTE_PROCEDURES: Record<number, Procedure> = {
  [Nfs.GETATTR]: procedure(decode.handle, getattr, BARE),
  [Nfs.SETATTR]: procedure(decode.setattr, setattr, WCC, RUNS_ONCE),
  [Nfs.ACCESS]: procedure(decode.access, access, ATTR),
  [Nfs.READLINK]: procedure(decode.handle, readlink, ATTR),
  [Nfs.FSSTAT]: procedure(decode.handle, fsstat, ATTR),
  [Nfs.FSINFO]: procedure(decode.handle, fsinfo, ATTR),
  [Nfs.PATHCONF]: procedure(decode.handle, pathconf, ATTR),
};
