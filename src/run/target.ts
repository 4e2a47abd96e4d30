import { randomBytes } from 'node:crypto';
import type { NewEvent } from '../fs/store/audit-log.js';
import type { JoinedRuns } from '../mount/joined-runs.js';
import type { AgentState } from '../workspace/agent-state.js';
import type { AgentProfile } from './agents/profiles.js';
import type { Prompts } from './agents/prompts.js';
import type { DirectRun } from './direct/direct-run.js';
import type { RunResult } from './options.js';
import type { ChannelSpec } from './sandbox/spec.js';

export interface Mounted {
  unmount(): Promise<void>;
}

/** Where a workspace shows to a command. */
export interface Place {
  /** Its project's real path, or a channel's fixed place. */
  readonly root: string;
  /** Within `root`. */
  readonly cwd: string;
  /** The real path of a repository outside the project, which the workspace has at `OUTSIDE_GIT`. */
  readonly outsideGit?: string | undefined;
  readonly channel?: ChannelSpec | undefined;
  /** Files and directories out of reach whatever is allowed. Those inside `root` are the mount's to hide. */
  readonly hidden: readonly string[];
}

/** What a workspace keeps of the coding agents that run in it. */
export interface AgentRecords {
  readonly state: AgentState;
  readonly prompts: Prompts;
  noteStart(agent: AgentProfile): Promise<void>;
  /** Only when no run is using the workspace any more. */
  tidyAfter(agent: AgentProfile): Promise<void>;
}

/** Whether other runs go on using a run's mount. In `mixed` company, the mount takes this run's writes for another's. */
export type Company = 'alone' | 'shared' | 'mixed';

export interface Worktree {
  readonly path: string;
  /** The project's own repository lists it too. */
  readonly isInProject: boolean;
}

/** The workspace of one run: on this machine, or behind a gateway. `run.ts` calls these in order. */
export interface RunTarget {
  readonly id: string;
  readonly isChannel: boolean;
  /** Live runs with the same key share one mount. For a local workspace it is the path of its file. */
  readonly key: string;
  /** The run's id in the audit log. */
  readonly run: string;
  /** The tool call that the run is, once it has begun. */
  readonly call?: number;
  readonly agents?: AgentRecords;
  /** Rejects if the workspace takes no such run now. */
  admit(): Promise<void>;
  /** Merges the project's newer state in, if that is safe. */
  update?(): Promise<void>;
  describe(): Promise<Place>;
  /** Takes the snapshot that `undo` goes back to, and logs the run's start. */
  begin?(): Promise<void>;
  /**
   * Takes a shared lease, and makes the workspace appear at `directory`, without the host's `secrets`. This thread may
   * be the server, so nothing in a run touches that directory synchronously.
   */
  mount(directory: string, secrets: readonly string[], joinedRuns: JoinedRuns): Promise<Mounted>;
  /** In place of `mount`, for direct mode: takes the exclusive lease, and writes the workspace out. */
  writeOut?(secrets: readonly string[]): Promise<DirectRun>;
  /** The directory in which its private home lasts. Without one, the home ends with the run. */
  home?(): Promise<string | undefined>;
  /** Keeps the options for later runs, now that they have passed every check. */
  remember?(): Promise<void>;
  /** Adds to the audit log. */
  record?(event: NewEvent): void;
  commit?(): Promise<void>;
  /** The git worktrees that the workspace's repository lists. */
  worktrees?(): Promise<Worktree[]>;
  /** Once the command has ended, while the run still has its lease. Called again if the mount's guests outlast that. */
  endOutput?(exitCode: number | undefined, company: Company): Promise<void>;
  /** Logs how the run ended. */
  end?(outcome: { result: RunResult } | { error: unknown }): Promise<void>;
}

export const newRunId = (): string => randomBytes(4).toString('hex');
