// What a sandbox's process has in common under either engine.
import type { ChildProcess } from 'node:child_process';
import { constants } from 'node:os';
import type { Duplex } from 'node:stream';
import type { Stdio } from './spec.js';

/** The signals that are meant for the command. Bubblewrap would die of each, and take the command along. */
export const COMMAND_SIGNALS = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2'] as const;

export interface Sandbox {
  /** The command's status as a shell gives it, or nothing if it never ran. Settles when all its processes are gone. */
  ended: Promise<number | undefined>;
  /** Passes on a signal that this process got, either alone or with its whole process group. */
  deliver(signal: NodeJS.Signals, toGroup: boolean): void;
  kill(): void;
}

export const statusOfSignal = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

export function standardStreams(stdio: Stdio): ('pipe' | 'inherit' | 'ignore' | number)[] {
  // Node makes a pipe non-blocking when it first uses it, for everyone who shares it, and a spawn undoes that.
  // So the first use must come before the spawn.
  void [process.stdout, process.stderr];
  return stdio.map((entry) => (typeof entry === 'object' ? 'pipe' : entry));
}

/** A pipe to the sandbox's program. It breaks when that fails early, which the missing status tells better. */
export function channel(child: ChildProcess, fd: number): Duplex {
  const pipe = (child.stdio as readonly unknown[])[fd] as Duplex;
  return pipe.listenerCount('error') > 0 ? pipe : pipe.on('error', () => {}).resume();
}

export function connectStreams(child: ChildProcess, [input, output, errors]: Stdio): void {
  // A command is free to end without reading its input.
  if (typeof input === 'object' && child.stdin) input.pipe(child.stdin.on('error', () => {}));
  for (const [from, to] of [
    [child.stdout, output],
    [child.stderr, errors],
  ] as const) {
    if (typeof to !== 'object' || !from) continue;
    // When its reader goes away, the command gets a broken pipe rather than a full one.
    const hangUp = (): void => void from.destroy();
    from.pipe(to.once('close', hangUp), { end: false });
    from.once('close', () => to.off('close', hangUp));
  }
}

export function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has just ended.
  }
}
