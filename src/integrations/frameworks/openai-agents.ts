import { type JsonSchemaDefinition, type Tool, tool } from '@openai/agents';
import { toJSONSchema } from 'zod';
import { errorMessage } from '../../base/errors.js';
import type { Workspace } from '../../sdk/node/workspace.js';
import { type ToolOptions, toolsFor } from '../tools/toolset.js';
import { textOrThrow } from './tool-text.js';

export { sluiceEditor } from './openai-editor.js';
export { type ShellOptions, sluiceShell } from './openai-shell.js';

type LooseSchema = Extract<JsonSchemaDefinition['schema'], { additionalProperties: true }>;

/** The workspace's tools, for `tools` in the OpenAI Agents SDK. */
export function sluiceTools(workspace: Workspace, options?: ToolOptions): Tool[] {
  return toolsFor(workspace, options).map((ours) =>
    tool({
      name: ours.name,
      description: ours.description,
      // Strict mode has no optional parameters. The tool checks its arguments itself.
      strict: false,
      // The copy drops zod's hidden mark, by which the framework would take this for a schema that needs strict mode.
      parameters: { ...toJSONSchema(ours.input, { io: 'input' }) } as LooseSchema,
      execute: (args) => textOrThrow(ours, args),
      errorFunction: (_context, error) => `Error: ${errorMessage(error)}`,
    }),
  );
}
