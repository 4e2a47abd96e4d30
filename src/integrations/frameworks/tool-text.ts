import type { Tool } from '../tools/toolset.js';

/** For the frameworks in which a tool fails by throwing. They show the model the message. */
export async function textOrThrow(tool: Tool, args: unknown): Promise<string> {
  const { text, isError } = await tool.call(args);
  if (isError) throw new Error(text);
  return text;
}
