import type { ToolSet } from 'ai';
import type { Workspace } from '../../sdk/node/workspace.js';
import { type ToolOptions, toolsFor } from '../tools/toolset.js';
import { textOrThrow } from './tool-text.js';

/** The workspace's tools, for `tools` in the Vercel AI SDK. */
export function sluiceTools(workspace: Workspace, options?: ToolOptions): ToolSet {
  const tools: ToolSet = {};
  for (const tool of toolsFor(workspace, options)) {
    const { name, description, input } = tool;
    tools[name] = { description, inputSchema: input, execute: (args) => textOrThrow(tool, args) };
  }
  return tools;
}
