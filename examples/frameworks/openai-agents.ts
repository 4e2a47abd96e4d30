import { Agent, applyPatchTool, type Model, run, shellTool } from '@openai/agents';
import type { Workspace } from 'sluicefs';
import { sluiceEditor, sluiceShell, sluiceTools } from 'sluicefs/openai-agents';

export async function work(workspace: Workspace, model: Model | string, prompt: string): Promise<string | undefined> {
  const tools = [
    ...sluiceTools(workspace, { agent: 'writer' }),
    applyPatchTool({ editor: sluiceEditor(workspace, { agent: 'writer' }) }),
    shellTool({ shell: sluiceShell(workspace, { agent: 'writer', net: 'none' }) }),
  ];
  const { finalOutput } = await run(new Agent({ name: 'Writer', model, tools }), prompt);
  return finalOutput;
}
