import { setImmediate } from 'node:timers/promises';
// The SDK's higher-level server checks arguments itself, so a wrong call would never be recorded.
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import {
  CallToolRequestSchema,
  type CallToolResult,
  ErrorCode,
  ListResourcesRequestSchema,
  ListResourceTemplatesRequestSchema,
  ListToolsRequestSchema,
  McpError,
  type Tool as McpTool,
  ReadResourceRequestSchema,
} from '@modelcontextprotocol/sdk/types.js';
import { z } from 'zod';
import { DEFAULT_AGENT } from '../../fs/paths/actor.js';
import type { Context } from '../../integrations/tools/definition.js';
import { contextOf, type Tool, type ToolOptions, toolsFor } from '../../integrations/tools/toolset.js';
import { version } from '../../platform/version.js';
import type { Workspace } from '../../sdk/node/workspace.js';
import { listResources, readResource } from './resources.js';

/** On either transport. */
export const MAX_MESSAGE_BYTES = 16 * 2 ** 20;

const describe = ({ name, description, input, readOnly }: Tool): McpTool => ({
  name,
  description,
  inputSchema: z.toJSONSchema(input, { io: 'input' }) as McpTool['inputSchema'],
  annotations: { readOnlyHint: readOnly, openWorldHint: false },
});

/** What one agent is offered of a workspace. It keeps nothing about a client, so any number can share it. */
export class McpService {
  private readonly tools: Tool[];
  private readonly context: Context;
  private readonly underWay = new Set<Promise<unknown>>();

  constructor(workspace: Workspace, options: ToolOptions = {}) {
    this.tools = toolsFor(workspace, options);
    this.context = contextOf(workspace, options.agent ?? DEFAULT_AGENT);
  }

  /** A server for one transport. */
  server(): Server {
    const offers = (name: string): boolean => this.tools.some((tool) => tool.name === name);
    // Resources must not give back what leaving a tool out took away.
    const hasResources = offers('read_file');
    const capabilities = { tools: {}, ...(hasResources && { resources: {} }) };
    const server = new Server({ name: 'sluice', version }, { capabilities });
    server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: this.tools.map(describe) }));
    server.setRequestHandler(CallToolRequestSchema, ({ params }, { signal }) =>
      this.track(this.call(params.name, params.arguments, signal)),
    );
    if (!hasResources) return server;
    server.setRequestHandler(ListResourcesRequestSchema, ({ params }) =>
      offers('readdir') || offers('glob') ? this.track(listResources(this.context, params?.cursor)) : { resources: [] },
    );
    server.setRequestHandler(ListResourceTemplatesRequestSchema, () => ({
      resourceTemplates: [{ name: 'file', uriTemplate: 'file:///{+path}', description: 'A file of the workspace' }],
    }));
    server.setRequestHandler(ReadResourceRequestSchema, ({ params }) =>
      this.track(readResource(this.context, params.uri)),
    );
    return server;
  }

  /** Resolves once the calls that have arrived are done, and their answers have been handed to the transport. */
  async finished(): Promise<void> {
    await setImmediate();
    await Promise.allSettled(this.underWay);
    await setImmediate();
  }

  private async call(name: string, args: unknown, signal: AbortSignal): Promise<CallToolResult> {
    const tool = this.tools.find((each) => each.name === name);
    if (!tool) {
      const names = this.tools.map((each) => each.name).join(', ');
      throw new McpError(ErrorCode.InvalidParams, `There is no such tool here. Choose from ${names}.`);
    }
    const { text, isError } = await tool.call(args, signal);
    return { content: [{ type: 'text', text }], isError };
  }

  private track<T>(work: Promise<T>): Promise<T> {
    this.underWay.add(work);
    return work.finally(() => this.underWay.delete(work));
  }
}
