import type { UpdateResult } from '../review/update/update.js';
import type { Stdio } from './sandbox/spec.js';

export interface RunOptions {
  /** `direct` uses the kernel's own mounts, and imports the changes at the end: faster, with no policy or audit of reads. */
  readonly mode?: 'fuse' | 'direct' | undefined;
  /** A directory of the workspace, absolute or from its root. By default the current one if it is in the project. */
  readonly cwd?: string | undefined;
  /** Has a pinned workspace show the live project from now on. Direct mode does that too. */
  readonly follow?: boolean | undefined;
  /** False leaves out the updates at the start and at each prompt, which merge the project's newer state in if that is safe. */
  readonly update?: boolean | undefined;
  /** Hears what that update brought, or why it brought nothing. */
  readonly onUpdate?: ((result: UpdateResult) => void) | undefined;
  /** Whose run this is, in the audit log. A known agent's name also gives the command that agent's login and settings. */
  readonly agent?: string | undefined;
  /** Paths outside the project that the command may really write. */
  readonly allow?: readonly string[] | undefined;
  /** Paths outside the project that the command may read. */
  readonly read?: readonly string[] | undefined;
  /** False makes the command's home directory read-only, with the caches in it. */
  readonly defaultAllows?: boolean | undefined;
  /** Added to this process's environment without its secrets, or in a channel to a clean one. */
  readonly env?: Record<string, string> | undefined;
  /** By default `proxy` in a project, which reaches outside hosts and logs each connection, and `none` in a channel. */
  readonly net?: 'proxy' | 'host' | 'none' | undefined;
  /** The only hosts that the command can reach, this machine's own too. With `net: 'proxy'`, outside hosts stay open. */
  readonly allowHosts?: readonly string[] | undefined;
  /** The command's ports to show on the host's loopback, each as `PORT` or `'HOST_PORT:PORT'`. */
  readonly publish?: readonly (number | string)[] | undefined;
  /** Drops the network, paths and limits that the workspace remembers from earlier runs. */
  readonly reset?: boolean | undefined;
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
  /** @internal The workspace was just made, so the start needs no update. */
  readonly isNew?: boolean | undefined;
  /** @internal What is left is to store its changes, which takes a while in direct mode. */
  readonly onCommandEnd?: (() => void) | undefined;
}

export interface RunResult {
  /** As a shell gives it: 128 + n for death by signal n, 127 for a missing command, 126 for one that can't be run. */
  readonly exitCode: number;
  /** The run's id in the audit log. */
  readonly run: string;
  /** It shared the mount of a run that was already live. */
  readonly joined: boolean;
}
