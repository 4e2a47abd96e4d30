import { z } from '@hono/zod-openapi';
import { SluiceError } from '../../../base/errors.js';
import { type Actor, DEFAULT_AGENT } from '../../../fs/paths/actor.js';
import { KvStore } from '../../../fs/paths/kv-store.js';
import type { Agent, Workspace } from '../../../sdk/node/workspace.js';
import { apiOf } from '../../../sdk/workspace-api.js';
import { isOwnLoopbackPage } from '../../mcp/local-http.js';
import { type Api, MAX_LISTED_BYTES, WORKSPACE } from '../api.js';
import { type Call, EXCHANGE } from '../call.js';
import { HttpProblem } from '../problems.js';
import { WithExchange } from '../with-exchange.js';

const path = `${WORKSPACE}/mcp`;

/** MCP requires this against DNS rebinding, in which `Host` agrees with a foreign `Origin`. Only browsers send one. */
function checkOrigin(call: Call): void {
  const [origin, { publicUrl, corsOrigins }] = [call.header('origin'), call.gateway.settings];
  if (origin === undefined || isOwnLoopbackPage(origin, call.header('host') ?? '')) return;
  if (corsOrigins.includes(origin) || (publicUrl !== undefined && origin === new URL(publicUrl).origin)) return;
  throw new SluiceError(
    'EACCES',
    'MCP is not served to web pages of another origin.',
    "Call it from a program, or from a page at the gateway's --public-url or a --cors origin.",
  );
}

export function addMcpRoutes(api: Api): void {
  api.route(
    {
      id: 'callMcp',
      method: 'post',
      path,
      summary: "MCP over streamable HTTP, as the token's agent. It is behind the gate with a tenant's token too",
      access: 'agent',
      query: z.object({ tools: z.string().optional().describe('Offer only these, separated by commas') }),
      body: 'application/json',
      answer: 'application/json',
    },
    async (call) => {
      checkOrigin(call);
      const [{ httpHandler }, { MAX_MESSAGE_BYTES, McpService }] = await Promise.all([
        import('../../mcp/http.js'),
        import('../../mcp/service.js'),
      ]);
      const body = await call.content.whole(MAX_MESSAGE_BYTES);
      // A name that no token can have, so that the tenant's calls never pass for an agent's.
      const name = call.principal.agent ?? `tenant/${DEFAULT_AGENT}`;
      const { opened, actor } = await call.place('/', name);
      let shared: Promise<Actor> | undefined;
      const exchange = (): Promise<Actor> => (shared ??= call.place(EXCHANGE, name).then((place) => place.actor));
      // The same actor as in the agent's other requests, so that file locks apply here too.
      const agent: Agent = {
        name,
        ...apiOf(actor),
        ...(call.record.exchange !== null && { fs: new WithExchange(actor, exchange) }),
        kv: new KvStore(actor, MAX_LISTED_BYTES),
        differences: opened.workspace.agent(name).differences,
      };
      const shown: Pick<Workspace, 'agent' | 'isChannel'> = { agent: () => agent, isChannel: true };
      const service = new McpService(shown as Workspace, { agent: name, tools: call.query.tools?.split(',') });
      const headers = call.incoming.headers as Record<string, string>;
      return httpHandler(service)(new Request('http://gateway/mcp', { method: 'POST', headers, body }));
    },
  );

  api.route(
    { id: 'streamMcp', method: 'get', path, summary: 'MCP has no stream here', access: 'agent', status: 405 },
    (call) => {
      checkOrigin(call);
      throw new HttpProblem(405, 'ENOTSUP', 'MCP is served by POST alone.').with({ Allow: 'POST' });
    },
  );
}
