// The rows of the log and of the tool calls, for a client that keeps a copy of them to search, as the review page does.
import { z } from '@hono/zod-openapi';
import type { Store } from '../../../fs/store/store.js';
import { CALL_NOTES, TOOL_CALLS, type ToolCallRow } from '../../../fs/store/tables.js';
import { type Api, count, WORKSPACE } from '../api.js';

const PAGE_EVENTS = 5000;
const PAGE_CALLS = 1000;
/** A page of calls ends with the one that passes this. */
const PAGE_CALL_BYTES = 4 * 2 ** 20;
const CALLS_READ_AT_ONCE = 8;
const MAX_PENDING = 500;

const ids = z.string().regex(new RegExp(`^\\d{1,15}(,\\d{1,15}){0,${MAX_PENDING - 1}}$`));

async function* callsOf(store: Store, pending: readonly number[], after: number): AsyncGenerator<ToolCallRow> {
  for (const id of pending) {
    const call = await store.rows.get(TOOL_CALLS, id);
    if (call && call.status !== 'pending') yield call;
  }
  yield* store.rows.walk(TOOL_CALLS, { above: after }, CALLS_READ_AT_ONCE);
}

async function pageOfCalls(store: Store, pending: readonly number[], after: number): Promise<[object[], boolean]> {
  const calls: object[] = [];
  let bytes = 0;
  for await (const { result: _result, ...call } of callsOf(store, pending, after)) {
    const { agent = null, startedMs = null } = (await store.rows.get(CALL_NOTES, call.id)) ?? {};
    calls.push({ ...call, agent, startedMs });
    bytes += call.name.length + (call.parameters?.length ?? 0) + (call.error?.length ?? 0);
    if (calls.length === PAGE_CALLS || bytes > PAGE_CALL_BYTES) return [calls, true];
  }
  return [calls, false];
}

export function addHistoryRoutes(api: Api): void {
  api.route(
    {
      id: 'readHistory',
      method: 'get',
      path: `${WORKSPACE}/history`,
      summary: 'Events with their hashes, and tool calls without their results, oldest first',
      access: 'owner',
      query: z.object({
        afterEvent: count.default(0),
        afterCall: count.default(0),
        pending: ids
          .optional()
          .describe('Earlier calls, by id and with commas between, to give again if they have ended'),
      }),
      answer: z.object({
        events: z.looseObject({ seq: z.int(), op: z.string(), hash: z.string() }).array(),
        calls: z.looseObject({ id: z.int(), name: z.string(), status: z.string() }).array(),
        prunedThrough: z.int().describe('The last event that retention has removed'),
        hasMore: z.boolean(),
      }),
    },
    async (call) => {
      const { afterEvent, afterCall, pending } = call.query;
      const { core, store } = (await call.place()).opened;
      return core.read(async () => {
        const events = await store.audit.page(afterEvent, PAGE_EVENTS);
        const [calls, hasMoreCalls] = await pageOfCalls(store, pending?.split(',').map(Number) ?? [], afterCall);
        const prunedThrough = (await store.audit.start()).seq;
        return { events, calls, prunedThrough, hasMore: hasMoreCalls || events.length === PAGE_EVENTS };
      });
    },
  );
}
