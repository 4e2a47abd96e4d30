import { z } from '@hono/zod-openapi';
import { DEFAULT_AGENT } from '../files/actor.js';
import { facesOf } from '../sdk/faces.js';
import type { Agent, Workspace } from '../sdk/workspace.js';
import { type Api, WORKSPACE } from './api.js';
import { BoundedKeys } from './bounded-keys.js';
import { HttpProblem } from './problems.js';

const path = `${WORKSPACE}/mcp`;

export function addMcpRoutes(api: Api): void {
  api.route(
    {
      method: 'post',
      path,
      summary: "MCP over streamable HTTP, as the token's agent. It is behind the gate with a tenant's token too",
      access: 'agent',
      query: z.object({ tools: z.string().optional().describe('Offer only these, separated by commas') }),
      body: 'application/json',
      answer: 'application/json',
    },
    async (call) => {
      const [{ httpHandler }, { MAX_MESSAGE_BYTES, McpService }] = await Promise.all([
        import('../mcp/http.js'),
        import('../mcp/service.js'),
      ]);
      const body = await call.content.whole(MAX_MESSAGE_BYTES);
      const { opened, actor: own } = await call.place();
      // A name that no token can have, so that the tenant's calls never pass for an agent's.
      const actor = own.agent === undefined ? opened.actor(`tenant/${DEFAULT_AGENT}`) : own;
      const name = actor.agent as string;
      // The same door as the agent's other requests have, so that locks hold here too.
      const agent: Agent = {
        name,
        ...facesOf(actor),
        kv: new BoundedKeys(actor),
        differences: opened.workspace.agent(name).differences,
      };
      const shown: Pick<Workspace, 'agent' | 'isChannel'> = { agent: () => agent, isChannel: true };
      const service = new McpService(shown as Workspace, { agent: name, tools: call.query.tools?.split(',') });
      const headers = call.incoming.headers as Record<string, string>;
      return httpHandler(service)(new Request('http://gateway/mcp', { method: 'POST', headers, body }));
    },
  );

  api.route({ method: 'get', path, summary: 'MCP has no stream here', access: 'agent', status: 405 }, () => {
    throw new HttpProblem(405, 'ENOTSUP', 'MCP is served by POST alone.').with({ Allow: 'POST' });
  });
}
