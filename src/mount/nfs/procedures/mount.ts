import { createHash, timingSafeEqual } from 'node:crypto';
import { FsError } from '../../../base/errors.js';
import { encodeName } from '../../../base/names.js';
import { canonicalPath, pathParts } from '../../../base/paths.js';
import { isDirectory } from '../../../fs/mode.js';
import { ROOT } from '../../../fs/vfs.js';
import * as decode from '../arguments.js';
import { requireMode, X_OK } from '../permissions.js';
import { Mount, Status } from '../protocol.js';
import { AUTH_SYS } from '../rpc.js';
import { BARE, type Handler, type Procedure, procedure } from './procedure.js';

const digestOf = (names: readonly string[]): Buffer => createHash('sha256').update(names.join('/')).digest();

/** The names that lead from the export to `path`. The export's own may be a secret, so timing gives none away. */
function below(exportPath: string, path: string): string[] {
  const [wanted, given] = [pathParts(exportPath), pathParts(canonicalPath(path))];
  if (!timingSafeEqual(digestOf(wanted), digestOf(given.slice(0, wanted.length)))) throw new FsError('ENOENT');
  return given.slice(wanted.length);
}

/** Any directory of the export can be mounted. */
const mnt: Handler<string> = async ({ session, caller }, path, reply) => {
  const names = below(session.options.exportPath, path);
  const { handle } = await session.read(caller, async (operation) => {
    let directory = await operation.attr(ROOT);
    for (const name of names) {
      requireMode(caller, directory, X_OK);
      const child = await operation.child(directory, name);
      if (!child || !isDirectory(child)) throw new FsError(child ? 'ENOTDIR' : 'ENOENT');
      directory = child;
    }
    return operation.found(directory);
  });
  reply.u32(Status.OK).opaque(handle).u32(1).u32(AUTH_SYS);
};

const listExports: Handler<undefined> = async ({ session }, _nothing, reply) => {
  if (session.options.exportPath === '/') reply.bool(true).opaque(encodeName('/')).bool(false);
  reply.bool(false);
};

/** For a call that has neither an effect nor a result. */
export const NO_OPERATION = procedure(decode.nothing, async () => {}, BARE);

/** No list of mounts is kept: it would only be a hint, since clients can vanish. */
export const MOUNT_PROCEDURES: Record<number, Procedure> = {
  [Mount.NULL]: NO_OPERATION,
  [Mount.MNT]: procedure(decode.mountPath, mnt, BARE),
  [Mount.DUMP]: procedure(decode.nothing, async (_request, _nothing, reply) => void reply.bool(false), BARE),
  [Mount.UMNT]: NO_OPERATION,
  [Mount.UMNTALL]: NO_OPERATION,
  [Mount.EXPORT]: procedure(decode.nothing, listExports, BARE),
};
