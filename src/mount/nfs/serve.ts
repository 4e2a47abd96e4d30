import { canonicalPath } from '../../base/paths.js';
import { runtimeDirectory } from '../../platform/runtime-directory.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { admit } from '../admission.js';
import { Clients } from './clients.js';
import type { SessionOptions } from './export.js';
import type { PeerOptions } from './peer.js';
import { listen } from './server.js';

export interface NfsOptions {
  /** 0, the default, picks a free one. */
  readonly port?: number | undefined;
  /** 127.0.0.1 by default. Any address but a loopback one needs `allow`. */
  readonly bind?: string | undefined;
  /** The clients that may connect, as IP addresses or CIDR ranges. With any, every change waits for the disk. */
  readonly allow?: readonly string[] | undefined;
  /** Whose calls these are, in the audit log. */
  readonly agent?: string | undefined;
  readonly run?: string | undefined;
  readonly call?: (() => number) | undefined;
  /** Shown as the owner of every file. */
  readonly uid?: number | undefined;
  readonly gid?: number | undefined;
  /** What clients mount: `/` by default. Any other path is never listed, so a random one works as a password. */
  readonly exportPath?: string | undefined;
  /** @internal */
  readonly isMountable?: SessionOptions['isMountable'];
  /** On loopback: who may use a mount of this machine's kernel, besides this user and root. */
  readonly otherUsers?: PeerOptions['otherUsers'];
  /** Hears of failures that clients see only as an errno, such as a damaged workspace. */
  readonly onFault?: ((error: unknown) => void) | undefined;
  /** Hears of waiting approvals, soft limits and unusual behaviour. The text can hold an agent's names. */
  readonly onNotice?: ((text: string) => void) | undefined;
}

export interface NfsServer {
  readonly port: number;
  readonly exportPath: string;
  /** Settles once the server has been closed, and its writes are on the disk. */
  readonly closed: Promise<void>;
  close(): Promise<void>;
}

/** Serves a workspace over NFSv3. The caller has prepared the workspace for agents. */
export async function serveNfs(local: LocalWorkspace, options: NfsOptions = {}): Promise<NfsServer> {
  const { port = 0, bind = '127.0.0.1' } = options;
  const exportPath = canonicalPath(options.exportPath ?? '/');
  const clients = Clients.of(bind, options.allow);
  local.checkProject();
  // The runtime directory holds other runs' files, and mounts that may be waiting for this very server.
  if (process.platform !== 'win32') local.layers?.project.hide(runtimeDirectory());
  const { agent, volume, end } = await admit(local, { ...options, resendsLostWrites: true });
  const served = { volume, workspace: local };
  // A client at another address may outlive this machine, and still hold the handle of a file that was lost.
  const syncsChanges = Boolean(options.allow?.length);
  const listening = await listen(served, { ...options, agent, port, bind, exportPath, clients, syncsChanges }).catch(
    async (error) => {
      await end();
      throw error;
    },
  );
  let beginClosing = (): void => {};
  const closed = new Promise<void>((resolve) => {
    beginClosing = resolve;
  }).then(() => listening.stop().finally(end));
  closed.catch(() => {});
  return {
    port: listening.port,
    exportPath,
    closed,
    close(): Promise<void> {
      beginClosing();
      return closed;
    },
  };
}
