// The tools that a model gets, defined once for MCP and every framework.

import { z } from 'zod';
import { SluiceError } from '../../base/errors.js';
import { DEFAULT_AGENT } from '../../fs/paths/actor.js';
import { fromWorkspace } from '../../fs/policy/policy.js';
import type { Workspace } from '../../sdk/node/workspace.js';
import type { Context, Definition } from './definition.js';
import { diff } from './diff.js';
import { access, edit, mkdir, readdir, remove, rename, stat, writeFile } from './file-tools.js';
import { kvDelete, kvGet, kvList, kvSet } from './key-tools.js';
import { readFile } from './read-file.js';
import { failureText, recordedArguments } from './recording.js';
import { glob, grep } from './search-tools.js';
import { undoable } from './undoable.js';

export interface ToolOptions {
  /** Who the rules and the log take the model for. `agent` by default. */
  readonly agent?: string | undefined;
  /** Only the tools with these names. */
  readonly tools?: readonly string[] | undefined;
  /** Takes a snapshot before each changing call, so that `undo` takes back one call. */
  readonly snapshots?: boolean | undefined;
}

interface ToolResult {
  readonly text: string;
  readonly isError: boolean;
}

export interface Tool {
  readonly name: string;
  readonly description: string;
  readonly input: z.ZodObject;
  readonly readOnly: boolean;
  /** Checks the arguments, and records the call. It never rejects: a failure is a result that the model can act on. */
  call(args: unknown, signal?: AbortSignal): Promise<ToolResult>;
}

const DEFINITIONS = [
  readFile,
  writeFile,
  edit,
  readdir,
  glob,
  grep,
  stat,
  access,
  mkdir,
  remove,
  rename,
  diff,
  kvGet,
  kvSet,
  kvDelete,
  kvList,
];

export function toolsFor(workspace: Workspace, options: ToolOptions = {}): Tool[] {
  const { agent = DEFAULT_AGENT, tools, snapshots } = options;
  const names = DEFINITIONS.map(({ name }) => name);
  const unknown = tools?.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new SluiceError('usage', `There is no tool "${unknown}".`, `Choose from ${names.join(', ')}.`);
  const context = contextOf(workspace, agent);
  const chosen = DEFINITIONS.filter(({ name }) => tools?.includes(name) ?? true);
  return (snapshots ? undoable(workspace, chosen) : chosen).map((each) => bind(each, context));
}

/** A sandbox shows a channel at `/workspace`, so prompts written for a sandbox start their paths with that. */
export function contextOf(workspace: Workspace, agent: string): Context {
  return {
    agent: workspace.agent(agent),
    locate: (written) => (workspace.isChannel ? fromWorkspace(written) : written),
  };
}

function bind(definition: Definition, context: Context): Tool {
  const { name, description, readOnly } = definition;
  const input = z.strictObject(definition.shape);
  return {
    name,
    description,
    input,
    readOnly,
    async call(args = {}, signal?: AbortSignal): Promise<ToolResult> {
      try {
        const text = await context.agent.tools.wrap(name, () => definition.run(parse(input, args), context), {
          parameters: recordedArguments(args),
          signal,
          summarize: (answer) => (readOnly ? { bytes: Buffer.byteLength(answer) } : answer),
        });
        return { text, isError: false };
      } catch (error) {
        return { text: failureText(error), isError: true };
      }
    },
  };
}

function parse(input: z.ZodObject, args: unknown): Record<string, unknown> {
  // Models that must fill in every argument send null for those that they would leave out.
  const isLeftOut = ([name, value]: [string, unknown]): boolean =>
    value === null && input.shape[name] instanceof z.ZodOptional;
  const isRecord = typeof args === 'object' && args !== null && !Array.isArray(args);
  const parsed = input.safeParse(
    isRecord ? Object.fromEntries(Object.entries(args).filter((entry) => !isLeftOut(entry))) : args,
  );
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path, message }) => [...path, message].join(': '));
  throw new SluiceError(
    'EINVAL',
    `Wrong arguments. ${faults.join('; ')}`,
    `This tool takes ${Object.keys(input.shape).join(', ')}.`,
  );
}
