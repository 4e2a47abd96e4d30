import { SluiceError } from '../vfs/errors.js';
import { findBubblewrap } from './bubblewrap.js';
import { HomeLayer } from './home-layer.js';
import { machine, projectLayout, type Reach, resolveReach } from './layout.js';
import { runtimeDirectory } from './runtime-directory.js';
import { startSandbox, statusOfSignal } from './sandbox-process.js';
import { openView, type View } from './shared-view.js';
import { SignalRelay } from './signals.js';
import type { RunSpec } from './spec.js';

export type { RunSpec, Stdio } from './spec.js';

export interface RunResult {
  /** As a shell gives it: 128 + n for death by signal n, 127 for a missing command, 126 for one that can't be run. */
  exitCode: number;
  /** Whether another run served the workspace. */
  joined: boolean;
}

interface Run {
  spec: RunSpec;
  bwrap: string;
  reach: Reach;
  view: View;
  relay: SignalRelay | undefined;
}

/** Runs a command with the workspace in place of the project. If the sandbox can't start, it rejects and nothing ran. */
export async function runInSandbox(spec: RunSpec): Promise<RunResult> {
  checkCommand(spec);
  spec.signal?.throwIfAborted();
  const reach = resolveReach(spec.project, spec.allow, [...spec.hidden, runtimeDirectory()]);
  const bwrap = findBubblewrap() ?? (await failToStart());
  const relay = spec.forwardSignals ? new SignalRelay(() => spec.beforeSuspend()) : undefined;
  try {
    const view = await openView(spec);
    let exitCode: number | undefined;
    try {
      exitCode = await runWithHome({ spec, bwrap, reach, view, relay });
    } finally {
      await view.release(anyOf(spec.signal, relay?.interrupted)).finally(() => view.close());
    }
    view.lost.throwIfAborted();
    spec.signal?.throwIfAborted();
    return { exitCode: exitCode ?? (await failToStart()), joined: view.joined };
  } finally {
    relay?.close();
  }
}

function checkCommand({ command, env = {} }: RunSpec): void {
  if (!command[0]) throw new SluiceError('NO_COMMAND', 'No command was given.', 'Name one: sluice run -- npm test');
  // Options reach bubblewrap separated by NUL, so one inside a value would begin an option of its own.
  if ([...command, ...Object.entries(env).flat()].some((text) => text.includes('\0'))) {
    throw new SluiceError('BAD_COMMAND', 'An argument or variable holds a NUL character.', 'Pass such data in a file.');
  }
}

async function runWithHome(run: Run): Promise<number | undefined> {
  const home = new HomeLayer(run.spec, run.reach, run.view.scratch);
  try {
    if (run.spec.defaultAllows) await home.build(run.bwrap);
    const status = await runCommand(run, home);
    await home.writeBack();
    return status;
  } finally {
    await home.close();
  }
}

async function runCommand({ spec, bwrap, reach, view, relay }: Run, home: HomeLayer): Promise<number | undefined> {
  if (relay?.interrupted.aborted) return statusOfSignal(relay.interrupted.reason as NodeJS.Signals);
  const stop = anyOf(spec.signal, view.lost);
  stop.throwIfAborted();
  const sandbox = startSandbox({
    bwrap,
    mounts: projectLayout([...machine(), ...home.mounts], reach, view.mountpoint),
    cwd: spec.cwd,
    command: spec.command,
    env: environment(spec),
    stdio: spec.stdio ?? ['inherit', 'inherit', 'inherit'],
  });
  stop.addEventListener('abort', sandbox.kill);
  await relay?.attach(sandbox);
  const status = await sandbox.ended;
  stop.removeEventListener('abort', sandbox.kill);
  if ((status === 126 || status === 127) && !stop.aborted) {
    const { explainMissingCommand } = await import('./missing-command.js');
    const explanation = await explainMissingCommand(spec, view.mountpoint);
    if (explanation) spec.notice(explanation);
  }
  return status;
}

function environment({ workspaceId, env }: RunSpec): Record<string, string> {
  return {
    TMPDIR: '/tmp',
    ...env,
    SLUICE_SESSION: workspaceId,
    AGENTFS: '1',
    AGENTFS_SESSION: workspaceId,
    AGENTFS_SANDBOX: 'linux-namespace',
  };
}

function anyOf(...signals: (AbortSignal | undefined)[]): AbortSignal {
  return AbortSignal.any(signals.filter((signal) => signal !== undefined));
}

async function failToStart(): Promise<never> {
  const { explainFailedStart } = await import('./doctor.js');
  throw await explainFailedStart();
}
