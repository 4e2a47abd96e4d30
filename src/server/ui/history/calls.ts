import { z } from 'zod';
import type { Review } from '../changes/review.js';
import { type Handlers, limit, nothing, path, taking, whole } from '../handlers.js';
import type { Input } from '../protocol.js';
import { type HistoryCalls, KINDS } from './protocol.js';
import { whoChanged } from './provenance.js';
import { patchOf, reportOn } from './step-report.js';
import { listSteps } from './steps.js';
import { readTimeline } from './timeline.js';

const searched = z.string().max(4096).optional();

const timeline: z.ZodType<Input<'timeline'>> = z.object({
  kind: z.enum(KINDS),
  path: path.optional(),
  pathPart: searched,
  process: searched,
  run: z.string().optional(),
  pid: whole.optional(),
  call: whole.optional(),
  before: z.object({ seq: whole, call: whole }).nullable(),
  limit,
});

export const historyCalls = (_review: Review): Handlers<HistoryCalls> => ({
  timeline: taking(timeline, readTimeline),
  provenance: taking(z.object({ path }), async (workspace, request) => ({
    moment: await whoChanged(workspace, request.path),
  })),
  steps: taking(nothing, listSteps),
  step: taking(z.object({ id: whole }), (workspace, { id }) => reportOn(workspace, id)),
  stepPatch: taking(z.object({ path, from: whole, to: whole.optional() }), patchOf),
});
