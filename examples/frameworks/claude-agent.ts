import { type Options, query } from '@anthropic-ai/claude-agent-sdk';
import type { Workspace } from 'sluicefs';
import { sluiceServer } from 'sluicefs/claude-agent';

export async function work(workspace: Workspace, prompt: string, settings: Options = {}): Promise<string> {
  const options: Options = {
    ...settings,
    // The built-in tools work on the real disk, past the gate.
    tools: [],
    mcpServers: { sluice: sluiceServer(workspace, { agent: 'writer' }) },
    allowedTools: ['mcp__sluice__*'],
  };
  for await (const message of query({ prompt, options })) {
    if (message.type === 'result' && message.subtype === 'success') return message.result;
  }
  throw new Error('The agent gave no answer.');
}
