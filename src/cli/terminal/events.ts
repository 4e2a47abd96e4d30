import type { AuditEvent } from '../../fs/store/audit-log.js';
import { colours } from './colours.js';
import { printable, printableJson, printableName, shellWord } from './escape.js';
import { count, localTime } from './words.js';

const OP_WIDTH = 8;
const HASH_SHOWN = 12;

export function eventLine(event: AuditEvent): string {
  const { seq, time, op, path, outcome, process: program, pid, agent, session, run, priority, ...details } = event;
  const actor = [program, agent].filter(Boolean).join(', ');
  const name = printable(op).padEnd(OP_WIDTH);
  return [
    colours.dim(localTime(time)),
    priority === 'high' ? colours.yellow(name) : name,
    path && printableName(path),
    ...describe(details).map(printable),
    outcome !== 'ok' && colours.red(printable(outcome).toUpperCase()),
    priority === 'high' && colours.yellow('!'),
    actor && colours.dim(`[${printable(actor)}]`),
  ]
    .filter(Boolean)
    .join(' ');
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
