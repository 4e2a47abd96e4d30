// The manual and the help, against the commands as they are defined.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { buildProgram } from '../../src/cli/program.js';
import { BLOCKS, inCheckout, testOf } from './examples.js';

const below = (command) =>
  command
    .createHelp()
    .visibleCommands(command)
    .filter((each) => each.name() !== 'help')
    .flatMap((each) => [each, ...below(each)]);
const wordsOf = (command) => (command.parent ? `${wordsOf(command.parent)} ${command.name()}` : 'sluice');
const flagsIn = (text) => text.match(/(?<![\w-])--?[a-z][\w-]*/g) ?? [];
const COMMANDS = below(buildProgram());

/** The command that a line of shell or a synopsis calls, and those of its flags that the command doesn't have. */
function read(line: string) {
  const command = COMMANDS.findLast((each) => `${line} `.startsWith(`${wordsOf(each)} `));
  const known = command?.options.flatMap(({ short, long }) => [short, long]) ?? [];
  return { command, unknown: flagsIn(line.split(/ -- |\| [a-z]+ /)[0]).filter((flag) => !known.includes(flag)) };
}

test('the help of every command and subcommand has examples of it, with flags that exist', () => {
  expect(COMMANDS.map(wordsOf)).toEqual(expect.arrayContaining(['sluice run', 'sluice token revoke']));
  for (const command of COMMANDS) {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    const examples = help.split('\nExample:\n')[1]?.match(new RegExp(`${wordsOf(command)}\\b.*`, 'g')) ?? [];
    expect(examples, wordsOf(command)).not.toEqual([]);
    // What follows its workspace belongs to the command that it runs.
    if (command.name() !== 'exec') expect(examples.flatMap((line) => read(line).unknown)).toEqual([]);
  }
});

test('the manual has a section for every command, with its subcommands and flags', () => {
  const [conventions, ...sections] = readFileSync(inCheckout('docs/reference/commands.md'), 'utf8').split(
    /^### (?=[a-z])/m,
  );
  const aliases = { 'mcp-server': 'serve', nfs: 'serve' };
  const shared = ['--key', '--key-file', '--cipher', '--token-file'];
  expect(flagsIn(conventions)).toEqual(expect.arrayContaining(shared));
  const missing = COMMANDS.flatMap((command) => {
    const [, name, subcommand] = wordsOf(command).split(' ');
    const text = sections.filter((section) => [name, aliases[name]].includes(section.split(/\s/)[0])).join('');
    if (!sections.some((section) => section.startsWith(`${name}\n`))) return name;
    if (!text.includes(subcommand ?? '')) return wordsOf(command);
    const flags = command.options.filter(({ hidden }) => !hidden).map(({ long }) => long);
    const unlisted = flags.filter((flag) => !shared.includes(flag) && !flagsIn(text).includes(flag));
    return unlisted.map((flag) => `${wordsOf(command)} ${flag}`);
  });
  expect(missing).toEqual([]);
});

testOf(
  [...[...BLOCKS.keys()].filter((name) => name.startsWith('commands#')), 'ui#The review page'],
  'every synopsis is of a command that exists, with flags that it has',
  (blocks) => {
    for (const synopsis of blocks.flatMap((block) => block.trim().split(/\n(?! )/))) {
      expect(read(synopsis), synopsis).toEqual({ command: expect.anything(), unknown: [] });
    }
  },
);
