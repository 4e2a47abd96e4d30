import { FsError } from '../../../base/errors.js';
import { childPath } from '../../../base/paths.js';
import { isDirectory, isFile, PERMISSIONS, S_IFBLK, S_IFCHR, S_IFDIR, S_IFLNK } from '../../../fs/mode.js';
import type { Attr, Ino, NewNode } from '../../../fs/vfs.js';
import * as decode from '../arguments.js';
import type { Operation } from '../operation.js';
import { isRoot, requireMode, requireRemovable, W_OK, X_OK } from '../permissions.js';
import { EXCLUSIVE, Nfs, Status, UNCHECKED } from '../protocol.js';
import { packDevice, putChanged, putMade, putOptionalAttr } from '../results.js';
import type { Session } from '../session.js';
import type { XdrWriter } from '../xdr.js';
import { setAttributes } from './attributes.js';
import { ATTR, type Handler, type Procedure, procedure, type Request, RUNS_ONCE, WCC } from './procedure.js';

const [FILE_MODE, DIRECTORY_MODE, LINK_MODE] = [0o644, 0o755, 0o777];

const lookup: Handler<decode.Place> = async ({ session, caller }, place, reply) => {
  const { directory, found } = await session.read(caller, async (operation) => {
    const directory = await operation.directory(place.directory, X_OK);
    const child = await operation.child(directory, place.name);
    return { directory, found: child && (await operation.found(child)) };
  });
  if (found) putOptionalAttr(reply.u32(Status.OK).opaque(found.handle), found.attr);
  else reply.u32(Status.ENOENT);
  putOptionalAttr(reply, directory);
};

/** Runs a call that answers with a new file. */
async function make(
  { session, caller }: Request,
  place: decode.Place,
  reply: XdrWriter,
  work: (operation: Operation, directory: Attr) => Promise<Ino>,
): Promise<void> {
  const { found, changed } = await session.change(caller, async (operation) => {
    const directory = await operation.directory(place.directory, W_OK | X_OK);
    const found = await operation.found(await operation.attr(await work(operation, directory)));
    return { found, changed: await operation.changed(directory) };
  });
  putMade(reply.u32(Status.OK), found, changed);
}

/** Sets what a new node was not made with. */
async function finish(session: Session, operation: Operation, made: Attr, wanted: decode.Wanted): Promise<Ino> {
  const size = isFile(made) && wanted.size !== 0 ? wanted.size : undefined;
  await setAttributes(session, operation, made, { ...wanted, mode: undefined, size });
  return made.ino;
}

/** Whether this very exclusive create made the file, and its reply was lost. */
function bearsVerifier(attr: Attr, { atime, mtime }: decode.Wanted): boolean {
  const isSame = (sec: number, nsec: number, time: typeof atime): boolean =>
    typeof time === 'object' && time.sec === sec && time.nsec === nsec;
  return attr.size === 0 && isSame(attr.atime, attr.atimeNsec, atime) && isSame(attr.mtime, attr.mtimeNsec, mtime);
}

const create: Handler<ReturnType<typeof decode.create>> = (request, { place, how, wanted }, reply) =>
  make(request, place, reply, async (operation, directory) => {
    const { session, caller } = request;
    // Bypasses the gate, so that the log names a refused create and not the lookup before it.
    const old = await session.served.workspace.gate.backing.vfs.lookup(caller, directory.ino, place.name);
    if (!old) {
      const entry = { parent: directory.ino, name: place.name };
      const { attr } = await session.files.create(operation.vfs, caller, entry, wanted.mode ?? FILE_MODE);
      return finish(session, operation, attr, wanted);
    }
    const attr = (await operation.child(directory, place.name)) ?? old;
    const isAccepted = how === UNCHECKED || (how === EXCLUSIVE && bearsVerifier(attr, wanted));
    if (!isFile(attr) || !isAccepted) throw new FsError('EEXIST');
    if (wanted.size !== undefined) await setAttributes(session, operation, attr, { size: wanted.size });
    return attr.ino;
  });

function makeNode(
  request: Request,
  { place, wanted }: decode.Creation,
  reply: XdrWriter,
  node: NewNode,
): Promise<void> {
  return make(request, place, reply, async (operation, directory) => {
    const attr = await operation.vfs.mknod(request.caller, directory.ino, place.name, node);
    return finish(request.session, operation, attr, wanted);
  });
}

const mkdir: Handler<decode.Creation> = (request, given, reply) =>
  makeNode(request, given, reply, { mode: S_IFDIR | ((given.wanted.mode ?? DIRECTORY_MODE) & PERMISSIONS) });

const symlink: Handler<ReturnType<typeof decode.symlink>> = (request, given, reply) =>
  makeNode(request, given, reply, { mode: S_IFLNK | LINK_MODE, target: given.target });

const mknod: Handler<ReturnType<typeof decode.mknod>> = async (request, given, reply) => {
  const { type, wanted, major, minor } = given;
  if ((type === S_IFBLK || type === S_IFCHR) && !isRoot(request.caller)) throw new FsError('EPERM');
  const mode = type | ((wanted.mode ?? FILE_MODE) & PERMISSIONS);
  await makeNode(request, given, reply, { mode, rdev: packDevice(major, minor) });
};

/** Readies the entry that is about to lose its name, if there is one. */
async function leaving(
  session: Session,
  operation: Operation,
  directory: Attr,
  name: string,
): Promise<Attr | undefined> {
  const attr = await operation.child(directory, name);
  if (!attr) return undefined;
  requireRemovable(operation.caller, directory, attr);
  session.files.requireClosed(attr.ino);
  return attr;
}

const removal =
  (method: 'unlink' | 'rmdir'): Handler<decode.Place> =>
  async ({ session, caller }, place, reply) => {
    const changed = await session.change(caller, async (operation) => {
      const directory = await operation.directory(place.directory, W_OK | X_OK);
      await leaving(session, operation, directory, place.name);
      await operation.vfs[method](caller, directory.ino, place.name);
      return operation.changed(directory);
    });
    putChanged(reply.u32(Status.OK), changed);
  };

const rename: Handler<ReturnType<typeof decode.rename>> = async ({ session, caller }, { from, to }, reply) => {
  const changes = await session.change(caller, async (operation) => {
    const source = await operation.directory(from.directory, W_OK | X_OK);
    const target = await operation.directory(to.directory, W_OK | X_OK);
    const moved = await leaving(session, operation, source, from.name);
    if (!moved) throw new FsError('ENOENT');
    await leaving(session, operation, target, to.name);
    if (isDirectory(moved)) {
      // Its `..` changes.
      if (source.ino !== target.ino) requireMode(caller, moved, W_OK);
      session.files.requireNoWriters();
    }
    await session.hints?.keep(caller, moved, childPath(await operation.pathOf(source), from.name));
    const oldEntry = { parent: source.ino, name: from.name };
    const newEntry = { parent: target.ino, name: to.name };
    await operation.vfs.rename(caller, oldEntry, newEntry, 'replace');
    return [await operation.changed(source), await operation.changed(target)];
  });
  reply.u32(Status.OK);
  for (const changed of changes) putChanged(reply, changed);
};

const link: Handler<ReturnType<typeof decode.link>> = async ({ session, caller }, { file, to }, reply) => {
  const { attr, changed } = await session.change(caller, async (operation) => {
    const old = await operation.resolve(file);
    const directory = await operation.directory(to.directory, W_OK | X_OK);
    if (isDirectory(old)) throw new FsError('EPERM');
    session.files.requireWritten(old.ino);
    await session.hints?.keep(caller, old, await operation.pathOf(old));
    await operation.vfs.link(caller, old.ino, directory.ino, to.name);
    return { attr: await operation.attr(old.ino), changed: await operation.changed(directory) };
  });
  putOptionalAttr(reply.u32(Status.OK), attr);
  putChanged(reply, changed);
};

/** The calls that find, make, move and remove names. */
export const NAME_PROCEDURES: Record<number, Procedure> = {
  [Nfs.LOOKUP]: procedure(decode.place, lookup, ATTR),
  [Nfs.CREATE]: procedure(decode.create, create, WCC, RUNS_ONCE),
  [Nfs.MKDIR]: procedure(decode.mkdir, mkdir, WCC, RUNS_ONCE),
  [Nfs.SYMLINK]: procedure(decode.symlink, symlink, WCC, RUNS_ONCE),
  [Nfs.MKNOD]: procedure(decode.mknod, mknod, WCC, RUNS_ONCE),
  [Nfs.REMOVE]: procedure(decode.entry, removal('unlink'), WCC, RUNS_ONCE),
  [Nfs.RMDIR]: procedure(decode.entry, removal('rmdir'), WCC, RUNS_ONCE),
  [Nfs.RENAME]: procedure(decode.rename, rename, WCC + WCC, RUNS_ONCE),
  [Nfs.LINK]: procedure(decode.link, link, ATTR + WCC, RUNS_ONCE),
};
