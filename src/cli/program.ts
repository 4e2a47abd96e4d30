// The grammar of every command is in syntax/. Its implementation is in commands/.
// A command that needs a heavy package, such as a server, is imported only when it runs.

import { Command } from 'commander';
import { errorMessage } from '../base/errors.js';
import { sweep } from '../mount/registry.js';
import { version } from '../platform/version.js';
import { LIKE_A_KEY, takeKeyFrom } from './given-key.js';
import { takeTokens } from './remote.js';
import { defineChannel } from './syntax/channel.js';
import { defineCompleting } from './syntax/completing.js';
import { takeKeys } from './syntax/encryption.js';
import { defineInspecting } from './syntax/inspecting.js';
import { defineManaging } from './syntax/managing.js';
import { defineMounting } from './syntax/mounting.js';
import { defineReviewing } from './syntax/reviewing.js';
import { defineRunning } from './syntax/running.js';
import { defineServing } from './syntax/serving.js';
import { defineSnapshotting } from './syntax/snapshotting.js';
import { defineSyncing } from './syntax/syncing.js';
import { defineTrusting } from './syntax/trusting.js';
import { explainUnsupported } from './syntax/unsupported.js';
import { showActivity } from './terminal/activity.js';
import { printable } from './terminal/escape.js';
import { notice } from './terminal/output.js';

const AFTER_HELP = `
A workspace is named by its id or by the path of its file. Where it is optional,
the default is this project's latest.

Example:
  sluice run --session fix -- npm test
  sluice diff fix -p
  sluice apply fix`;

/** What these commands are doing until they first print. Those that count their work say more themselves. */
const ACTIVITIES: Record<string, string> = {
  diff: 'Comparing',
  discard: 'Discarding',
  export: 'Exporting',
  fork: 'Copying',
  fsck: 'Checking',
  migrate: 'Migrating',
  restore: 'Restoring',
  rm: 'Checking',
  snapshot: 'Taking a snapshot',
  snapshots: 'Going through the snapshots',
  sql: 'Querying',
  undo: 'Undoing',
};

export function buildProgram(): Command {
  const program = new Command('sluice')
    .description('Run any command on a copy-on-write view of a project, see what it did, and apply it.')
    .version(version)
    .enablePositionalOptions()
    .exitOverride()
    .showHelpAfterError('  See: sluice --help')
    .configureOutput({ outputError: (text, write) => write(usageError(text)) })
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .addHelpText('after', AFTER_HELP)
    .hook('preAction', (_program, command) => takeKeyFrom(command))
    .hook('preAction', cleanUpAfterCrashes)
    .hook('preAction', (_program, command) => announce(command));
  defineRunning(program);
  defineTrusting(program);
  defineReviewing(program);
  defineSnapshotting(program);
  defineSyncing(program);
  defineChannel(program);
  defineManaging(program);
  defineInspecting(program);
  defineMounting(program);
  defineServing(program);
  defineCompleting(program);
  takeTokens(program);
  takeKeys(program);
  return program.commandsGroup('Help:').helpCommand('help [command]', 'show the options and examples of a command');
}

function announce(command: Command): void {
  const { freeze, verify, command: thenRun } = command.opts();
  const label = freeze && !thenRun ? 'Storing the project' : verify ? 'Verifying' : ACTIVITIES[command.name()];
  if (label) showActivity(label);
}

function usageError(text: string): string {
  const complaint = text.replace(/^error: /, '').replace(new RegExp(LIKE_A_KEY, 'gi'), '...');
  const lines = (explainUnsupported(complaint) ?? complaint).trimEnd().split('\n');
  return `sluice: ${lines.map(printable).join('\n  ')}\n`;
}

async function cleanUpAfterCrashes(_program: Command, command: Command): Promise<void> {
  // `sluice prune` sweeps by itself, and reports what it found.
  if (command.parent?.name() === 'prune') return;
  try {
    await sweep();
  } catch (error) {
    // What can't be cleaned up must not keep anyone from their work.
    notice(`Could not clean up after an earlier run: ${errorMessage(error)}`);
  }
}
