import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { SluiceError } from '../../base/errors.js';
import { shellWord } from '../terminal/escape.js';
import { print, write } from '../terminal/output.js';

export const SHELLS = ['bash', 'zsh', 'fish'] as const;
type Shell = (typeof SHELLS)[number];

const MARK = '# sluice completions';
const SUGGEST = 'sluice completions suggest --';
const SCRIPTS: Record<Shell, string> = {
  bash: `_sluice() {
  COMPREPLY=($(${SUGGEST} "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _sluice sluice
`,
  zsh: `_sluice() {
  local -a found=($(${SUGGEST} "\${(@)words[2,CURRENT]}" 2>/dev/null))
  if (( $#found )); then compadd -a found; else _files; fi
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }
compdef _sluice sluice
`,
  fish: `function __sluice_suggest
  set -l begun (commandline -ct)
  set -g __sluice_found (${SUGGEST} (commandline -opc)[2..] "$begun" 2>/dev/null)
  set -q __sluice_found[1]
end
complete -c sluice -f -n __sluice_suggest -a '$__sluice_found'
`,
};

export function show(chosen: Shell | undefined): Promise<void> {
  return write(SCRIPTS[chosen ?? loginShell()]);
}

export async function install(chosen: Shell | undefined): Promise<void> {
  const shell = chosen ?? loginShell();
  const { script, startUp } = placesOf(shell);
  mkdirSync(dirname(script), { recursive: true });
  writeFileSync(script, SCRIPTS[shell]);
  await print(`Wrote ${script}`);
  const text = startUp && existsSync(startUp) ? readFileSync(startUp, 'utf8') : '';
  if (startUp && !text.split('\n').some(isOurs)) {
    const line = `if [ -r ${shellWord(script)} ]; then . ${shellWord(script)}; fi ${MARK}\n`;
    appendFileSync(startUp, text === '' || text.endsWith('\n') ? line : `\n${line}`);
    await print(`Added a line to ${startUp}`);
  }
  await print(`Completion works in each new ${shell}`);
}

export async function uninstall(chosen: Shell | undefined): Promise<void> {
  const shell = chosen ?? loginShell();
  const { script, startUp } = placesOf(shell);
  const hadLine = startUp !== undefined && existsSync(startUp) && removeOurLine(realpathSync(startUp));
  const wasInstalled = hadLine || existsSync(script);
  rmSync(script, { force: true });
  await print(wasInstalled ? `Removed the completion for ${shell}` : `No completion was installed for ${shell}`);
}

const isOurs = (line: string): boolean => line.endsWith(`fi ${MARK}`);

/** Keeps every other byte, and never leaves the file half written. */
function removeOurLine(path: string): boolean {
  const lines = readFileSync(path, 'latin1').split('\n');
  if (!lines.some(isOurs)) return false;
  const draft = `${path}.sluice-${process.pid}`;
  const kept = lines.filter((line) => !isOurs(line)).join('\n');
  writeFileSync(draft, kept, { encoding: 'latin1', mode: statSync(path).mode, flag: 'wx', flush: true });
  renameSync(draft, path);
  return true;
}

/** Fish finds its script by itself. */
function placesOf(shell: Shell): { script: string; startUp?: string } {
  const { XDG_CONFIG_HOME, ZDOTDIR } = process.env;
  const config = XDG_CONFIG_HOME || join(homedir(), '.config');
  if (shell === 'fish') return { script: join(config, 'fish', 'completions', 'sluice.fish') };
  const startUp = shell === 'zsh' ? join(ZDOTDIR || homedir(), '.zshrc') : join(homedir(), '.bashrc');
  return { script: join(config, 'sluice', `completions.${shell}`), startUp };
}

function loginShell(): Shell {
  const shell = SHELLS.find((name) => name === basename(process.env.SHELL ?? ''));
  if (shell) return shell;
  throw new SluiceError(
    'usage',
    '$SHELL is not a shell that Sluice can complete in.',
    `Name one: ${SHELLS.join(', ')}`,
  );
}
