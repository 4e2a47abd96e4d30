import { randomBytes } from 'node:crypto';
import { resolve } from 'node:path';
import { errorMessage, invalidArgument, SluiceError } from '../base/errors.js';
import { isWithin, OUTSIDE_GIT } from '../base/paths.js';
import { outsideGitDirectory } from '../fs/overlay/git/checkouts.js';
import { DEFAULT_AGENT } from '../fs/paths/actor.js';
import { CHANNEL, underWorkspace } from '../fs/policy/policy.js';
import type { NewEvent } from '../fs/store/audit-log.js';
import type { Ending } from '../fs/store/tool-calls.js';
import { serve } from '../mount/mounting.js';
import { IS_LINUX } from '../platform/platform.js';
import { realPath } from '../platform/real-path.js';
import type { UpdateResult } from '../review/update/update.js';
import { LocalWorkspace } from '../workspace/local.js';
import { checkAvailable } from './availability.js';
import type { DirectRun } from './direct/direct-run.js';
import { runInSandbox } from './sandbox/run.js';
import type { ChannelSpec, Mounted, RunSpec, Stdio } from './sandbox/spec.js';

export interface RunOptions {
  /** `direct` uses the kernel's own mounts, and imports the changes at the end: faster, with no policy or audit of reads. */
  readonly mode?: 'fuse' | 'direct' | undefined;
  /** A directory of the workspace, absolute or from its root. By default the current one if it is in the project. */
  readonly cwd?: string | undefined;
  /** Has a pinned workspace show the live project from now on. Direct mode does that too. */
  readonly follow?: boolean | undefined;
  /** False leaves out the update at the start, which merges the project's newer state in if that is safe. */
  readonly update?: boolean | undefined;
  /** Hears what that update brought, or why it brought nothing. */
  readonly onUpdate?: ((result: UpdateResult) => void) | undefined;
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
  /** @internal What is left is to store its changes, which takes a while in direct mode. */
  readonly onCommandEnd?: (() => void) | undefined;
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
  if (![undefined, 'fuse', 'direct'].includes(options.mode)) throw invalidArgument("The mode is 'fuse' or 'direct'.");
  checkAvailable(options, local.isChannel);
  if (options.mode === 'direct') await (await import('./direct/admission.js')).checkAdmitsDirect(local);
  const root = local.isChannel ? underWorkspace('/') : placeOfProject(local);
  const cwd = startingDirectory(root, options.cwd, local.isChannel);
  const variables = await local.beginRun();
  if (local.layers) await catchUp(local, options);
  const channel = local.isChannel ? await describeChannel(local, variables) : undefined;
  const { snapshots, toolCalls, transactor } = local.store;
  const { agent = DEFAULT_AGENT } = options;
  const call = await transactor.run('write', async () => {
    await snapshots.take(local.core.owner, 'run', { label: command.join(' ') });
    return toolCalls.add(undefined, 'run', JSON.stringify({ command, agent }), Date.now());
  });
  let ending: Omit<Ending, 'atMs'> = {};
  try {
    const result = await runAsCall(local, call, { root, cwd, channel, command }, options);
    const { exitCode, run } = result;
    ending = { result: JSON.stringify({ exitCode, run }), error: exitCode === 0 ? undefined : `exit code ${exitCode}` };
    return result;
  } catch (error) {
    ending = { error: errorMessage(error) };
    throw error;
  } finally {
    await transactor.run('grouped-write', () => toolCalls.end(undefined, call, { ...ending, atMs: Date.now() }));
    await transactor.commit();
  }
}

async function runAsCall(
  local: LocalWorkspace,
  call: number,
  { root, cwd, channel, command }: Pick<RunSpec, 'root' | 'cwd' | 'channel' | 'command'>,
  options: RunOptions,
): Promise<RunResult> {
  const { store } = local;
  const { agent = DEFAULT_AGENT, onNotice: notice = () => {} } = options;
  const onFault = (error: unknown): void => notice(errorMessage(error));
  const run = randomBytes(4).toString('hex');
  const record = (event: NewEvent): Promise<void> =>
    store.transactor.run('grouped-write', () => store.audit.append({ ...local.core.owner, agent, run, call }, event));
  const direct = async (secrets: readonly string[]): Promise<DirectRun> => {
    const { beginDirectRun } = await import('./direct/direct-run.js');
    return beginDirectRun(local, { agent, run, call, user: channel?.user, secrets, notice });
  };
  const isDirect = options.mode === 'direct';
  await record({ op: 'run', detail: { command, ...(isDirect && { mode: 'direct' }) } });
  const result = await runInSandbox({
    ...options,
    workspaceFile: local.path,
    workspaceId: local.id,
    run,
    root,
    outsideGit: await placeOfOutsideGit(local, options),
    channel,
    cwd,
    command,
    allow: options.allow ?? [],
    defaultAllows: options.defaultAllows ?? true,
    hidden: local.privatePaths(),
    forwardSignals: options.forwardSignals ?? false,
    notice,
    record: (event) => void record(event).catch(onFault),
    beforeSuspend: () => store.transactor.commit(),
    mount(directory, secrets) {
      hide(local, secrets);
      const { uid, gid, change } = channel?.user ?? {};
      const allowOther = change !== undefined;
      return serve(local, directory, { agent, run, call, uid, gid, allowOther, onFault, onNotice: notice });
    },
    mountThrowaway,
    direct: isDirect ? direct : undefined,
  });
  await record({ op: 'exit', detail: { exitCode: result.exitCode } });
  return { ...result, run };
}

async function catchUp(
  local: LocalWorkspace,
  { update = true, follow, mode, onUpdate, onNotice }: RunOptions,
): Promise<void> {
  const layers = local.requireLayers();
  const unpins = layers.project.kind === 'pinned' && (follow || mode === 'direct');
  if (!update && !unpins) return;
  const { Update } = await import('../review/update/update.js');
  const result = await new Update(layers, local.core.owner).runIfSafe();
  onUpdate?.(result);
  if (!unpins) return;
  if (result.outcome !== 'current' && result.outcome !== 'updated') {
    throw new SluiceError(
      'pinned',
      `${local.id} is pinned to an earlier state of the project, so it can't show the live one. Nothing was run.`,
      `Bring it up to date first: sluice update ${local.id}`,
      `Or leave out ${follow ? '--follow' : '--mode direct'}.`,
    );
  }
  await local.store.transactor.run('write', async () => layers.pins?.switchTo(undefined));
  onNotice?.(`${local.id} is no longer pinned, and shows the live project from now on.`);
}

/** Where the sandbox is to show the workspace's copy of a linked worktree's or a submodule's repository. */
async function placeOfOutsideGit(
  { layers, core }: LocalWorkspace,
  { onNotice }: RunOptions,
): Promise<string | undefined> {
  if (layers && !IS_LINUX && outsideGitDirectory(layers.host.root))
    onNotice?.("Git can't commit here, since its directory is outside the project. Commit after the apply.");
  const isHiddenByRule = (await core.accessConfig()).rules?.at(OUTSIDE_GIT).ops === 0;
  return layers?.project.stat(OUTSIDE_GIT) && !isHiddenByRule ? layers.host.outsideGit : undefined;
}

/** A frozen project may be from another machine, and then shows in the current directory. */
function placeOfProject(local: LocalWorkspace): string {
  const { root } = local.requireLayers().project;
  return realPath(root) === root ? root : process.cwd();
}

function startingDirectory(root: string, wanted: string | undefined, isChannel: boolean): string {
  if (wanted === undefined) return !isChannel && isWithin(process.cwd(), root) ? process.cwd() : root;
  const path = resolve(root, wanted);
  // Inside the workspace, the host's links say nothing.
  const cwd = isWithin(path, root) || isChannel ? path : (realPath(path) ?? path);
  if (isWithin(cwd, root)) return cwd;
  throw new SluiceError('bad-cwd', `A command can't start in ${path}, outside the workspace.`, `Start in ${root}.`);
}

async function describeChannel(local: LocalWorkspace, env: Record<string, string>): Promise<ChannelSpec> {
  const { agentUser } = await import('./sandbox/agent-user.js');
  const { rules } = await local.core.accessConfig();
  // Looking at a hidden one would be logged as a denial.
  const directories = Object.values(CHANNEL).filter((path) => rules?.at(path).ops !== 0);
  return { user: agentUser(), env, directories };
}

/** For a project that holds the home directory, and for the home directory's own layer. */
function hide(local: LocalWorkspace, secrets: readonly string[]): void {
  for (const path of secrets) local.layers?.project.hide(path);
}

async function mountThrowaway(
  base: string,
  directory: string,
  path: string,
  secrets: readonly string[],
): Promise<Mounted> {
  const local = await LocalWorkspace.open({ path, base });
  try {
    hide(local, secrets);
    const mount = await serve(local, directory, {});
    return { unmount: () => mount.unmount().finally(() => local.close()) };
  } catch (error) {
    await local.close();
    throw error;
  }
}
