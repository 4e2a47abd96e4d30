import { Agent } from '@mastra/core/agent';
import type { MastraModelConfig } from '@mastra/core/llm';
import { Workspace as MastraWorkspace } from '@mastra/core/workspace';
import type { Workspace } from 'sluicefs';
import { sluiceFilesystem, sluiceTools } from 'sluicefs/mastra';

export async function work(workspace: Workspace, model: MastraModelConfig, prompt: string): Promise<string> {
  const agent = new Agent({
    id: 'writer',
    name: 'Writer',
    instructions: 'Work in the files of the workspace.',
    model,
    // Mastra makes its own file tools from a filesystem. Sluice's tools can join them, or take their place.
    workspace: new MastraWorkspace({ filesystem: sluiceFilesystem(workspace, { agent: 'writer' }) }),
    tools: sluiceTools(workspace, { agent: 'writer', tools: ['diff', 'kv_get', 'kv_set'] }),
  });
  const { text } = await agent.generate(prompt, { maxSteps: 20 });
  return text;
}
