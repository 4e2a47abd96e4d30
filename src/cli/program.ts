// The grammar of every command is in syntax/. Its implementation is in commands/, and is loaded only when it runs.
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { errorMessage } from '../vfs/errors.js';
import { defineChannel } from './syntax/channel.js';
import { defineManaging } from './syntax/managing.js';
import { defineMounting } from './syntax/mounting.js';
import { defineReviewing } from './syntax/reviewing.js';
import { defineRunning } from './syntax/running.js';
import { defineServing } from './syntax/serving.js';
import { printable } from './terminal/escape.js';
import { notice } from './terminal/output.js';

const AFTER_HELP = `
A workspace is named by its id or by the path of its file. Where it is optional,
the default is this project's latest.

Example:
  sluice run --session fix -- npm test
  sluice diff fix -p
  sluice apply fix`;

export function buildProgram(): Command {
  const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };
  const program = new Command('sluice')
    .description('Run any command on a copy-on-write view of a project, see what it did, and apply it.')
    .version(version)
    .enablePositionalOptions()
    .exitOverride()
    .showHelpAfterError('  See: sluice --help')
    .configureOutput({ outputError: (text, write) => write(usageError(text)) })
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .addHelpText('after', AFTER_HELP)
    .hook('preAction', cleanUpAfterCrashes);
  for (const define of [defineRunning, defineReviewing, defineChannel, defineManaging, defineMounting, defineServing])
    define(program);
  return program.commandsGroup('Help:').helpCommand('help [command]', 'show the options and examples of a command');
}

function usageError(text: string): string {
  const lines = text
    .replace(/^error: /, '')
    .trimEnd()
    .split('\n');
  return `sluice: ${lines.map(printable).join('\n  ')}\n`;
}

async function cleanUpAfterCrashes(): Promise<void> {
  const { sweep } = await import('../sandbox/live.js');
  try {
    await sweep();
  } catch (error) {
    // What can't be cleaned up must not keep anyone from their work.
    notice(`Could not clean up after an earlier run: ${errorMessage(error)}`);
  }
}
