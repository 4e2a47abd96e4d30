import { z } from 'zod';
import type { Workspace } from '../../sdk/node/workspace.js';
import { type Calls, type Input, KINDS, type Output } from './protocol.js';
import type { Review } from './review.js';
import { sidesOf } from './sides.js';
import { readActivity, readTimeline } from './timeline.js';

const nothing = z.object({});
const whole = z.int().nonnegative();
const limit = whole.min(1).max(500);
const path = z.string().startsWith('/');
const marks = z.array(z.tuple([path, z.boolean()]));
const consent = z.object({ chosen: marks, fingerprint: z.string() });

type Handler<Result> = (workspace: Workspace, body: unknown) => Promise<Result>;

const taking =
  <Request, Result>(
    schema: z.ZodType<Request>,
    handle: (workspace: Workspace, request: Request) => Promise<Result>,
  ): Handler<Result> =>
  (workspace, body) =>
    handle(workspace, schema.parse(body));

const timeline: z.ZodType<Input<'timeline'>> = z.object({
  kind: z.enum(KINDS),
  path: path.optional(),
  run: z.string().optional(),
  pid: whole.optional(),
  call: whole.optional(),
  before: z.object({ seq: whole, call: whole }).nullable(),
  limit,
});

export function callsOf(review: Review): { [Name in keyof Calls]: Handler<Output<Name>> } {
  return {
    overview: taking(nothing, async (workspace) => {
      const { inUse, quotas } = await workspace.status();
      const waiting = await workspace.approvals();
      const approvals = waiting.map((request) => ({ ...request, expiresAt: request.expiresAt.toISOString() }));
      return { id: workspace.id, base: workspace.base ?? null, inUse, quotas, approvals };
    }),
    tree: taking(z.object({ opened: marks, offset: whole, limit }), review.tree.bind(review)),
    sides: taking(z.object({ path }), (workspace, request) => sidesOf(workspace, request.path)),
    preview: taking(z.object({ chosen: marks, action: z.enum(['apply', 'discard']) }), review.preview.bind(review)),
    apply: taking(consent.extend({ trust: z.boolean() }), review.apply.bind(review)),
    discard: taking(consent, review.discard.bind(review)),
    timeline: taking(timeline, readTimeline),
    activity: taking(nothing, readActivity),
    snapshots: taking(nothing, async (workspace) =>
      (await workspace.snapshots()).map((snapshot) => ({ ...snapshot, takenAt: snapshot.takenAt.toISOString() })),
    ),
    snapshot: taking(z.object({ name: z.string().optional() }), (workspace, { name }) => workspace.snapshot(name)),
    restore: taking(z.object({ snapshot: whole }), async (workspace, { snapshot }) => {
      const before = await workspace.restore(snapshot);
      review.forget();
      return before;
    }),
    answer: taking(z.object({ request: z.string(), approve: z.boolean() }), async (workspace, { request, approve }) => {
      await (approve ? workspace.approve(request) : workspace.deny(request));
      return {};
    }),
  };
}
