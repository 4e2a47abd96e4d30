import { z } from 'zod';
import { RESOLUTIONS } from '../../../review/diff/merge.js';
import { type Handlers, limit, nothing, path, taking, whole } from '../handlers.js';
import type { ChangeCalls } from './protocol.js';
import type { Review } from './review.js';

const marks = z.array(z.tuple([path, z.boolean()]));
const filter = z.object({ text: z.string(), onlyConflicts: z.boolean() });
const choice = z.object({ chosen: marks, branch: z.string().optional() });
const consent = choice.extend({ fingerprint: z.string() });

export function changeCalls(review: Review): Handlers<ChangeCalls> {
  const { listing } = review;
  return {
    tree: taking(
      z.object({ opened: marks, reveal: path.optional(), filter: filter.optional(), offset: whole, limit }),
      listing.page.bind(listing),
    ),
    findConflicts: taking(nothing, listing.findConflicts.bind(listing)),
    matching: taking(z.object({ path, filter }), listing.matching.bind(listing)),
    preview: taking(
      choice.extend({ action: z.enum(['apply', 'discard', 'undo']), since: z.string().optional() }),
      review.preview.bind(review),
    ),
    apply: taking(consent.extend({ trust: z.boolean() }), review.apply.bind(review)),
    discard: taking(consent, review.discard.bind(review)),
    undoApply: taking(z.object({ fingerprint: z.string() }), review.undoApply.bind(review)),
    update: taking(
      z.object({ settlement: z.enum(RESOLUTIONS).optional(), shown: z.string().optional() }),
      review.update.bind(review),
    ),
  };
}
