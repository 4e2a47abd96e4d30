import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import type { FileRoutes } from '../../client/file-routes.js';
import type { Volume } from '../../fs/vfs.js';
import { Contents } from './contents.js';
import { Nodes } from './nodes.js';
import { OpenFiles } from './open-files.js';
import { type Appearance, RemoteVfs } from './remote-vfs.js';

/** The client has retried already, and a program that is told EAGAIN would spin. */
function asLasting(error: unknown): never {
  throw errorCode(error) === 'EAGAIN' ? new SluiceError('EIO', errorMessage(error)) : error;
}

/**
 * A gateway's workspace, for a mount. Transactions are the gateway's, one to a request, so calls here run side by
 * side and a slow one holds up only its own file.
 */
export function remoteVolume(routes: FileRoutes, appearance: Appearance, onLoss: (error: SluiceError) => void): Volume {
  const nodes = new Nodes();
  const contents = new Contents(routes);
  const files = new OpenFiles(routes, nodes, contents, onLoss);
  const vfs = new RemoteVfs(routes, nodes, contents, files, appearance);
  return {
    transact: (_caller, _mode, work) => work(vfs).catch(asLasting),
    flush: async ({ ino }) => files.flush(nodes.get(ino)).catch(asLasting),
    // The gateway answers a call only once it is durable, and a file's own writes wait for its flush.
    sync: async () => {},
    watch: () => () => {},
    reportsAllChanges: false,
    forget: (ino) => nodes.forget(ino),
  };
}
