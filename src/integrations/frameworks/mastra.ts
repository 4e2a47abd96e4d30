import type { ToolsInput } from '@mastra/core/agent';
import { createTool } from '@mastra/core/tools';
import type { Workspace } from '../../sdk/node/workspace.js';
import { type ToolOptions, toolsFor } from '../tools/toolset.js';
import { textOrThrow } from './tool-text.js';

export { sluiceFilesystem } from './mastra-filesystem.js';

/** The workspace's tools, for `tools` of a Mastra agent. */
export function sluiceTools(workspace: Workspace, options?: ToolOptions): ToolsInput {
  const tools: ToolsInput = {};
  for (const tool of toolsFor(workspace, options)) {
    const { name, description, input } = tool;
    tools[name] = createTool({ id: name, description, inputSchema: input, execute: (args) => textOrThrow(tool, args) });
  }
  return tools;
}
