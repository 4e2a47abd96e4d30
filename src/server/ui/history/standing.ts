// A restore rewinds the files but never the log, so some events describe work that is no longer there.

import type { Reviewed } from '../reviewed.js';
import { type Landmark, readLandmarks } from './landmarks.js';
import { readRuns } from './runs.js';
import { END_OF_LOG, select } from './sql.js';

/** The events from one `seq` up to, but without, another. */
export interface Stretch {
  readonly from: number;
  readonly below: number;
}

/** The stretches of the log that led to the files as they are, newest first. */
export async function standingStretches(workspace: Reviewed): Promise<Stretch[]> {
  const landmarks = await readLandmarks(workspace);
  const stretches: Stretch[] = [];
  let below = END_OF_LOG;
  for (const restore of landmarks.filter(({ op }) => op === 'restore').reverse()) {
    if (restore.seq >= below) continue;
    stretches.push({ from: restore.seq, below });
    // If it is no longer known where the restore led, no earlier event can be relied on.
    below = Math.min(restore.seq, (await firstEventAfter(workspace, landmarks, restore.fields.snapshot)) ?? 0);
  }
  return [...stretches, { from: 0, below }];
}

async function firstEventAfter(
  workspace: Reviewed,
  landmarks: readonly Landmark[],
  id: unknown,
): Promise<number | undefined> {
  const snapshot = (await workspace.snapshots()).find((kept) => kept.id === id);
  const named = landmarks.find(({ op, fields }) => {
    if (op === 'prompt') return snapshot?.kind === 'prompt' && fields.snapshot === snapshot.name;
    return (op === 'snapshot' && fields.snapshot === id) || (op === 'restore' && fields.before === id);
  });
  const exact = named ?? (await readRuns(workspace)).find((run) => run.snapshot === id)?.start;
  if (exact || !snapshot) return exact?.seq;
  const query = 'SELECT seq + 1 AS seq FROM sluice_audit WHERE time <= ? ORDER BY sluice_audit.seq DESC LIMIT 1';
  return (await select<{ seq: number }>(workspace, query, +snapshot.takenAt))[0]?.seq;
}
