import { z } from 'zod';
import { mayAnswerBelow } from '../../fs/gate/approvals.js';
import { changeCalls } from './changes/calls.js';
import type { Review } from './changes/review.js';
import { diffCalls } from './diff/calls.js';
import { type Handlers, nothing, path, taking } from './handlers.js';
import { historyCalls } from './history/calls.js';
import type { Calls } from './protocol.js';
import { snapshotCalls } from './snapshots/calls.js';

const answer = z.object({ request: z.string(), approve: z.boolean(), below: path.optional() });

export function callsOf(review: Review): Handlers<Calls> {
  return {
    ...changeCalls(review),
    ...diffCalls(review),
    ...historyCalls(review),
    ...snapshotCalls(review),
    overview: taking(nothing, async (workspace) => {
      const { inUse } = await workspace.status();
      const waiting = await workspace.approvals();
      const approvals = waiting.map((request) => ({
        ...request,
        mayAnswerBelow: mayAnswerBelow(request.op),
        expiresAt: request.expiresAt.toISOString(),
      }));
      return { id: workspace.id, base: workspace.base ?? null, inUse, approvals };
    }),
    answer: taking(answer, async (workspace, { request, approve, below }) => {
      await workspace[approve ? 'approve' : 'deny'](request, { below });
      return {};
    }),
  };
}
