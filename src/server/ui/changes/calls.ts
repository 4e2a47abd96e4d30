import { z } from 'zod';
import { type Handlers, limit, path, taking, whole } from '../handlers.js';
import type { ChangeCalls } from './protocol.js';
import type { Review } from './review.js';

const marks = z.array(z.tuple([path, z.boolean()]));
const consent = z.object({ chosen: marks, fingerprint: z.string() });

export const changeCalls = (review: Review): Handlers<ChangeCalls> => ({
  tree: taking(z.object({ opened: marks, offset: whole, limit }), review.tree.bind(review)),
  preview: taking(z.object({ chosen: marks, action: z.enum(['apply', 'discard']) }), review.preview.bind(review)),
  apply: taking(consent.extend({ trust: z.boolean() }), review.apply.bind(review)),
  discard: taking(consent, review.discard.bind(review)),
});
