// What comes in from an agent's hooks. Anything in the sandbox can send it, so it is a label and never proof.
import type { Socket } from 'node:net';
import { isRecord } from '../secrets/scrub.js';
import { JSON_FORMAT } from './documents.js';
import type { HookKind } from './profiles.js';

const MAX_EVENT_BYTES = 16 * 2 ** 20;
const MAX_NAME_LENGTH = 100;
const SEND_TIMEOUT_MS = 10_000;

export type HookEvent = { readonly agentsName?: string | undefined } & (
  | { readonly kind: 'prompt'; readonly prompt: string; readonly session: string | undefined }
  | {
      readonly kind: Extract<HookKind, `tool${string}`>;
      readonly tool: string;
      readonly id: string | undefined;
      readonly input: Record<string, unknown>;
    }
  | { readonly kind: 'stop' }
);

/** A line with the kind, and then a JSON object. Resolves to nothing for one that is malformed, huge or never ends. */
export async function readHookEvent(client: Socket): Promise<HookEvent | undefined> {
  const pieces: Buffer[] = [];
  let length = 0;
  const timer = setTimeout(() => client.destroy(), SEND_TIMEOUT_MS);
  try {
    for await (const piece of client.iterator({ destroyOnReturn: false })) {
      length += piece.length;
      if (length > MAX_EVENT_BYTES) return undefined;
      pieces.push(piece);
    }
  } finally {
    clearTimeout(timer);
  }
  const [, kind, json] = /^([\w-]+)\n(.*)$/s.exec(Buffer.concat(pieces).toString()) ?? [];
  const fields = JSON_FORMAT.parse(json);
  if (!fields) return undefined;
  const [agentsName, tool, id] = [fields.hook_event_name, fields.tool_name, fields.tool_use_id].map(nameIn);
  if (kind === 'stop') return { kind };
  if (kind === 'prompt')
    return typeof fields.prompt === 'string'
      ? { kind, prompt: fields.prompt, session: nameIn(fields.session_id), agentsName }
      : undefined;
  if ((kind !== 'tool' && kind !== 'tool-end' && kind !== 'tool-failed') || !tool) return undefined;
  return { kind, tool, id, input: isRecord(fields.tool_input) ? fields.tool_input : {} };
}

const nameIn = (value: unknown): string | undefined =>
  typeof value === 'string' ? value.slice(0, MAX_NAME_LENGTH).toWellFormed().replaceAll('\0', '') : undefined;
