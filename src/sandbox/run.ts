import { lstat } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { SluiceError } from '../vfs/errors.js';
import { findBubblewrap } from './bubblewrap.js';
import { Confinement, checkConfinement } from './confinement.js';
import { chooseLauncher } from './launcher.js';
import { layOut, type Reach, resolveReach } from './layout.js';
import { projectStage } from './project-stage.js';
import { startSandbox, statusOfSignal } from './sandbox-process.js';
import { openView, type View } from './shared-view.js';
import { SignalRelay } from './signals.js';
import type { RunSpec } from './spec.js';
import type { Stage } from './stage.js';

export type { RunSpec, Stdio } from './spec.js';

const TIMED_OUT = 124;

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

/** Runs a command with the workspace at `spec.root`. If the sandbox can't start, it rejects and nothing ran. */
export async function runInSandbox(spec: RunSpec): Promise<RunResult> {
  checkCommand(spec);
  checkConfinement(spec);
  spec.signal?.throwIfAborted();
  const reach = resolveReach(spec);
  const bwrap = findBubblewrap() ?? (await failToStart());
  const relay = spec.forwardSignals ? new SignalRelay(() => spec.beforeSuspend()) : undefined;
  try {
    const view = spec.direct
      ? await (await import('./direct-view.js')).openDirectView(spec, spec.direct, reach.secrets, bwrap)
      : await openView(spec, reach.secrets);
    let exitCode: number | undefined;
    try {
      exitCode = await runOnStage({ spec, bwrap, reach, view, relay });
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

function checkCommand({ command, cwd, env = {} }: RunSpec): void {
  if (!command[0]) throw new SluiceError('no-command', 'No command was given.', 'Name one: sluice run -- npm test');
  // Options reach bubblewrap separated by NUL, so one inside a value would begin an option of its own.
  if ([...command, cwd, ...Object.entries(env).flat()].some((text) => text.includes('\0'))) {
    throw new SluiceError('bad-command', 'An argument or variable holds a NUL character.', 'Pass such data in a file.');
  }
  const odd = Object.keys(env).find((name) => name === '' || name.includes('='));
  if (odd !== undefined) throw new SluiceError('bad-command', `${JSON.stringify(odd)} can't be a variable's name.`);
}

async function checkCwd({ root, cwd, direct, channel }: RunSpec, view: string): Promise<void> {
  if (cwd === root) return;
  const inView = await lstat(join(view, relative(root, cwd))).catch(() => undefined);
  // In direct mode the view lacks what only the project has.
  const stat = inView ?? (direct && !channel ? await lstat(cwd).catch(() => undefined) : undefined);
  if (stat?.isDirectory() || stat?.isSymbolicLink()) return;
  throw new SluiceError('bad-cwd', `The workspace has no directory ${cwd} to start in.`, `Start in ${root}.`);
}

async function runOnStage(run: Run): Promise<number | undefined> {
  const { spec, reach, view, bwrap } = run;
  await checkCwd(spec, view.mountpoint);
  const stage = spec.channel
    ? await (await import('./channel-stage.js')).channelStage(spec, spec.channel, view.mountpoint)
    : await projectStage(spec, reach, view.scratch, bwrap);
  const confinement = new Confinement(spec);
  try {
    await confinement.prepare(view.scratch);
    const status = await runCommand(run, stage, confinement);
    await stage.keep?.();
    return status;
  } finally {
    await Promise.all([stage.close?.(), confinement.close()]);
  }
}

async function runCommand(run: Run, stage: Stage, confinement: Confinement): Promise<number | undefined> {
  const { spec, bwrap, reach, view, relay } = run;
  if (relay?.interrupted.aborted) return statusOfSignal(relay.interrupted.reason as NodeJS.Signals);
  const stop = anyOf(spec.signal, view.lost);
  stop.throwIfAborted();
  const launcher = chooseLauncher(spec.channel !== undefined);
  const mounts = [
    ...layOut(stage.mounts, reach, view.mountpoint).flatMap((mount) => (mount.kind === 'view' && view.mounts) || mount),
    ...(confinement.network?.mounts ?? []),
  ];
  const sandbox = startSandbox({
    ...stage,
    bwrap,
    mounts,
    cwd: spec.cwd,
    env: { ...stage.env, ...sessionVariables(spec) },
    launcher,
    confinement,
    stdio: spec.stdio ?? ['inherit', 'inherit', 'inherit'],
  });
  stop.addEventListener('abort', sandbox.kill);
  confinement.watch(sandbox);
  await relay?.attach(sandbox);
  const status = await sandbox.ended;
  stop.removeEventListener('abort', sandbox.kill);
  confinement.finish();
  if (confinement.hasTimedOut) return TIMED_OUT;
  if ((status === 126 || status === 127) && launcher.isSilent && !stop.aborted) {
    const { explainMissingCommand } = await import('./missing-command.js');
    const explanation = await explainMissingCommand(spec, stage, mounts);
    if (explanation) spec.notice(explanation);
  }
  return status;
}

function sessionVariables({ workspaceId }: RunSpec): Record<string, string> {
  return {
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
