import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import type { FileRoutes } from '../../client/file-routes.js';
import type { Volume } from '../../fs/vfs.js';
import { Contents } from './contents.js';
import { Nodes } from './nodes.js';
import { OpenFiles } from './open-files.js';
import { type MountInfo, RemoteVfs } from './remote-vfs.js';

/** The client has retried already, and a program that is told EAGAIN would spin. */
function againAsEio(error: unknown): never {
  throw errorCode(error) === 'EAGAIN' ? new SluiceError('EIO', errorMessage(error)) : error;
}

/**
 * A gateway's workspace, for a mount. Each request is a transaction on the gateway, so calls here run
 * concurrently, and a slow call blocks only its own file.
 */
export function remoteVolume(routes: FileRoutes, mountInfo: MountInfo, onLoss: (error: SluiceError) => void): Volume {
  const nodes = new Nodes();
  const contents = new Contents(routes);
  const files = new OpenFiles(routes, nodes, contents, onLoss);
  const vfs = new RemoteVfs(routes, nodes, contents, files, mountInfo);
  return {
    transact: (_caller, _mode, work) => work(vfs).catch(againAsEio),
    flush: async ({ ino }) => files.flush(nodes.get(ino)).catch(againAsEio),
    // The gateway answers a call only once it is durable, and a file's own writes wait for its flush.
    sync: async () => {},
    watch: () => () => {},
    reportsAllChanges: false,
    forget: (ino) => nodes.forget(ino),
  };
}
