import { Argument, type Command } from 'commander';
import { install, SHELLS, show, uninstall } from '../commands/completions.js';
import { printSuggestions } from '../suggestions.js';
import { define } from './define.js';

const ACTIONS = [
  ['install', 'set completion up for new shells', install],
  ['uninstall', 'take it away again', uninstall],
  ['show', "print the shell's script", show],
] as const;

export function defineCompleting(program: Command): void {
  program.commandsGroup('Help:');

  const completions = define(program, 'completions', 'complete commands with Tab', 'sluice completions install');
  for (const [name, summary, action] of ACTIONS) {
    define(completions, name, summary, `sluice completions ${name} zsh`)
      .addArgument(new Argument('[shell]', 'which shell, if not $SHELL').choices(SHELLS))
      .action(action);
  }
  // What the scripts call, with the words up to the cursor.
  completions
    .command('suggest', { hidden: true })
    .argument('[word...]')
    .action((words) => printSuggestions(program, words));
}
