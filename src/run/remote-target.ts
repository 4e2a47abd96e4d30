import { errorMessage } from '../base/errors.js';
import type { RunLease } from '../client/run-lease.js';
import type { RemoteWorkspace } from '../client/workspace.js';
import { underWorkspace } from '../fs/policy/policy.js';
import { checkFuse } from '../mount/fuse/fusermount.js';
import { serveRemote, takeLease } from '../mount/remote/mounting.js';
import type { RunOptions } from './options.js';
import { run } from './run.js';
import { agentUser } from './sandbox/agent-user.js';
import { newRunId, type RunTarget } from './target.js';

/** A server must not choose PATH or LD_PRELOAD. */
const VARIABLE = /^WORKSPACE_[A-Z_]+$/;
const FAILED = 1;

/**
 * Runs a command with a gateway's workspace at /workspace, and resolves to the exit code. The token stays in this
 * process. The gateway is told the command and its status, and logs the rest as it sees it.
 */
export async function runRemote(
  workspace: RemoteWorkspace,
  command: readonly string[],
  hidden: readonly string[],
  options: RunOptions,
): Promise<number> {
  const { onNotice } = options;
  const [root, user] = [underWorkspace('/'), agentUser()];
  let lease: RunLease | undefined;
  let hasLostWrites = false;
  let status = FAILED;
  const target: RunTarget = {
    id: workspace.id,
    isChannel: true,
    // Runs that shared a mount would share its token.
    key: `${workspace.url}#${newRunId()}`,
    get run() {
      return lease?.id ?? '';
    },
    admit: async () => checkFuse(),
    async describe() {
      const variables = Object.entries((await workspace.info()).environment ?? {}).filter(
        ([name, value]) => VARIABLE.test(name) && typeof value === 'string' && !value.includes('\0'),
      );
      return { root, cwd: root, hidden, channel: { user, env: Object.fromEntries(variables), directories: [] } };
    },
    async begin() {
      lease = await takeLease(workspace, options, command);
    },
    mount: (directory) =>
      serveRemote(
        workspace,
        lease as RunLease,
        directory,
        {
          uid: user.uid,
          gid: user.gid,
          allowOther: user.change !== undefined,
          onFault: (error) => onNotice?.(errorMessage(error)),
          onNotice,
        },
        () => {
          hasLostWrites = true;
        },
      ),
    async end(outcome) {
      const exitCode = 'result' in outcome ? outcome.result.exitCode : undefined;
      if (exitCode === 0 && hasLostWrites)
        onNotice?.('The command succeeded, but the run failed, since a file was not stored.');
      status = exitCode === 0 && hasLostWrites ? FAILED : (exitCode ?? FAILED);
      await lease?.end(exitCode === undefined ? undefined : status).catch((error: unknown) => {
        // The lease lapses, and the gateway then takes the run for a failed one.
        status ||= FAILED;
        onNotice?.(`The run failed, since the gateway could not be told of its end. ${errorMessage(error)}`);
      });
    },
  };
  await run(target, command, options);
  return status;
}
