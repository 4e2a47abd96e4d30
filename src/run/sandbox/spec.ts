import type { Readable, Writable } from 'node:stream';
import type { NewEvent } from '../../fs/store/audit-log.js';
import type { DirectRun } from '../direct/direct-run.js';
import type { LimitOptions } from '../limits/limits.js';
import type { AgentUser } from './agent-user.js';

type Channel<Stream> = 'inherit' | 'ignore' | number | Stream;

/** Standard input, output and error. A stream is piped to or from the command, and an output is left open. */
export type Stdio = readonly [Channel<Readable>, Channel<Writable>, Channel<Writable>];

export interface Mounted {
  unmount(): Promise<void>;
}

export interface ChannelSpec {
  user: AgentUser;
  /** The variables that describe the channel. */
  env: Record<string, string>;
  /** What the user must own, from the workspace's root. */
  directories: readonly string[];
}

export interface RunSpec extends LimitOptions {
  workspaceFile: string;
  workspaceId: string;
  run: string;
  /** Where the workspace appears: its project's real path, or a channel's fixed place. */
  root: string;
  /** The real path of a repository outside the project, which the workspace has at `OUTSIDE_GIT`. */
  outsideGit?: string | undefined;
  channel?: ChannelSpec | undefined;
  /** Within `root`. */
  cwd: string;
  command: readonly string[];
  /** Paths that the command may really write. */
  allow: readonly string[];
  /** Whether tool caches and agents' settings in the home directory get their throwaway layer. */
  defaultAllows: boolean;
  /** Files and directories out of reach whatever `allow` says. Those inside `root` are the mount's to hide. */
  hidden: readonly string[];
  /** Added to this process's environment, or in a channel to a clean one. */
  env?: Record<string, string> | undefined;
  net?: 'host' | 'none' | undefined;
  allowHosts?: readonly string[] | undefined;
  timeoutMs?: number | undefined;
  /** Inherited by default. */
  stdio?: Stdio;
  /** Kills the command. The run cleans up, then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Whether to take over this process's signals for the length of the run, and pass them to the command. */
  forwardSignals: boolean;
  notice(text: string): void;
  onCommandEnd?: (() => void) | undefined;
  /** Adds to the audit log. */
  record(event: NewEvent): void;
  /** Commits, so that a stopped server holds no write lock. */
  beforeSuspend(): Promise<void>;
  /**
   * Makes the workspace appear at `dir`, without the host's `secrets`. This thread may be the server, so nothing here
   * touches `dir` synchronously.
   */
  mount(dir: string, secrets: readonly string[]): Promise<Mounted>;
  /** Set for direct mode, in which nothing is served: neither `mount` nor `mountThrowaway` is called. */
  direct?: ((secrets: readonly string[]) => Promise<DirectRun>) | undefined;
  /** Serves a copy-on-write view of `hostDir` at `dir`, with its changes in `scratchFile`. */
  mountThrowaway(hostDir: string, dir: string, scratchFile: string, secrets: readonly string[]): Promise<Mounted>;
}
