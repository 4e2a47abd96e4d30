import type { RunName } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';
import { type Landmark, readLandmarks } from './landmarks.js';
import { select } from './sql.js';

export interface Run extends RunName {
  readonly start: Landmark;
}

/** Each run whose start is in the log, oldest first. */
export async function readRuns(workspace: Reviewed): Promise<Run[]> {
  const starts = (await readLandmarks(workspace)).filter(({ op, run }) => op === 'run' && run !== null);
  if (starts.length === 0) return [];
  // A run is also a tool call of the owner's. Retention leaves those, so counting them gives a number that lasts.
  const calls = await select<{ id: number }>(
    workspace,
    `SELECT id FROM tool_calls JOIN sluice_call USING (id) WHERE name = 'run' AND agent IS NULL ORDER BY id`,
  );
  const numbers = new Map<number | null, number>(calls.map(({ id }, at) => [id, at + 1]));
  const snapshots = (await workspace.snapshots()).filter(({ kind }) => kind === 'run');
  return starts.map((start, at) => {
    // The event doesn't name the snapshot, which is taken just before it in the same transaction.
    const since = starts[at - 1]?.time ?? 0;
    const before = snapshots.findLast(
      ({ takenAt, label }) =>
        +takenAt > since && +takenAt <= start.time && commandOf(start).startsWith(label?.slice(0, -1) ?? ''),
    );
    const id = start.run as string;
    return { id, name: `Run ${numbers.get(start.call) ?? id}`, snapshot: before?.id ?? null, start };
  });
}

/** What every view calls the runs. */
export async function runNames(workspace: Reviewed): Promise<RunName[]> {
  return (await readRuns(workspace)).map(({ id, name, snapshot }) => ({ id, name, snapshot }));
}

export const commandOf = ({ fields: { command } }: Landmark): string =>
  Array.isArray(command) ? command.join(' ') : '';
