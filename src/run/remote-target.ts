import { errorMessage } from '../base/errors.js';
import type { RemoteWorkspace } from '../client/workspace.js';
import { underWorkspace } from '../fs/policy/policy.js';
import { checkFuse } from '../mount/fuse/fusermount.js';
import { serveRemote } from '../mount/remote/mounting.js';
import type { RunOptions } from './options.js';
import { run } from './run.js';
import { agentUser } from './sandbox/agent-user.js';
import { newRunId, type RunTarget } from './target.js';

/** A server must not choose PATH or LD_PRELOAD. */
const VARIABLE = /^WORKSPACE_[A-Z_]+$/;

/**
 * Runs a command with a gateway's workspace at /workspace, and resolves to the exit code. The token stays in this
 * process. Nothing is recorded from here: the log is the gateway's, and holds only what the gateway saw for itself.
 */
export async function runRemote(
  workspace: RemoteWorkspace,
  command: readonly string[],
  hidden: readonly string[],
  options: RunOptions,
): Promise<number> {
  const { onNotice } = options;
  const [id, root, user] = [newRunId(), underWorkspace('/'), agentUser()];
  const target: RunTarget = {
    id: workspace.id,
    isChannel: true,
    // Runs that shared a mount would share its token.
    key: `${workspace.url}#${id}`,
    run: id,
    admit: async () => checkFuse(),
    async describe() {
      const variables = Object.entries((await workspace.info()).environment ?? {}).filter(
        ([name, value]) => VARIABLE.test(name) && typeof value === 'string' && !value.includes('\0'),
      );
      return { root, cwd: root, hidden, channel: { user, env: Object.fromEntries(variables), directories: [] } };
    },
    mount: (directory) =>
      serveRemote(workspace, directory, {
        uid: user.uid,
        gid: user.gid,
        allowOther: user.change !== undefined,
        onFault: (error) => onNotice?.(errorMessage(error)),
        onNotice,
      }),
  };
  return (await run(target, command, options)).exitCode;
}
