import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import type { RunLease } from '../../client/run-lease.js';
import type { Volume } from '../../fs/vfs.js';
import { Contents } from './contents.js';
import { Nodes } from './nodes.js';
import { OpenFiles } from './open-files.js';
import { type MountInfo, RemoteVfs } from './remote-vfs.js';
import { Reservations } from './reservations.js';

/** The client has retried already, and a program that is told EAGAIN would spin. ENOTCONN means a dead mount. */
function asEio(error: unknown): never {
  throw ['EAGAIN', 'ENOTCONN'].includes(errorCode(error) ?? '') ? new SluiceError('EIO', errorMessage(error)) : error;
}

/**
 * A gateway's workspace, for a mount. Each request is a transaction on the gateway, so calls here run
 * concurrently, and a slow call blocks only its own file.
 */
export function remoteVolume(lease: RunLease, mountInfo: MountInfo, onLoss: (error: SluiceError) => void): Volume {
  const nodes = new Nodes();
  const contents = new Contents(lease, new Reservations(lease, nodes));
  const files = new OpenFiles(lease, nodes, contents, onLoss);
  const vfs = new RemoteVfs(lease, nodes, contents, files, mountInfo);
  return {
    transact: (_caller, _mode, work) => lease.retaking(() => work(vfs)).catch(asEio),
    flush: async ({ ino }) => files.flush(nodes.get(ino)).catch(asEio),
    // The gateway answers a call only once it is durable, and a file's own writes wait for its flush.
    sync: async () => {},
    watch: () => () => {},
    reportsAllChanges: false,
    tellsProcessesApart: true,
    forget: (ino) => nodes.forget(ino),
  };
}
