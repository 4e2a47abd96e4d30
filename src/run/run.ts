import { errorMessage } from '../base/errors.js';
import { IS_MAC } from '../platform/platform.js';
import { describeAbsent } from './briefing.js';
import { checkRun, checkView } from './checks.js';
import { Confinement } from './confinement.js';
import { explainFailedStart } from './doctor.js';
import { Lodging } from './lodging.js';
import { NoAnswer } from './network/namespace.js';
import type { RunOptions, RunResult } from './options.js';
import { resolveReach } from './reach.js';
import { bubblewrapEngine } from './sandbox/bubblewrap/engine.js';
import type { Prepared } from './sandbox/engine.js';
import { statusOfSignal } from './sandbox/sandbox-process.js';
import { sortVariables } from './secrets/variables.js';
import { openView } from './shared-view.js';
import { SignalRelay } from './signals.js';
import { Surroundings } from './surroundings.js';
import type { Company, RunTarget } from './target.js';

const TIMED_OUT = 124;

/** Runs a command in the sandbox, with a workspace in its project's place. If the sandbox can't start, nothing ran. */
export async function run(target: RunTarget, command: readonly string[], options: RunOptions): Promise<RunResult> {
  const { signal, onNotice: notice = () => {} } = options;
  checkRun(command, options, target.isChannel);
  await target.admit();
  await target.update?.();
  const place = await target.describe();
  const reach = resolveReach(place, options, target.key);
  const engine = IS_MAC ? (await import('./sandbox/seatbelt/seatbelt.js')).seatbeltEngine : bubblewrapEngine();
  if (!engine) throw await explainFailedStart();
  signal?.throwIfAborted();

  await target.begin?.();
  const cleanUps = new CleanUps(notice);
  let result: RunResult;
  try {
    // A suspended server must hold no write lock.
    const relay = options.forwardSignals ? new SignalRelay(async () => target.commit?.()) : undefined;
    cleanUps.add(() => relay?.close());

    const isDirect = options.mode === 'direct';
    const view = isDirect
      ? await (await import('./direct/view.js')).openDirectView(target, command, reach.secrets)
      : await openView(target, command, reach.secrets, notice);
    // Closing a direct run's view imports its changes.
    cleanUps.add(() => view.close());
    let exitCode: number | undefined;
    const endOutput = async (company: Company): Promise<void> =>
      target.endOutput?.(signal?.aborted || view.lost.aborted ? undefined : exitCode, company);
    cleanUps.add(() => endOutput(view.company));
    const confinement = new Confinement(options, target.isChannel, (event) => target.record?.(event));
    const { network } = confinement;
    const lodging = new Lodging(target, options);
    cleanUps.add(() => lodging.close());
    cleanUps.add(() => view.release(anyOf(signal, relay?.interrupted), () => endOutput('shared')));
    cleanUps.add(() => lodging.endSession());
    cleanUps.add(() => confinement.close());
    await checkView(place, view, notice);
    const confines = await confinement.prepare(view.scratch);

    const around = place.channel
      ? undefined
      : await Surroundings.find(command, { ...place, reach }, options, network.keys);
    const furnished = around && (await lodging.furnish(around, network, engine, view.scratch, reach));

    const sandbox = await engine.prepare({
      command,
      cwd: place.cwd,
      inheritedEnv: furnished?.env ?? sortVariables(process.env, new Set()).passed,
      env: { ...options.env, ...(furnished && network.keys.variables()) },
      variables: { SLUICE_SESSION: target.id, AGENTFS: '1', AGENTFS_SESSION: target.id },
      stdio: options.stdio ?? ['inherit', 'inherit', 'inherit'],
      channel: place.channel,
      reach,
      view: { mountpoint: view.mountpoint, scratch: view.scratch, direct: view.direct, onInit: view.onInit },
      home: furnished?.mounts ?? [],
      confines,
    });
    await target.remember?.();
    for (const line of [...(furnished?.briefing ?? []), sandbox.warning]) if (line) notice(line);
    exitCode = await spawnAndWait(sandbox, confinement, relay, anyOf(signal, view.lost), options);

    const absent = exitCode && around && describeAbsent(around, command, place.cwd);
    if (absent) notice(absent);
    await cleanUps.run();
    if (!view.joined) for (const agent of around?.agents ?? []) await target.agents?.tidyAfter(agent);
    for (const line of await lodging.describeWorktrees(reach)) notice(line);
    view.lost.throwIfAborted();
    signal?.throwIfAborted();
    if (exitCode === undefined) throw await explainFailedStart();
    result = { exitCode, run: target.run, joined: view.joined };
  } catch (error) {
    await cleanUps.run().catch((second) => notice(errorMessage(second)));
    await target.end?.({ error });
    throw error;
  }
  await target.end?.({ result });
  return result;
}

/** Resolves to the command's status, or to nothing if it never ran. */
async function spawnAndWait(
  prepared: Prepared,
  confinement: Confinement,
  relay: SignalRelay | undefined,
  stop: AbortSignal,
  { onCommandEnd, onNotice }: RunOptions,
): Promise<number | undefined> {
  if (relay?.interrupted.aborted) return statusOfSignal(relay.interrupted.reason as NodeJS.Signals);
  stop.throwIfAborted();
  const sandbox = prepared.start();
  stop.addEventListener('abort', sandbox.kill);
  confinement.watch(sandbox);
  const connected = confinement.network.connect().catch((error: unknown) => {
    sandbox.kill();
    return error instanceof NoAnswer ? undefined : error;
  });
  await relay?.attach(sandbox);
  const status = await sandbox.ended;
  stop.removeEventListener('abort', sandbox.kill);
  const failure = await connected;
  confinement.finish(status !== 0);
  if (failure) throw failure;
  onCommandEnd?.();
  if (confinement.hasTimedOut) return TIMED_OUT;
  const explanation = (status === 126 || status === 127) && !stop.aborted && (await prepared.explainMissing?.());
  if (explanation) onNotice?.(explanation);
  return status;
}

/** Takes down what a run has set up, the latest first. All steps run, and the first failure is the one that rejects. */
class CleanUps {
  readonly #steps: (() => unknown)[] = [];

  constructor(private readonly notice: (text: string) => void) {}

  add(step: () => unknown): void {
    this.#steps.push(step);
  }

  async run(): Promise<void> {
    try {
      while (this.#steps.length > 0) await this.#steps.pop()?.();
    } catch (error) {
      await this.run().catch((second) => this.notice(errorMessage(second)));
      throw error;
    }
  }
}

function anyOf(...signals: (AbortSignal | undefined)[]): AbortSignal {
  return AbortSignal.any(signals.filter((signal) => signal !== undefined));
}
