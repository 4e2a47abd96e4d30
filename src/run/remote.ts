import { randomBytes } from 'node:crypto';
import { errorMessage, SluiceError } from '../base/errors.js';
import type { RemoteWorkspace } from '../client/workspace.js';
import { underWorkspace } from '../fs/policy/policy.js';
import { checkFuse } from '../mount/fuse/fusermount.js';
import { serveRemote } from '../mount/remote/mounting.js';
import type { RunOptions } from './run.js';
import { agentUser } from './sandbox/agent-user.js';
import { runInSandbox } from './sandbox/run.js';

/** A server must not choose PATH or LD_PRELOAD. */
const VARIABLE = /^WORKSPACE_[A-Z_]+$/;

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
      serveRemote(workspace, directory, {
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
