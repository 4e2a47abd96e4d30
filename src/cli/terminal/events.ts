import type { AuditEvent } from '../../fs/store/audit-log.js';
import { colours } from './colours.js';
import { printable, printableJson, printableName, shellWord } from './escape.js';
import type { Repeated } from './repeats.js';
import { count, localTime } from './words.js';

const OP_WIDTH = 8;
const HASH_SHOWN = 12;

export function repeatedLine({ event, times, processes }: Repeated): string {
  return eventLine({ ...event, process: [...processes].filter(Boolean).join(', ') }, times);
}

export function eventLine(event: AuditEvent, times = 1): string {
  const { seq, time, op, path, outcome, process: program, pid, agent, session, run, priority, ...details } = event;
  const actor = [program, agent].filter(Boolean).join(', ');
  const name = printable(op).padEnd(OP_WIDTH);
  return [
    colours.dim(localTime(time)),
    priority === 'high' ? colours.yellow(name) : name,
    path && printableName(path),
    ...describeAny(op, details).map(printable),
    outcome !== 'ok' && colours.red(printable(outcome).toUpperCase()),
    priority === 'high' && colours.yellow('!'),
    times > 1 && colours.bold(`×${times}`),
    actor && colours.dim(`[${printable(actor)}]`),
  ]
    .filter(Boolean)
    .join(' ');
}

function describeAny(op: string, details: Record<string, unknown>): string[] {
  if (op === 'prompt' && typeof details.prompt === 'string') {
    const { prompt, snapshot, ...rest } = details;
    // In quotes, so that no prompt can pass for the rest of the line.
    return [...(snapshot ? [wordFor(snapshot)] : []), printableJson(prompt), ...describe(rest)];
  }
  if (op === 'tool' && typeof details.input === 'string') {
    const { tool, input, isCommand, ...rest } = details;
    return [wordFor(tool ?? null), isCommand ? `$ ${input}` : input, ...describe(rest)];
  }
  return describe(details);
}

function describe(details: Record<string, unknown>): string[] {
  const { to, target, destination, source, mode, size, sha256, command, exitCode, host, port, reason, ...rest } =
    details;
  const where = to ?? target ?? destination;
  const contents = [
    typeof size === 'number' && count(size, 'byte'),
    typeof sha256 === 'string' && `sha256 ${sha256.slice(0, HASH_SHOWN)}`,
  ].filter(Boolean);
  return [
    typeof source === 'string' && `<- ${printableName(source)}`,
    typeof where === 'string' && `-> ${printableName(where)}`,
    typeof host === 'string' && (port === undefined ? host : `${host}:${port}`),
    typeof mode === 'string' && `(${mode})`,
    typeof mode === 'number' && `(mode ${mode.toString(8)})`,
    contents.length > 0 && `(${contents.join(', ')})`,
    Array.isArray(command) && command.map((word) => shellWord(String(word))).join(' '),
    typeof exitCode === 'number' && `(exit ${exitCode})`,
    // Whatever else an event carries, such as a request's id or the limit that was reached.
    ...Object.entries(rest).map(([key, value]) => value !== null && `${key}=${wordFor(value)}`),
    typeof reason === 'string' && `(${reason})`,
  ].filter((detail) => detail !== false);
}

function wordFor(value: unknown): string {
  return typeof value === 'string' ? shellWord(value) : printableJson(value);
}
