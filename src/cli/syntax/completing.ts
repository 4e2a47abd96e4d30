import { Argument, type Command } from 'commander';
import { SHELLS } from '../shells.js';
import { define } from './define.js';

const ACTIONS = {
  install: 'set completion up for new shells',
  uninstall: 'take it away again',
  show: "print the shell's script",
};

export function defineCompleting(program: Command): void {
  program.commandsGroup('Help:');

  const completions = define(program, 'completions', 'complete commands with Tab', 'sluice completions install');
  for (const action of ['install', 'uninstall', 'show'] as const) {
    define(completions, action, ACTIONS[action], `sluice completions ${action} zsh`)
      .addArgument(new Argument('[shell]', 'which shell, if not $SHELL').choices(SHELLS))
      .action(async (shell) => (await import('../commands/completions.js'))[action](shell));
  }
  // What the scripts call, with the words up to the cursor.
  completions
    .command('suggest', { hidden: true })
    .argument('[word...]')
    .action(async (words) => (await import('../suggestions.js')).printSuggestions(program, words));
}
