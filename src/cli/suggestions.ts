// Tab completion, read off the tree of commands.

import type { Argument, Command, Option } from 'commander';
import { listWorkspaces } from '../workspace/catalog/catalog.js';
import { printLines } from './terminal/output.js';

/** Prints what the last word could become. If that is nothing, the shell offers file names. */
export async function printSuggestions(program: Command, words: readonly string[]): Promise<void> {
  const begun = words.at(-1) ?? '';
  const candidates = candidatesAfter(program, words.slice(0, -1), begun.startsWith('-'));
  await printLines([...new Set(candidates)].filter((word) => word.startsWith(begun)));
}

function candidatesAfter(program: Command, words: string[], wantsOption: boolean): readonly string[] {
  let command = program;
  let awaitingValue: Option | undefined;
  let operands = 0;
  for (const word of words) {
    if (word === '--') return [];
    if (awaitingValue) awaitingValue = undefined;
    else if (word.startsWith('-'))
      awaitingValue = command.options.find(({ long, short, required }) => required && [long, short].includes(word));
    else {
      const chosen = command.commands.find((each) => [each.name(), ...each.aliases()].includes(word));
      if (chosen) command = chosen;
      else operands++;
    }
  }
  if (awaitingValue) return valuesOf(awaitingValue, /--session|<workspace>/.test(awaitingValue.flags));
  const help = command.createHelp();
  if (wantsOption) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (command.commands.length > 0) return help.visibleCommands(command).map((each) => each.name());
  const argument = command.registeredArguments[operands];
  return argument ? valuesOf(argument, argument.name() === 'workspace') : [];
}

function valuesOf({ argChoices }: Argument | Option, isWorkspace: boolean): readonly string[] {
  if (!isWorkspace) return argChoices ?? [];
  return listWorkspaces().map(({ id }) => id);
}
