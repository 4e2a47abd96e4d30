import { z } from 'zod';
import type { Review } from '../changes/review.js';
import { type Handlers, path, taking } from '../handlers.js';
import type { DiffCalls } from './protocol.js';
import { sidesOf } from './sides.js';

export const diffCalls = (_review: Review): Handlers<DiffCalls> => ({
  sides: taking(z.object({ path }), (workspace, request) => sidesOf(workspace, request.path)),
});
