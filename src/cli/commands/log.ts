import type { AuditEvent } from '../../store/audit-log.js';
import { findWorkspace } from '../../workspace/catalog.js';
import { withWorkspace } from '../open.js';
import { meaningsOf } from '../path-arguments.js';
import { colours } from '../terminal/colours.js';
import { printable, printableJson, printableName, shellWord } from '../terminal/escape.js';
import { printLines } from '../terminal/output.js';
import { count, localTime } from '../terminal/words.js';

interface Options {
  json?: boolean;
  path?: string;
  op?: string;
  denied?: boolean;
}

export function log(reference: string | undefined, { json, path, op, denied }: Options): Promise<void> {
  return withWorkspace(findWorkspace(reference), async (workspace) => {
    async function* lines(): AsyncGenerator<string> {
      // The first meaning that the log knows of is the one meant.
      for (const meaning of path === undefined ? [undefined] : meaningsOf(path, workspace.base)) {
        let found = false;
        for await (const event of workspace.events({ path: meaning, op, denied })) {
          found = true;
          yield json ? printableJson(event) : eventLine(event);
        }
        if (found) return;
      }
    }
    await printLines(lines());
  });
}

function eventLine(event: AuditEvent): string {
  const { time, op, path, outcome, process: program, agent } = event;
  const actor = [program, agent].filter(Boolean).join(', ');
  return [
    colours.dim(localTime(time)),
    printable(op).padEnd(8),
    path && printableName(path),
    ...detailsOf({ ...event }).map(printable),
    outcome !== 'ok' && colours.red(printable(outcome).toUpperCase()),
    actor && colours.dim(`[${printable(actor)}]`),
  ]
    .filter(Boolean)
    .join(' ');
}

function detailsOf({ to, target, mode, size, command, exitCode }: Record<string, unknown>): string[] {
  const destination = to ?? target;
  return [
    typeof destination === 'string' && `-> ${printableName(destination)}`,
    typeof mode === 'string' && `(${mode})`,
    typeof mode === 'number' && `(mode ${mode.toString(8)})`,
    typeof size === 'number' && `(${count(size, 'byte')})`,
    Array.isArray(command) && command.map((word) => shellWord(String(word))).join(' '),
    typeof exitCode === 'number' && `(exit ${exitCode})`,
  ].filter((detail) => detail !== false);
}
