import { spawn } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { familyOf } from '../../../platform/processes.js';
import { ENTER_AND_RUN, whenKilled } from '../../../platform/shell.js';
import { channel, connectStreams, type Sandbox, send, standardStreams, statusOfSignal } from '../sandbox-process.js';
import type { Stdio } from '../spec.js';

export const SANDBOX_EXEC = '/usr/bin/sandbox-exec';

const STATUS_FD = 3;
/** It first says that the profile holds. A status alone wouldn't tell sandbox-exec's failure from the command's. */
const START = `printf . >&${STATUS_FD} || exit 125\nexec ${STATUS_FD}>&-\n${ENTER_AND_RUN}`;

interface SeatbeltLaunch {
  options: readonly string[];
  cwd: string;
  command: readonly string[];
  env: NodeJS.ProcessEnv;
  stdio: Stdio;
}

/** sandbox-exec becomes the shell, and that the command, so all three are one process. */
export function startSeatbelt({ options, cwd, command, env, stdio }: SeatbeltLaunch): Sandbox {
  // On a terminal the command stays in this process group, so that job control and pipelines work as they always do.
  const onTerminal = stdio.includes('inherit') && hasTerminal();
  const child = spawn(SANDBOX_EXEC, [...options, '--', '/bin/sh', '-c', START, 'sluice', cwd, ...command], {
    cwd: '/',
    env,
    stdio: [...standardStreams(stdio), 'pipe'],
    detached: !onTerminal,
  });
  const { pid } = child;
  child.on('error', () => {});
  if (pid === undefined) return { ended: Promise.resolve(undefined), deliver() {}, kill() {} };
  connectStreams(child, stdio);
  let hasStarted = false;
  channel(child, STATUS_FD).on('data', () => {
    hasStarted = true;
  });
  const isRunning = (): boolean => child.exitCode === null && child.signalCode === null;
  const callOff = whenKilled(['kill', '-s', 'KILL', '--', `${onTerminal ? pid : -pid}`]);
  child.once('exit', () => {
    if (!onTerminal) send(-pid, 'SIGKILL');
    callOff();
  });
  return {
    ended: new Promise((resolve) => {
      child.once('close', (status, signal) =>
        resolve(signal ? statusOfSignal(signal) : hasStarted ? (status as number) : undefined),
      );
    }),
    kill() {
      if (isRunning()) for (const member of familyOf(pid)) send(member, 'SIGKILL');
      // Neither a reader that has stalled nor a process that was left behind may hold up the end.
      for (const output of [child.stdout, child.stderr]) output?.destroy();
    },
    deliver(signal, toGroup) {
      if (isRunning() && !(toGroup && onTerminal)) send(toGroup ? -pid : pid, signal);
    },
  };
}

function hasTerminal(): boolean {
  try {
    closeSync(openSync('/dev/tty', 'r'));
    return true;
  } catch {
    return false;
  }
}
