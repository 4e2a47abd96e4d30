import { lstat } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { errorMessage, SluiceError } from '../../base/errors.js';
import { IS_MAC } from '../../platform/platform.js';
import { Confinement, checkConfinement } from '../confinement.js';
import type { View } from '../shared-view.js';
import { SignalRelay } from '../signals.js';
import { bubblewrapEngine } from './bubblewrap/engine.js';
import type { Engine, Prepared } from './engine.js';
import { type Reach, resolveReach } from './reach.js';
import { statusOfSignal } from './sandbox-process.js';
import type { RunSpec } from './spec.js';

const TIMED_OUT = 124;

interface RunResult {
  /** As a shell gives it: 128 + n for death by signal n, 127 for a missing command, 126 for one that can't be run. */
  exitCode: number;
  /** Whether another run served the workspace. */
  joined: boolean;
}

interface Run {
  spec: RunSpec;
  engine: Engine;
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
  const engine = IS_MAC ? (await import('./seatbelt/seatbelt.js')).seatbeltEngine(spec) : await bubblewrapEngine(spec);
  const relay = spec.forwardSignals ? new SignalRelay(() => spec.beforeSuspend()) : undefined;
  try {
    const view = await engine.openView(reach);
    const close = () => view.release(anyOf(spec.signal, relay?.interrupted)).finally(() => view.close());
    const exitCode = await runOnStage({ spec, engine, reach, view, relay }).catch(async (error) => {
      await close().catch((second) => spec.notice(errorMessage(second)));
      throw error;
    });
    await close();
    view.lost.throwIfAborted();
    spec.signal?.throwIfAborted();
    if (exitCode === undefined) throw await engine.explainFailedStart();
    return { exitCode, joined: view.joined };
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
  const { spec, reach, view, engine } = run;
  await checkCwd(spec, view.mountpoint);
  const stage = await engine.prepare(reach, view);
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

async function runCommand(run: Run, stage: Prepared, confinement: Confinement): Promise<number | undefined> {
  const { spec, view, relay } = run;
  if (relay?.interrupted.aborted) return statusOfSignal(relay.interrupted.reason as NodeJS.Signals);
  const stop = anyOf(spec.signal, view.lost);
  stop.throwIfAborted();
  const sandbox = stage.start(confinement, sessionVariables(spec));
  stop.addEventListener('abort', sandbox.kill);
  confinement.watch(sandbox);
  await relay?.attach(sandbox);
  const status = await sandbox.ended;
  stop.removeEventListener('abort', sandbox.kill);
  confinement.finish();
  spec.onCommandEnd?.();
  if (confinement.hasTimedOut) return TIMED_OUT;
  if ((status === 126 || status === 127) && !stop.aborted) {
    const explanation = await stage.explainMissing?.();
    if (explanation) spec.notice(explanation);
  }
  return status;
}

function sessionVariables({ workspaceId }: RunSpec): Record<string, string> {
  return { SLUICE_SESSION: workspaceId, AGENTFS: '1', AGENTFS_SESSION: workspaceId };
}

function anyOf(...signals: (AbortSignal | undefined)[]): AbortSignal {
  return AbortSignal.any(signals.filter((signal) => signal !== undefined));
}
