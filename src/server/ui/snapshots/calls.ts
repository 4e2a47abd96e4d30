import { z } from 'zod';
import type { Review } from '../changes/review.js';
import { type Handlers, nothing, taking, whole } from '../handlers.js';
import { runNames } from '../history/runs.js';
import { readActivity } from '../history/timeline.js';
import type { SnapshotCalls } from './protocol.js';
import { previewRestore } from './restore.js';

export const snapshotCalls = (review: Review): Handlers<SnapshotCalls> => ({
  usage: taking(nothing, (workspace) => workspace.quotaUse()),
  activity: taking(nothing, readActivity),
  snapshots: taking(nothing, async (workspace) => {
    const runs = new Map((await runNames(workspace)).map(({ snapshot, name }) => [snapshot, name]));
    return (await workspace.snapshots()).map((snapshot) => ({
      ...snapshot,
      runName: runs.get(snapshot.id),
      takenAt: snapshot.takenAt.toISOString(),
    }));
  }),
  snapshot: taking(z.object({ name: z.string().optional() }), (workspace, { name }) => workspace.snapshot(name)),
  previewRestore: taking(z.object({ snapshot: whole }), (workspace, { snapshot }) =>
    previewRestore(workspace, snapshot),
  ),
  restore: taking(z.object({ snapshot: whole }), async (workspace, { snapshot }) => {
    const before = await workspace.restore(snapshot);
    review.forget();
    return before;
  }),
});
