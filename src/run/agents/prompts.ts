import type { NewEvent } from '../../fs/store/audit-log.js';
import type { Update, UpdateResult } from '../../review/update/update.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import type { HookEvent } from './hook-events.js';
import { noteSession } from './resume.js';

const MAX_PROMPT_LENGTH = 2000;
const MAX_LINE_LENGTH = 500;
const MAX_INPUT_FIELDS = 20;
const MAX_OPEN_CALLS = 100;
/** The fields of a tool's input that say best what it does. */
const TELLING = ['command', 'cmd', 'file_path', 'filePath', 'path', 'pattern', 'url', 'query', 'description'];
const REWOUND =
  'The user has taken back file changes of earlier turns with Sluice. Read files again before you rely on them.';

interface Context {
  readonly agent: string;
  readonly run: string;
  /** Absent if the run takes no updates. */
  readonly update: Update | undefined;
  /** Adds to the audit log, under the call that is current. */
  log(event: NewEvent): Promise<void>;
  /** Hears, at the run's end, why the latest prompt didn't get the project's newer state. */
  readonly onUpdate: ((result: UpdateResult) => void) | undefined;
}

/** Records an agent's prompts and tool calls, and takes a checkpoint before each prompt. It does nothing else for a hook. */
export class Prompts {
  #prompt: number | undefined;
  readonly #open: { call: number; tool: string; id: string | undefined }[] = [];
  #update: UpdateResult | undefined;

  constructor(
    private readonly local: LocalWorkspace,
    private readonly context: Context,
  ) {}

  /** The call that file events belong to now. Of calls side by side, the latest gets them all. */
  get call(): number | undefined {
    return this.#open.at(-1)?.call ?? this.#prompt;
  }

  /** One at a time. Resolves to what the agent should be told, if anything. */
  async hear(event: HookEvent): Promise<string | undefined> {
    if (event.kind === 'prompt') return this.#begin(shortened(event.prompt, MAX_PROMPT_LENGTH), event.session);
    await this.local.writeGrouped(async () => {
      if (event.kind === 'stop') return this.#endPrompt();
      if (event.kind === 'tool') return this.#beginTool(event);
      const index = this.#open.findIndex(({ tool, id }) => tool === event.tool && id === event.id);
      if (index >= 0) await this.#endTool(index, event.kind === 'tool-failed' ? 'it failed' : undefined);
    });
    return undefined;
  }

  async close(): Promise<void> {
    if (this.call !== undefined) await this.local.writeGrouped(() => this.#endPrompt());
    if (this.#update && this.#update.outcome !== 'updated') this.context.onUpdate?.(this.#update);
  }

  async #begin(prompt: string, session: string | undefined): Promise<string | undefined> {
    const { local, context } = this;
    const { snapshots, toolCalls } = local.store;
    // First, so that taking the prompt back doesn't take the person's newer work with it.
    this.#update = await context.update?.runIfSafe({ duringRun: true });
    return local.write(async () => {
      await this.#endPrompt();
      const latest = (await snapshots.list()).findLast(({ kind }) => ['prompt', 'undo', 'restore'].includes(kind));
      const { name: snapshot } = await snapshots.takeBeforePrompt(local.owner, prompt);
      const parameters = JSON.stringify({ prompt, snapshot, run: context.run });
      this.#prompt = await toolCalls.add(context.agent, 'prompt', parameters, Date.now());
      await noteSession(local, session);
      await context.log({ op: 'prompt', detail: { prompt, snapshot } });
      return latest && latest.kind !== 'prompt' ? REWOUND : undefined;
    }, ['no-direct-run']);
  }

  async #endPrompt(): Promise<void> {
    while (this.#open.length > 0) await this.#endTool(0, 'the agent reported no result');
    const call = this.#prompt;
    this.#prompt = undefined;
    if (call !== undefined) await this.local.store.toolCalls.end(this.context.agent, call, { atMs: Date.now() });
  }

  async #beginTool({ tool, id, input }: Extract<HookEvent, { tool: string }>): Promise<void> {
    if (this.#open.length >= MAX_OPEN_CALLS) await this.#endTool(0, 'the agent reported no result');
    // A file's whole contents are in the workspace already.
    const fields = Object.entries(input)
      .slice(0, MAX_INPUT_FIELDS)
      .map(([name, value]) => [shortened(name, MAX_LINE_LENGTH), shortened(textOf(value), MAX_PROMPT_LENGTH)]);
    const parameters = Object.fromEntries(fields);
    const call = await this.local.store.toolCalls.add(this.context.agent, tool, JSON.stringify(parameters), Date.now());
    this.#open.push({ call, tool, id });
    const isCommand = ('command' in input || 'cmd' in input) && !/patch/i.test(tool);
    await this.context.log({ op: 'tool', detail: { tool, input: gistOf(parameters), isCommand } });
  }

  async #endTool(index: number, error: string | undefined): Promise<void> {
    for (const { call } of this.#open.splice(index, 1))
      await this.local.store.toolCalls.end(this.context.agent, call, { atMs: Date.now(), error });
  }
}

/** One line on a tool call's input. */
export function gistOf(parameters: Record<string, unknown>): string {
  const telling = TELLING.map((name) => parameters[name]).find((value) => value !== undefined);
  return shortened(textOf(telling ?? parameters).replace(/\s+/g, ' '), MAX_LINE_LENGTH);
}

function textOf(value: unknown): string {
  if (Array.isArray(value) && value.every((word) => typeof word === 'string')) return value.join(' ');
  try {
    return typeof value === 'string' ? value : JSON.stringify(value);
  } catch {
    return '(nested too deeply)';
  }
}

const shortened = (text: string, most: number): string =>
  (text.length > most ? `${text.slice(0, most - 1)}…` : text).toWellFormed();
