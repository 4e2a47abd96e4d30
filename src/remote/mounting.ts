import { randomBytes } from 'node:crypto';
import { resolve } from 'node:path';
import type { RemoteWorkspace } from '../client/workspace.js';
import { DEFAULT_AGENT } from '../files/actor.js';
import { checkFuse } from '../fuse/fusermount.js';
import { type Mount, mountVolume } from '../fuse/mount.js';
import { underWorkspace } from '../gate/policy.js';
import { agentUser } from '../sandbox/agent-user.js';
import { runInSandbox } from '../sandbox/run.js';
import { checkMountPoint, type MountOptions, whileListed } from '../sdk/mounting.js';
import type { RunOptions } from '../sdk/running.js';
import { errorMessage, SluiceError } from '../vfs/errors.js';
import type { Space } from '../vfs/vfs.js';
import { remoteVolume } from './volume.js';

/** A server must not choose PATH or LD_PRELOAD. */
const VARIABLE = /^WORKSPACE_[A-Z_]+$/;

async function serve(workspace: RemoteWorkspace, directory: string, options: MountOptions): Promise<Mount> {
  const { uid = process.getuid?.() ?? 0, gid = process.getgid?.() ?? 0, onNotice } = options;
  const space = async (): Promise<Space> => {
    const quota = (await workspace.info()).quotas.find(({ prefix }) => prefix === '/');
    const { bytes = 0, inodes = 0, usedBytes = 0, usedInodes = 0 } = quota ?? {};
    return { bytes, freeBytes: Math.max(0, bytes - usedBytes), inodes, freeInodes: Math.max(0, inodes - usedInodes) };
  };
  // A wrong address or token fails here, and not at the first use.
  await workspace.routes.largeFileBytes();
  const volume = remoteVolume(workspace.routes, { uid, gid, space }, ({ message }) => onNotice?.(message));
  return mountVolume(volume, directory, { ...options, agent: DEFAULT_AGENT });
}

/** Mounts where `sluice ps` lists it, and where the next command clears it away after a crash. */
export async function mountRemote(
  workspace: RemoteWorkspace,
  directory: string,
  options: MountOptions,
): Promise<Mount> {
  checkMountPoint(resolve(directory));
  return whileListed({ workspace: workspace.url, kind: 'mount', mountpoint: directory }, (mountpoint) =>
    serve(workspace, mountpoint, options),
  );
}

/** Runs a command with the workspace at /workspace. The token stays in this process. Resolves to the exit code. */
export async function runRemote(
  workspace: RemoteWorkspace,
  command: readonly string[],
  hidden: readonly string[],
  options: RunOptions,
): Promise<number> {
  checkFuse();
  const { onNotice: notice = () => {} } = options;
  const variables = Object.entries((await workspace.info()).environment ?? {}).filter(
    ([name, value]) => VARIABLE.test(name) && typeof value === 'string' && !value.includes('\0'),
  );
  const user = agentUser();
  const root = underWorkspace('/');
  const run = randomBytes(4).toString('hex');
  const { exitCode } = await runInSandbox({
    ...options,
    // Runs that share a name share a mount, and with it a token.
    workspaceFile: `${workspace.url}#${run}`,
    workspaceId: workspace.id,
    run,
    root,
    cwd: root,
    channel: { user, env: Object.fromEntries(variables), directories: [] },
    command,
    allow: options.allow ?? [],
    defaultAllows: false,
    hidden,
    forwardSignals: options.forwardSignals ?? false,
    notice,
    // The log is the gateway's, and holds only what the gateway saw for itself.
    record: () => {},
    beforeSuspend: async () => {},
    mount: (directory) =>
      serve(workspace, directory, {
        uid: user.uid,
        gid: user.gid,
        allowOther: user.change !== undefined,
        onFault: (error) => notice(errorMessage(error)),
        onNotice: notice,
      }),
    mountThrowaway: () => Promise.reject(new SluiceError('ENOTSUP', 'A channel has no home directory of the host.')),
  });
  return exitCode;
}
