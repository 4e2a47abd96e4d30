// Which run a process on a shared mount belongs to. A run that joins leaves a note with the mount's server, named after
// its sandbox's init, from which all of its processes descend.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ProcessInfo } from '../fs/vfs.js';
import { initsAbove, processScope } from '../platform/linux/processes.js';
import { IS_LINUX } from '../platform/platform.js';

/** What a run's events carry in the log. */
export interface RunIdentity {
  readonly run: string;
  readonly call: number | undefined;
}

const notesIn = (directory: string): string => join(directory, 'joined');
const unknownRunFile = (directory: string): string => join(directory, 'unknown-run');

/** Nothing on macOS, whose NFS mount knows no processes. */
export const ownPidNamespace = (): string | undefined => (IS_LINUX ? processScope().namespace : undefined);

/** A joining run's side. */
export class Introduction {
  /** Without process ids that mean the same to the server, it takes this run's calls for those of its own run. */
  readonly isPossible: boolean;
  private note: string | undefined;

  constructor(private readonly server: { directory: string; pidNamespace?: string | undefined }) {
    this.isPossible = server.pidNamespace !== undefined && server.pidNamespace === ownPidNamespace();
    if (this.isPossible) mkdirSync(notesIn(server.directory), { recursive: true });
    else writeFileSync(unknownRunFile(server.directory), '');
  }

  /** Before the command starts. */
  make(init: number, identity: RunIdentity): void {
    this.note = join(notesIn(this.server.directory), String(init));
    writeFileSync(this.note, JSON.stringify(identity));
  }

  withdraw(): void {
    if (this.note) rmSync(this.note, { force: true });
  }
}

/** The server's side. `directory` is its entry in the runtime directory. */
export class JoinedRuns {
  private readonly known = new WeakMap<ProcessInfo, RunIdentity | null>();
  private readonly notes: string;

  constructor(private readonly directory: string) {
    this.notes = notesIn(directory);
  }

  /** Whether every run that has joined could introduce itself. */
  get areAllKnown(): boolean {
    return !existsSync(unknownRunFile(this.directory));
  }

  /** Nothing for a process of the serving run, or of none. A process never changes its run, so it is looked up once. */
  of(process: ProcessInfo): RunIdentity | undefined {
    let identity = this.known.get(process);
    if (identity === undefined) {
      identity = existsSync(this.notes) ? this.find(process.pid) : null;
      this.known.set(process, identity);
    }
    return identity ?? undefined;
  }

  private find(pid: number): RunIdentity | null {
    for (const init of initsAbove(pid)) {
      try {
        return JSON.parse(readFileSync(join(this.notes, String(init)), 'utf8')) as RunIdentity;
      } catch {
        // It is the serving run's sandbox, or one that a command has made inside its own.
      }
    }
    return null;
  }
}
