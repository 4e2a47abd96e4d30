import { randomBytes } from 'node:crypto';
import { runInSandbox } from '../sandbox/run.js';
import type { Mounted, Stdio } from '../sandbox/spec.js';
import { errorMessage, invalidArgument } from '../vfs/errors.js';
import { isWithin } from '../vfs/paths.js';
import { LocalWorkspace } from '../workspace/local.js';
import { DEFAULT_AGENT, serve } from './mounting.js';

export interface RunOptions {
  /** A directory of the project. By default the current one if it is inside, or else the project's root. */
  readonly cwd?: string | undefined;
  /** Whose run this is, in the audit log. */
  readonly agent?: string | undefined;
  /** Paths outside the project that the command may really write. */
  readonly allow?: readonly string[] | undefined;
  /** False leaves tool caches and agents' settings in the home directory read-only. */
  readonly defaultAllows?: boolean | undefined;
  /** Added to this process's environment, or in a channel to a clean one. */
  readonly env?: Record<string, string> | undefined;
  /** By default `host` in a project and `none` in a channel. */
  readonly net?: 'host' | 'none' | undefined;
  /** The only hosts that the command can reach, through a proxy. */
  readonly allowHosts?: readonly string[] | undefined;
  /** In bytes, for the command and all that it starts. A limit that can't be enforced is an error. */
  readonly memory?: number | undefined;
  readonly cpus?: number | undefined;
  /** How many processes and threads there may be at once. */
  readonly pids?: number | undefined;
  /** After this long the command is ended, and the exit code is 124. */
  readonly timeoutMs?: number | undefined;
  /** This process's own by default. */
  readonly stdio?: Stdio | undefined;
  /** Kills the command; the run then rejects. */
  readonly signal?: AbortSignal | undefined;
  /** Passes this process's signals on to the command, as a shell would. */
  readonly forwardSignals?: boolean | undefined;
  readonly onNotice?: ((text: string) => void) | undefined;
}

export interface RunResult {
  readonly exitCode: number;
  /** The run's id in the audit log. */
  readonly run: string;
  /** It shared the mount of a run that was already live. */
  readonly joined: boolean;
}

export async function runCommand(
  local: LocalWorkspace,
  command: readonly string[],
  options: RunOptions,
): Promise<RunResult> {
  if (!Array.isArray(command) || command.length === 0 || !command.every((word) => typeof word === 'string')) {
    throw invalidArgument("A command is an array of strings, such as ['npm', 'test'].");
  }
  const project = local.requireLayers().project.root;
  const { store } = local;
  const { agent = DEFAULT_AGENT, onNotice: notice = () => {} } = options;
  const run = randomBytes(4).toString('hex');
  const record = (op: string, detail: Record<string, unknown>): Promise<void> =>
    store.transactor.run('grouped-write', () =>
      store.audit.append({ ...local.core.owner, agent, run }, { op, detail }),
    );
  await record('run', { command });
  const result = await runInSandbox({
    ...options,
    workspaceFile: local.path,
    workspaceId: local.id,
    run,
    project,
    cwd: options.cwd ?? (isWithin(process.cwd(), project) ? process.cwd() : project),
    command,
    allow: options.allow ?? [],
    defaultAllows: options.defaultAllows ?? true,
    hidden: local.privatePaths(),
    forwardSignals: options.forwardSignals ?? false,
    notice,
    beforeSuspend: () => store.transactor.commit(),
    mount: (directory) => serve(local, directory, { agent, run, onFault: (error) => notice(errorMessage(error)) }),
    mountThrowaway,
  });
  await record('exit', { exitCode: result.exitCode });
  await store.transactor.commit();
  return { ...result, run };
}

async function mountThrowaway(base: string, directory: string, path: string): Promise<Mounted> {
  const local = await LocalWorkspace.open({ path, base });
  try {
    const mount = await serve(local, directory, {});
    return { unmount: () => mount.unmount().finally(() => local.close()) };
  } catch (error) {
    await local.close();
    throw error;
  }
}
