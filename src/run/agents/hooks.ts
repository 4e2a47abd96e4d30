// Sets an agent's hooks, in the private copy of its settings, to tell Sluice of each prompt and tool call.
import { createHash } from 'node:crypto';
import { isRecord } from '../secrets/scrub.js';
import type { Document } from './documents.js';
import type { HookKind, Hooks } from './profiles.js';

/** In the home directory. */
export const SENDER_PATH = '.sluice-hook';
export const SOCKET_VARIABLE = 'SLUICE_HOOKS';
const TIMEOUT_SECONDS = 600;

/**
 * Sends its argument and its input, and prints the answer. It never fails, since a failed hook can stop the agent.
 * Perl starts in a tenth of Node's time, and the sandbox needs it anyway.
 */
export const SENDER = `$SIG{PIPE} = 'IGNORE';
socket(S, 1, 1, 0) && connect(S, pack($^O eq 'darwin' ? 'x C Z*' : 'S Z*', 1, $ENV{${SOCKET_VARIABLE}})) or exit;
select S; $| = 1;
print "$ARGV[0]\\n";
print while read STDIN, $_, 65536;
shutdown S, 1;
print STDOUT <S>;
`;

const commandFor = (kind: HookKind): string => `PERL_BADLANG=0 /usr/bin/perl "$HOME/${SENDER_PATH}" ${kind}`;

/** The settings at `file`, with each hook in them once, after the person's own. */
export function withHooks(settings: Document, { style, events = {} }: Hooks, file: string): Document {
  const hooks = isRecord(settings.hooks) ? { ...settings.hooks } : {};
  for (const [event, kind] of Object.entries(events)) {
    const others = [hooks[event] ?? []].flat().filter((group) => !JSON.stringify(group).includes(SENDER_PATH));
    const hook = { type: 'command', command: commandFor(kind) };
    hooks[event] = [...others, { hooks: [hook] }];
    if (style !== 'codex') continue;
    // Codex runs only the hooks whose hash its settings list, by their place.
    const label = event.replace(/(?<=.)[A-Z]/g, '_$&').toLowerCase();
    const identity = {
      event_name: label,
      hooks: [{ async: false, command: hook.command, timeout: TIMEOUT_SECONDS, type: hook.type }],
    };
    const trust = { trusted_hash: `sha256:${createHash('sha256').update(JSON.stringify(identity)).digest('hex')}` };
    hooks.state = { ...(isRecord(hooks.state) && hooks.state), [`${file}:${label}:${others.length}:0`]: trust };
  }
  return { ...settings, hooks };
}
