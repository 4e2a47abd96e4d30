import { resolve } from 'node:path';
import { errorMessage, remedy, SluiceError } from '../base/errors.js';
import { isWithin, OUTSIDE_GIT } from '../base/paths.js';
import { endRunOutput, holdBackAbandoned, holdBackSince, keepResults, whyRunFailed } from '../channel/unfinished.js';
import { outsideGitDirectory } from '../fs/overlay/git/checkouts.js';
import { DEFAULT_AGENT } from '../fs/paths/actor.js';
import { CHANNEL, underWorkspace } from '../fs/policy/policy.js';
import type { NewEvent } from '../fs/store/audit-log.js';
import type { JoinedRuns } from '../mount/joined-runs.js';
import { serve } from '../mount/mounting.js';
import { ownerForRoot } from '../mount/ownership.js';
import { IS_LINUX } from '../platform/platform.js';
import { realPath } from '../platform/real-path.js';
import { pruneHeavySnapshots } from '../review/pruning/prune.js';
import { Update } from '../review/update/update.js';
import { AgentState } from '../workspace/agent-state.js';
import type { ProjectWorkspace } from '../workspace/core.js';
import { readDirectRecord, saveDirectRecord } from '../workspace/direct-record.js';
import type { LocalWorkspace } from '../workspace/local.js';
import { channelVariables } from '../workspace/policy/channel-variables.js';
import { privateHomeOf } from '../workspace/private-home.js';
import { removePlaceholders } from './agents/placeholders.js';
import { Prompts } from './agents/prompts.js';
import { noteAgent } from './agents/resume.js';
import type { DirectRun } from './direct/direct-run.js';
import type { RunOptions, RunResult } from './options.js';
import { run } from './run.js';
import { agentUser } from './sandbox/agent-user.js';
import type { AgentUser } from './sandbox/spec.js';
import { remember } from './settings/remembered.js';
import { withSettings } from './settings/with-settings.js';
import {
  type AgentRecords,
  type Company,
  type Mounted,
  newRunId,
  type Place,
  type RunTarget,
  type Worktree,
} from './target.js';
import { listWorktrees } from './worktrees/strays.js';

export async function runLocal(
  local: LocalWorkspace,
  command: readonly string[],
  given: RunOptions,
): Promise<RunResult> {
  const options = await withSettings(local, given);
  return run(new LocalTarget(local, command, options, given), command, options);
}

/** A workspace on this machine, for one run. In its log the run is a tool call, to which each of its events belongs. */
class LocalTarget implements RunTarget {
  readonly id: string;
  readonly isChannel: boolean;
  readonly key: string;
  readonly run = newRunId();
  readonly agents: AgentRecords;
  call = 0;
  private readonly agent: string;
  private beganAt = 0;
  private hasFailedDirectly = false;
  private user: AgentUser | undefined;

  constructor(
    private readonly local: LocalWorkspace,
    private readonly command: readonly string[],
    private readonly options: RunOptions,
    /** The options without what the settings added. */
    private readonly given: RunOptions,
  ) {
    ({ id: this.id, isChannel: this.isChannel, path: this.key } = local);
    this.agent = options.agent ?? DEFAULT_AGENT;
    const { agent, run } = this;
    const update = local.layers && options.update !== false ? new Update(local as ProjectWorkspace) : undefined;
    this.agents = {
      state: new AgentState(local),
      prompts: new Prompts(local, { agent, run, update, log: (event) => this.log(event), onUpdate: options.onUpdate }),
      noteStart: (profile) => noteAgent(local, profile, command),
      tidyAfter: async ({ placeholders }) => {
        const { root, cwd } = this.directories();
        if (placeholders) await removePlaceholders(local, placeholders, cwd.slice(root.length));
      },
    };
  }

  async admit(): Promise<void> {
    const { local } = this;
    if (this.options.mode === 'direct') await (await import('./direct/admission.js')).checkAdmitsDirect(local);
    // Before the update, which a refused run should not leave behind.
    this.directories();
    await local.prepareForAgents();
  }

  async update(): Promise<void> {
    const { local, id } = this;
    const { update = true, follow, mode, onUpdate } = this.options;
    const unpins = local.layers?.project.kind === 'pinned' && (follow || mode === 'direct');
    if (!local.layers || ((!update || this.options.isNew) && !unpins)) return;
    const result = await new Update(local.withProject()).runIfSafe();
    onUpdate?.(result);
    if (!unpins) return;
    if (result.outcome !== 'current' && result.outcome !== 'updated') {
      throw new SluiceError(
        'pinned',
        `${id} is pinned to an earlier state of the project, so it can't show the live one. Nothing was run.`,
        remedy('Update it first', 'update', { workspace: id }),
        `Or leave out ${follow ? '--follow' : '--mode direct'}.`,
      );
    }
    await local.write(async () => local.layers?.pins?.switchTo(undefined), ['no-direct-run']);
    this.notice(`${id} is no longer pinned, and shows the live project from now on.`);
  }

  async describe(): Promise<Place> {
    const { local, isChannel } = this;
    const { rules, policy, stored } = await local.accessConfig();
    const isShown = (path: string): boolean => rules?.at(path).ops !== 0;
    const place = { ...this.directories(), hidden: local.privatePaths() };
    if (isChannel) {
      this.user = agentUser();
      const env = channelVariables(this.id, policy.quotas, stored.expiresAt);
      // Looking at a hidden directory would be logged as a denial.
      return { ...place, channel: { user: this.user, env, directories: Object.values(CHANNEL).filter(isShown) } };
    }
    const { host, project } = local.withProject().layers;
    if (!IS_LINUX && outsideGitDirectory(host.root))
      this.notice("Git can't commit here, since its directory is outside the project. Commit after the apply.");
    return { ...place, outsideGit: project.stat(OUTSIDE_GIT) && isShown(OUTSIDE_GIT) ? host.outsideGit : undefined };
  }

  async begin(): Promise<void> {
    const { local, command, agent } = this;
    const { snapshots, toolCalls } = local.store;
    await local.write(async () => {
      if (this.isChannel) await holdBackAbandoned(local.store);
      if (this.isChannel) local.store.leases.takeForRun(this.run);
      this.beganAt = Date.now();
      await snapshots.take(local.owner, 'run', { label: command.join(' ') });
      this.call = await toolCalls.add(undefined, 'run', JSON.stringify({ command, agent }), Date.now());
      await this.log({ op: 'run', detail: { command, ...(this.options.mode === 'direct' && { mode: 'direct' }) } });
    }, ['no-direct-run']);
  }

  mount(directory: string, secrets: readonly string[], joinedRuns: JoinedRuns): Promise<Mounted> {
    const { local, agent, run, notice, currentCall: call } = this;
    const { uid, gid, change }: Partial<AgentUser> = this.user ?? ownerForRoot();
    // A project can hold the home directory.
    for (const path of secrets) local.layers?.project.hide(path);
    const [allowOther, onFault] = [change !== undefined, (error: unknown) => notice(errorMessage(error))];
    return serve(local, directory, { agent, run, call, joinedRuns, uid, gid, allowOther, onFault, onNotice: notice });
  }

  async writeOut(secrets: readonly string[]): Promise<DirectRun> {
    const { local, agent, run, call, user, notice } = this;
    return (await import('./direct/direct-run.js')).beginDirectRun(local, { agent, run, call, user, secrets, notice });
  }

  home(): Promise<string | undefined> {
    return privateHomeOf(this.local);
  }

  remember(): Promise<void> {
    return remember(this.local, this.given);
  }

  record(event: NewEvent): void {
    this.local.writeGrouped(() => this.log(event)).catch((error) => this.notice(errorMessage(error)));
  }

  commit(): Promise<void> {
    return this.local.commit();
  }

  worktrees(): Promise<Worktree[]> {
    return listWorktrees(this.local);
  }

  async endOutput(exitCode: number | undefined, company: Company): Promise<void> {
    const { local, run, isChannel } = this;
    if (!isChannel) return;
    const isDirect = this.options.mode === 'direct';
    this.hasFailedDirectly = isDirect && exitCode !== 0;
    await local.write(async () => {
      const record = isDirect && (await readDirectRecord(local));
      if (record) return saveDirectRecord(local, { ...record, exitCode });
      await endRunOutput(local.store, run, exitCode);
      if (company === 'mixed' && exitCode !== 0)
        await holdBackSince(local.store, this.beganAt, whyRunFailed(exitCode), false);
      if (company === 'shared' && exitCode === 0) await keepResults(local, this.command, 'after');
    });
  }

  async end(outcome: { result: RunResult } | { error: unknown }): Promise<void> {
    const exitCode = 'result' in outcome ? outcome.result.exitCode : undefined;
    const ending =
      'error' in outcome
        ? { error: errorMessage(outcome.error) }
        : {
            result: JSON.stringify({ exitCode, run: this.run }),
            error: exitCode ? `exit code ${exitCode}` : undefined,
          };
    if (this.hasFailedDirectly)
      await this.local.write(() => holdBackSince(this.local.store, this.beganAt, whyRunFailed(exitCode), true));
    await this.local.writeGrouped(async () => {
      if (this.isChannel) this.local.store.leases.releaseForRun(this.run);
      if (exitCode !== undefined) await this.log({ op: 'exit', detail: { exitCode } });
      await this.local.store.toolCalls.end(undefined, this.call, { ...ending, atMs: Date.now() });
    });
    await this.commit();
    await this.prune().catch((error) => this.notice(`Old snapshots could not be removed: ${errorMessage(error)}`));
  }

  private async prune(): Promise<void> {
    const { length } = await pruneHeavySnapshots(this.local);
    const which = length === 1 ? 'snapshot' : `${length} snapshots`;
    if (length > 0) this.notice(`Removed the oldest ${which} of ${this.id}, to free old copies of ignored files.`);
  }

  private readonly currentCall = (): number => this.agents.prompts.call ?? this.call;

  private readonly notice = (text: string): void => this.options.onNotice?.(text);

  private directories(): Pick<Place, 'root' | 'cwd'> {
    const root = this.isChannel ? underWorkspace('/') : placeOfProject(this.local);
    return { root, cwd: startingDirectory(root, this.options.cwd, this.isChannel) };
  }

  private async log(event: NewEvent): Promise<void> {
    const { local, agent, run } = this;
    return local.store.audit.append({ ...local.owner, agent, run, call: this.currentCall() }, event);
  }
}

/** A frozen project may be from another machine, and then shows in the current directory. */
function placeOfProject(local: LocalWorkspace): string {
  const { root } = local.withProject().layers.project;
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
