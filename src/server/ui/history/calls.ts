import { z } from 'zod';
import type { Review } from '../changes/review.js';
import { type Handlers, limit, path, taking, whole } from '../handlers.js';
import type { Input } from '../protocol.js';
import { type HistoryCalls, KINDS } from './protocol.js';
import { readTimeline } from './timeline.js';

const timeline: z.ZodType<Input<'timeline'>> = z.object({
  kind: z.enum(KINDS),
  path: path.optional(),
  run: z.string().optional(),
  pid: whole.optional(),
  call: whole.optional(),
  before: z.object({ seq: whole, call: whole }).nullable(),
  limit,
});

export const historyCalls = (_review: Review): Handlers<HistoryCalls> => ({
  timeline: taking(timeline, readTimeline),
});
