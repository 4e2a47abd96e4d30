// The description of one sandbox. An engine needs nothing else, and calls nothing of the run's.
import type { Readable, Writable } from 'node:stream';

type Channel<Stream> = 'inherit' | 'ignore' | number | Stream;

/** Standard input, output and error. A stream is piped to or from the command, and an output is left open. */
export type Stdio = readonly [Channel<Readable>, Channel<Writable>, Channel<Writable>];

/** One piece of the file tree that a sandboxed command sees. */
export type Mount = { at: string } & (
  | { kind: 'read-only' | 'writable' | 'view'; source: string }
  /** The command's own files, which show nothing of what the host has at that path. */
  | { kind: 'own'; source: string; isReadOnly: boolean }
  /** `between` is another overlay's upper directory, to be shown but not written. */
  | { kind: 'overlay'; source: string; between?: string; upper: string; work: string }
  | { kind: 'link'; target: string }
  /** `private` is empty and writable. `frame` holds only what is mounted in it, and is read-only. */
  /** A `directory` is its owner's alone, and anyone can cross a `way`. */
  | { kind: 'private' | 'frame' | 'directory' | 'way' | 'unreadable' | 'dev' | 'proc' }
);

/** What a run may and may not reach, as real paths. */
export interface Reach {
  root: string;
  /** Absent if the command may write the real one. */
  outsideGit?: string | undefined;
  allowed: readonly string[];
  readable: readonly string[];
  /** How the person wrote each of those two. */
  spellings: ReadonlyMap<string, string>;
  /** Sluice's own files, which nothing can allow. */
  hidden: readonly string[];
  /** Hidden where a wider path would show them, but for what is named in them. */
  secrets: readonly string[];
}

/** Who a channel's command is, inside the sandbox and on the host alike. */
export interface AgentUser {
  uid: number;
  gid: number;
  /** Set when Sluice runs as root, and so has to change user. */
  change?: {
    /** For bubblewrap. The change of user takes these capabilities away again. */
    options: readonly string[];
    isHeldBack(variable: string): boolean;
    wrap(command: readonly string[], env: Record<string, string>): string[];
  };
}

export interface ChannelSpec {
  user: AgentUser;
  /** The variables that describe the channel. */
  env: Record<string, string>;
  /** What the user must own, from the workspace's root. */
  directories: readonly string[];
}

/** A workspace as plain directories, for the kernel to mount in direct mode. */
export interface DirectLayout {
  /** The upper directory of an overlay on the project, or the whole of a channel. */
  readonly tree: string;
  readonly work: string;
  /** The same two, for an overlay on a repository outside the project. */
  readonly outsideGit: { readonly upper: string; readonly work: string };
  /** From the workspace's root. */
  readonly readOnly: readonly string[];
}

/** Where the workspace is on the host while the command runs. */
export interface ViewSpec {
  readonly mountpoint: string;
  /** A directory for this run's throwaway files. */
  readonly scratch: string;
  readonly direct?: DirectLayout | undefined;
  /** Told the id of the sandbox's init. The command starts only once it has returned. */
  readonly onInit?: ((pid: number) => void) | undefined;
}

/** Puts a program in front of a command line, which becomes that command once it has done its part. */
interface Wrapper {
  wrap(argv: readonly string[]): string[];
}

export interface NetworkSpec {
  readonly kind: 'host' | 'open' | 'listed' | 'none';
  /** The proxy variables, which go over all others. */
  readonly env: Record<string, string>;
  readonly mounts: readonly Mount[];
  /** A Unix socket, on which the launcher hands out sockets of the sandbox's network before it starts the command. */
  readonly launcherFd: number | undefined;
  /** Where there are no network namespaces: the ports of the host's loopback that the command may reach. */
  readonly ports: readonly number[];
}

export interface Confines {
  readonly network: NetworkSpec;
  readonly limits?: Wrapper | undefined;
}

export interface SandboxSpec {
  readonly command: readonly string[];
  /** Within `reach.root`. */
  readonly cwd: string;
  /** What a command in a project inherits. One in a channel starts from a clean environment. */
  readonly inheritedEnv: NodeJS.ProcessEnv;
  /** Added to either. */
  readonly env: Record<string, string>;
  /** These go over all others in the command's environment. */
  readonly variables: Record<string, string>;
  readonly stdio: Stdio;
  readonly channel: ChannelSpec | undefined;
  readonly reach: Reach;
  readonly view: ViewSpec;
  /** A project's command's home, and the host's tools. */
  readonly home: readonly Mount[];
  readonly confines: Confines;
}
