import type { Readable, Writable } from 'node:stream';

type Channel<Stream> = 'inherit' | 'ignore' | number | Stream;

/** Standard input, output and error. A stream is piped to or from the command, and an output is left open. */
export type Stdio = readonly [Channel<Readable>, Channel<Writable>, Channel<Writable>];

export interface Mounted {
  unmount(): Promise<void>;
}

export interface RunSpec {
  workspaceFile: string;
  workspaceId: string;
  run: string;
  /** A real path. The workspace appears here. */
  project: string;
  /** Within `project`. */
  cwd: string;
  command: readonly string[];
  /** Paths that the command may really write. */
  allow: readonly string[];
  /** Whether tool caches and agents' settings in the home directory get their throwaway layer. */
  defaultAllows: boolean;
  /** Files and directories out of reach whatever `allow` says. Those inside `project` are the mount's to hide. */
  hidden: readonly string[];
  /** Added to this process's environment. */
  env?: Record<string, string>;
  /** Inherited by default. */
  stdio?: Stdio;
  /** Kills the command. The run cleans up, then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Whether to take over this process's signals for the length of the run, and pass them to the command. */
  forwardSignals: boolean;
  notice(text: string): void;
  /** Commits, so that a stopped server holds no write lock. */
  beforeSuspend(): Promise<void>;
  /** Serves the workspace at `dir`. This thread may be the server, so nothing here touches `dir` synchronously. */
  mount(dir: string): Promise<Mounted>;
  /** Serves a copy-on-write view of `hostDir` at `dir`, with its changes in `scratchFile`. */
  mountThrowaway(hostDir: string, dir: string, scratchFile: string): Promise<Mounted>;
}
