import { z } from '@hono/zod-openapi';
import { SluiceError } from '../../../base/errors.js';
import { KvStore } from '../../../fs/paths/kv-store.js';
import { ToolCalls } from '../../../fs/paths/tool-calls.js';
import { type Api, count, MAX_LISTED_BYTES, pageSize, WORKSPACE } from '../api.js';
import { type Call, within } from '../call.js';
import { jsonReply } from '../replies.js';

const KEY = `${WORKSPACE}/kv/{key}`;
const TOOL_CALL = `${WORKSPACE}/tools/{call}`;
const headers = ['Idempotency-Key'];
const anyJson = z.unknown().optional();

const CALL = z
  .object({
    id: z.int(),
    name: z.string(),
    parameters: anyJson,
    result: anyJson,
    error: z.string().optional(),
    status: z.enum(['pending', 'success', 'error']),
    started_at: z.int().describe('Unix seconds'),
    completed_at: z.int().optional(),
    duration_ms: z.int().optional(),
  })
  .openapi('ToolCall');
const STATS = z
  .object({
    name: z.string(),
    total_calls: z.int(),
    successful: z.int(),
    failed: z.int(),
    avg_duration_ms: z.number(),
  })
  .openapi('ToolStats');

const keys = async (call: Call): Promise<KvStore> => new KvStore((await call.place()).actor, MAX_LISTED_BYTES);
const tools = async (call: Call): Promise<ToolCalls> => new ToolCalls((await call.place()).actor, MAX_LISTED_BYTES);

async function change<T>(call: Call, work: (api: { kv: KvStore; tools: ToolCalls }) => Promise<T>): Promise<T> {
  const place = await call.place();
  return call.change(place, 'write', (ops) => {
    const actor = within(place.actor, ops);
    return work({ kv: new KvStore(actor), tools: new ToolCalls(actor) });
  });
}

export function addKeyRoutes(api: Api): void {
  api.route(
    {
      id: 'listKeys',
      method: 'get',
      path: `${WORKSPACE}/kv`,
      summary: 'List keys with their values',
      access: 'agent',
      query: z.object({ prefix: z.string().default('') }),
      answer: z.object({ entries: z.object({ key: z.string(), value: anyJson }).array() }),
    },
    async (call) => ({ entries: await (await keys(call)).list(call.query.prefix) }),
  );

  api.route(
    { id: 'getKey', method: 'get', path: KEY, summary: "A key's value", access: 'agent', answer: anyJson },
    async (call) => {
      const value: unknown = await (await keys(call)).get(call.params.key as string);
      if (value === undefined) throw new SluiceError('ENODATA', 'There is no such key.');
      return jsonReply(call.incoming, value);
    },
  );

  api.route(
    {
      id: 'setKey',
      method: 'put',
      path: KEY,
      summary: 'Set a key to the JSON in the body',
      access: 'agent',
      headers,
      body: anyJson,
    },
    (call) => {
      if (call.content.length === 0) throw new SluiceError('EINVAL', 'The body is empty.', 'Send the value as JSON.');
      return change(call, ({ kv }) => kv.set(call.params.key as string, call.body));
    },
  );

  api.route(
    { id: 'deleteKey', method: 'delete', path: KEY, summary: 'Delete a key', access: 'agent', headers },
    (call) => change(call, ({ kv }) => kv.delete(call.params.key as string)),
  );
}

export function addToolCallRoutes(api: Api): void {
  api.route(
    {
      id: 'addToolCall',
      method: 'post',
      path: `${WORKSPACE}/tools`,
      summary: 'Start a tool call, or with both times record one that has ended',
      access: 'agent',
      headers,
      body: z.union([
        z.strictObject({ name: z.string(), parameters: anyJson }).openapi('StartedToolCall'),
        z
          .strictObject({
            name: z.string(),
            parameters: anyJson,
            startedAt: z.number().min(0).max(1e11).describe('Unix seconds'),
            completedAt: z.number().min(0).max(1e11),
            result: anyJson,
            error: z.string().optional(),
          })
          .openapi('EndedToolCall'),
      ]),
      status: 201,
      answer: z.object({ id: z.int() }),
    },
    async (call) => {
      const { body } = call;
      const id = await change(call, ({ tools }) =>
        'startedAt' in body
          ? tools.record(body.name, body.startedAt, body.completedAt, body.parameters, body.result, body.error)
          : tools.start(body.name, body.parameters),
      );
      return { id };
    },
  );

  api.route(
    {
      id: 'listToolCalls',
      method: 'get',
      path: `${WORKSPACE}/tools`,
      summary: 'List tool calls by name, or else since a time, latest first. An agent sees only its own',
      access: 'agent',
      query: z.object({ name: z.string().optional(), since: z.coerce.number().default(0), limit: pageSize }),
      answer: z.object({ calls: CALL.array() }),
    },
    async (call) => {
      const [log, { name, since, limit }] = [await tools(call), call.query];
      return { calls: await (name === undefined ? log.getRecent(since, limit) : log.getByName(name, limit)) };
    },
  );

  api.route(
    {
      id: 'getToolStats',
      method: 'get',
      path: `${WORKSPACE}/tools/stats`,
      summary: 'Counts and times for each tool',
      access: 'agent',
      answer: z.object({ stats: STATS.array() }),
    },
    async (call) => ({ stats: await (await tools(call)).getStats() }),
  );

  api.route(
    { id: 'getToolCall', method: 'get', path: TOOL_CALL, summary: 'One tool call', access: 'agent', answer: CALL },
    async (call) => {
      const found = await (await tools(call)).get(callId(call));
      if (found) return found;
      throw new SluiceError('ENODATA', 'There is no such tool call.');
    },
  );

  api.route(
    {
      id: 'endToolCall',
      method: 'patch',
      path: TOOL_CALL,
      summary: 'End a tool call, with its result or its error',
      access: 'agent',
      headers,
      body: z.strictObject({ result: anyJson, error: z.string().optional() }),
    },
    (call) => {
      const [id, { result, error }] = [callId(call), call.body];
      return change(call, ({ tools }) => (error === undefined ? tools.success(id, result) : tools.error(id, error)));
    },
  );
}

function callId({ params }: Call): number {
  const { data } = count.safeParse(params.call);
  if (data === undefined) throw new SluiceError('EINVAL', "A tool call's id is a whole number.");
  return data;
}
