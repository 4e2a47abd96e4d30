import { generateText, type LanguageModel, stepCountIs } from 'ai';
import type { Workspace } from 'sluicefs';
import { sluiceTools } from 'sluicefs/ai';

export async function work(workspace: Workspace, model: LanguageModel, prompt: string): Promise<string> {
  const tools = sluiceTools(workspace, { agent: 'writer' });
  const { text } = await generateText({ model, prompt, tools, stopWhen: stepCountIs(20) });
  return text;
}
