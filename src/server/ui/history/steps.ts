// The workspace's story: its runs, and the prompts in each.

import type { Output, Step } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { type Landmark, readLandmarks } from './landmarks.js';
import { commandOf, readRuns } from './runs.js';
import { standingStretches } from './standing.js';
import { logVersion } from './timeline.js';

const MAX_STEPS = 500;
const MAX_TEXT = 2000;

export interface PlacedStep {
  readonly step: Step;
  /** The next prompt, or the run's exit. A run that is live, or was killed, has none. */
  readonly end: Landmark | undefined;
}

/** The newest run first, each followed by its prompts in order. */
export async function readSteps(workspace: Reviewed): Promise<PlacedStep[]> {
  const byRun = new Map<string | null, Landmark[]>();
  for (const landmark of await readLandmarks(workspace)) {
    const ofRun = byRun.get(landmark.run) ?? [];
    byRun.set(landmark.run, ofRun);
    ofRun.push(landmark);
  }
  const usable = (await workspace.snapshots()).filter(({ isUsable }) => isUsable);
  const promptSnapshots = new Map(usable.flatMap(({ kind, name, id }) => (kind === 'prompt' ? [[name, id]] : [])));
  const standing = await standingStretches(workspace);
  const startingAt = ({ seq, time }: Landmark): Pick<Step, 'id' | 'time' | 'isTakenBack'> => ({
    id: seq,
    time,
    isTakenBack: !standing.some(({ from, below }) => seq >= from && seq < below),
  });

  return (await readRuns(workspace)).reverse().flatMap(({ id, name, snapshot, start }) => {
    const own = byRun.get(id) ?? [];
    const [prompts, exit] = [own.filter(({ op }) => op === 'prompt'), own.find(({ op }) => op === 'exit')];
    const run: Step = {
      ...startingAt(start),
      kind: 'run',
      name,
      text: commandOf(start).slice(0, MAX_TEXT),
      run: id,
      runName: name,
      exitCode: typeof exit?.fields.exitCode === 'number' ? exit.fields.exitCode : null,
      snapshot: usable.find((kept) => kept.id === snapshot)?.id ?? null,
    };
    const ofPrompts = prompts.map((prompt, at): PlacedStep => {
      const snapshotName = String(prompt.fields.snapshot);
      const step: Step = {
        ...run,
        ...startingAt(prompt),
        kind: 'prompt',
        // The name that `sluice diff --from` and `sluice restore` take.
        name: snapshotName,
        text: String(prompt.fields.prompt).slice(0, MAX_TEXT),
        exitCode: null,
        snapshot: promptSnapshots.get(snapshotName) ?? null,
      };
      return { step, end: prompts[at + 1] ?? exit };
    });
    return [{ step: run, end: exit }, ...ofPrompts];
  });
}

export async function listSteps(workspace: Reviewed): Promise<Output<'steps'>> {
  const version = await logVersion(workspace);
  const all = (await readSteps(workspace)).map(({ step }) => step);
  const oldestListed = all.map(({ id }) => id).sort((a, b) => b - a)[MAX_STEPS - 1] ?? 0;
  const listedRuns = new Set(all.filter(({ id }) => id >= oldestListed).map(({ run }) => run));
  const steps = all.filter(({ id, kind, run }) => (kind === 'run' ? listedRuns.has(run) : id >= oldestListed));
  return { steps, older: all.length - steps.length, version };
}
