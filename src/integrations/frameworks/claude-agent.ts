import { createSdkMcpServer, type McpSdkServerConfigWithInstance, tool } from '@anthropic-ai/claude-agent-sdk';
import type { Workspace } from '../../sdk/node/workspace.js';
import { type ToolOptions, toolsFor } from '../tools/toolset.js';

/** The workspace's tools, for `mcpServers` in the Claude Agent SDK. A server serves one query at a time. */
export function sluiceServer(workspace: Workspace, options?: ToolOptions): McpSdkServerConfigWithInstance {
  const tools = toolsFor(workspace, options).map((ours) =>
    tool(
      ours.name,
      ours.description,
      ours.input.shape,
      async (args) => {
        const { text, isError } = await ours.call(args);
        return { content: [{ type: 'text', text }], isError };
      },
      { annotations: { readOnlyHint: ours.readOnly } },
    ),
  );
  return createSdkMcpServer({ name: 'sluice', tools });
}
