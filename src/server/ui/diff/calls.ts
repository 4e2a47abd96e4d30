import { z } from 'zod';
import type { Review } from '../changes/review.js';
import { type Handlers, path, taking } from '../handlers.js';
import { conflictOf } from './conflict.js';
import { applyPart, previewPart } from './parts.js';
import type { DiffCalls } from './protocol.js';
import { changeOf } from './sides.js';

const part = z.union([
  z.object({ path, hunks: z.array(z.string()).min(1) }),
  z.object({ path, winners: z.array(z.enum(['ours', 'theirs'])).min(1), shown: z.string() }),
]);

export const diffCalls = (review: Review): Handlers<DiffCalls> => ({
  sides: taking(z.object({ path }), (workspace, request) => changeOf(workspace, request.path)),
  fileConflict: taking(z.object({ path }), async (workspace, request) => ({
    conflict: await conflictOf(workspace, request.path),
  })),
  previewPart: taking(z.object({ part }), (workspace, request) => previewPart(workspace, request.part)),
  applyPart: taking(z.object({ part, digest: z.string(), trust: z.boolean() }), (workspace, request) =>
    applyPart(workspace, request).finally(() => review.forget()),
  ),
});
