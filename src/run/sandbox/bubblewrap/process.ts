import { type ChildProcess, spawn } from 'node:child_process';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../../../base/errors.js';
import { firstChildOfInit, processStat } from '../../../platform/linux/proc-stat.js';
import { reclaimTerminal } from '../../../platform/linux/terminal.js';
import { realPath } from '../../../platform/real-path.js';
import {
  COMMAND_SIGNALS,
  channel,
  connectStreams,
  type Sandbox,
  send,
  standardStreams,
  statusOfSignal,
} from '../sandbox-process.js';
import type { Confines, Stdio, ViewSpec } from '../spec.js';
import { checkArgumentCount, commandTooLong, withinArgumentLimit } from './argument-limit.js';
import { ENV, ISOLATION, mountOptions } from './bubblewrap.js';
import { LAUNCHER_ENV, LAUNCHER_NAMES, withLauncher } from './launcher.js';
import { seccompFilter } from './seccomp.js';
import type { Stage } from './stage.js';

const STATUS_FD = 3;
const OPTIONS_FD = 4;
const SECCOMP_FD = 5;
const BLOCK_FD = 7;
const TEARDOWN_TIMEOUT_MS = 10_000;

interface Launch extends Omit<Stage, 'secrets'>, Pick<ViewSpec, 'onInit'> {
  bwrap: string;
  cwd: string;
  inheritedEnv: NodeJS.ProcessEnv;
  isChannel: boolean;
  confines: Confines;
  stdio: Stdio;
}

export function startSandbox(launch: Launch): Sandbox {
  const self = processStat(process.pid);
  // On a terminal the command stays in this process group, so that job control and pipelines work as they always do.
  const onTerminal = self?.hasTerminal === true && launch.stdio.includes('inherit');
  const child = spawnBubblewrap(launch, onTerminal);
  connectStreams(child, launch.stdio);

  let report = '';
  channel(child, STATUS_FD).on('data', (chunk) => {
    report += chunk;
  });
  const reported = (key: string): number | undefined => {
    const value = new RegExp(`"${key}": *(\\d+)`).exec(report)?.[1];
    return value === undefined ? undefined : Number(value);
  };

  let cutShortBy: NodeJS.Signals | undefined;
  const cutShort = (signal: NodeJS.Signals): void => {
    cutShortBy ??= signal;
    // Killed before it has tied its init's life to its own, bubblewrap would leave the sandbox running.
    const init = reported('child-pid');
    if (child.exitCode !== null || child.signalCode !== null) return;
    if (init === undefined) channel(child, STATUS_FD).once('data', () => cutShort(signal));
    else send(init, 'SIGKILL');
  };

  const announceInit = (): void => {
    const init = reported('child-pid');
    if (init === undefined) return void channel(child, STATUS_FD).once('data', announceInit);
    launch.onInit?.(init);
    channel(child, BLOCK_FD).end('.');
  };
  if (launch.onInit) announceInit();

  async function waitForEnd(): Promise<number | undefined> {
    const killedBy = await new Promise<NodeJS.Signals | null>((resolve) => {
      child.on('error', () => resolve(null)).on('close', (_, signal) => resolve(signal));
    });
    await waitUntilGone(reported('child-pid'));
    if (onTerminal) reclaimTerminal();
    // Bubblewrap reports a status only if it got as far as running its program.
    const status = reported('exit-code');
    if (cutShortBy && (status ?? statusOfSignal('SIGKILL')) === statusOfSignal('SIGKILL')) {
      return statusOfSignal(cutShortBy);
    }
    return status ?? (killedBy ? statusOfSignal(killedBy) : undefined);
  }

  return {
    ended: waitForEnd(),
    kill() {
      cutShort('SIGKILL');
      // A reader that has stalled must not hold up the end.
      for (const output of [child.stdout, child.stderr]) output?.unpipe().resume();
    },
    deliver(signal, toGroup) {
      const init = reported('child-pid');
      const command = init === undefined ? undefined : firstChildOfInit(init);
      if (!command || LAUNCHER_NAMES.includes(command.name)) cutShort(signal);
      else if (!toGroup) send(command.pid, signal);
      else if (command.group !== self?.group) send(-command.group, signal);
    },
  };
}

function spawnBubblewrap(launch: Launch, onTerminal: boolean): ChildProcess {
  const { bwrap, mounts, cwd, isChannel, inheritsEnv, stdio } = launch;
  const command = withinArgumentLimit(launch.command);
  const { network, limits } = launch.confines;
  const change = launch.user?.change;
  const env = { ...launch.env, ...network.env, ...LAUNCHER_ENV };
  const filter = seccompFilter(onTerminal, launch.fakesChown === true);
  const options = [
    ...ISOLATION,
    ...(change?.options ?? launch.options ?? []),
    ...(network.kind === 'host' ? [] : ['--unshare-net']),
    ...(filter ? ['--seccomp', `${SECCOMP_FD}`] : []),
    ...(launch.onInit ? ['--block-fd', `${BLOCK_FD}`] : []),
    ...(onTerminal ? [] : ['--new-session']),
    ...mountOptions(mounts),
    ...Object.entries(env).flatMap(([name, value]) => (change?.isHeldBack(name) ? [] : ['--setenv', name, value])),
    ...['--chdir', cwd, '--json-status-fd', `${STATUS_FD}`],
  ];
  // Each of these steps becomes the next, so the command is process 2.
  const steps = { closesOthers: isChannel, handsOutSockets: network.launcherFd !== undefined };
  let argv = onTerminal
    ? withLauncher(withJobControl(command), COMMAND_SIGNALS, steps)
    : withLauncher(command, [], steps);
  argv = change?.wrap(argv, env) ?? argv;
  argv = [bwrap, '--args', `${OPTIONS_FD}`, '--', ...argv];
  checkArgumentCount(options.length + argv.length);
  // Not --clearenv: bubblewrap stays on as process 1, whose environment can be read in /proc.
  if (!inheritsEnv) argv = [ENV, '-i', ...argv];
  argv = limits?.wrap(argv) ?? argv;
  if (onTerminal) argv = [ENV, `--ignore-signal=${COMMAND_SIGNALS.join(',')}`, ...argv];

  let child: ChildProcess;
  try {
    child = spawn(argv[0] as string, argv.slice(1), {
      cwd: '/',
      env: launch.inheritedEnv,
      stdio: [
        ...standardStreams(stdio),
        'pipe',
        'pipe',
        filter ? 'pipe' : 'ignore',
        network.launcherFd ?? 'ignore',
        launch.onInit ? 'pipe' : 'ignore',
      ],
      detached: !onTerminal,
    });
  } catch (error) {
    throw errorCode(error) === 'E2BIG' ? commandTooLong() : error;
  }
  channel(child, OPTIONS_FD).end(`${options.join('\0')}\0`);
  if (filter) channel(child, SECCOMP_FD).end(filter);
  return child;
}

/**
 * An interactive dash ends with an error in place of its status if the process group that it started in has no number
 * in its PID namespace. So it is started as the job of another dash, whose own error is thrown away.
 */
function withJobControl(command: readonly string[]): readonly string[] {
  const [program = '', ...args] = command;
  const operand = args.findIndex((arg) => !arg.startsWith('-'));
  const flags = args.slice(0, operand < 0 ? undefined : operand).join('');
  const isInteractive = flags.includes('i') || (operand < 0 && process.stdin.isTTY);
  if (!['sh', 'dash'].includes(basename(program)) || !isInteractive) return command;
  if (basename(realPath('/bin/sh') ?? '') !== 'dash') return command;
  const job = 'set -m; "$@" >&4 2>&5 4>&- 5>&-; echo $?';
  return ['/bin/sh', '-c', `exec 4>&1 5>&2; exit "$(/bin/sh -c '${job}' sh "$@" 2>/dev/null)"`, 'sh', ...command];
}

/** Bubblewrap ends with the command. Its init ends once the kernel has killed all that the command left running. */
async function waitUntilGone(init: number | undefined): Promise<void> {
  const deadline = Date.now() + TEARDOWN_TIMEOUT_MS;
  while (init !== undefined && processStat(init) && Date.now() < deadline) await sleep(1);
}
